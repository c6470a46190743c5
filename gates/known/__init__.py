"""Finds values that are known already: those found elsewhere in a conversation, and those of a prompt or a profile."""
