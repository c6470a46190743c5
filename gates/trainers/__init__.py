"""Trains the gates that have weights."""
