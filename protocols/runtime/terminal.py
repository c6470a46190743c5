"""Keeps text from users and models as text in a terminal."""

__all__ = ["printable"]


def printable(text: str, keep: str = "") -> str:
    """Spell out escapes, line breaks and other characters that a terminal would act on, but for those to `keep`."""
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)
