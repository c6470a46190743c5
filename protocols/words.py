"""What counts as a word, for checking a text and for enforcing the same rule while decoding."""

import unicodedata

import regex

__all__ = ["WORD", "fold", "words_of"]

WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*")


def fold(text: str) -> str:
    """Erase differences of case, width and Unicode composition."""
    return unicodedata.normalize("NFKC", text).casefold()


def words_of(text: str) -> tuple[str, ...]:
    """Return the runs of letters and digits in a text, folded."""
    return tuple(fold(word) for word in WORD.findall(text))
