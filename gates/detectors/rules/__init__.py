"""Patterns, checksums and the words that announce a value."""
