"""Patterns, checksums and the words that announce a value."""

__all__: list[str] = []
