"""Keeps text from users and models as text in a terminal."""

__all__ = ["printable"]


def printable(text: str) -> str:
    """Spell out escapes, line breaks and other characters that a terminal would act on."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
