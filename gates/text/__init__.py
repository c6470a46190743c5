"""Reads text for a gate: files, JSON, tables, sentences and escapes."""
