"""Trains the gates that have weights."""

__all__: list[str] = []
