"""Trains steering vectors."""

__all__: list[str] = []
