"""Samples replies under masks and grammars, so that they keep to their constraints."""
