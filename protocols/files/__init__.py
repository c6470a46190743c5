"""Reads files as users save them: text, tables and word lists."""

__all__: list[str] = []
