"""Reads files as users save them: text, tables and word lists."""
