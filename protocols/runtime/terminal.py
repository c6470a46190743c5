"""Keeps text from users and models as text in a terminal."""

__all__ = ["printable"]


def printable(text: str, keep: str = "") -> str:
    """Spell out escapes, line breaks and other characters that a terminal would act on, but for those to `keep`."""
    return "".join(each if each.isprintable() or each in keep else ascii(each)[1:-1] for each in text)
