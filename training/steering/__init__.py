"""Trains steering vectors."""
