"""Reads logs as tools write them, into records whose texts know their part and their line."""
