"""What the tagger's network is shown of a sentence, in use and in training alike."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tokenizers import Tokenizer

from gates.text.edits import Edited
from gates.text.sentences import windows

__all__ = ["LABELS", "OVERLAP", "SHAPES", "Encoded", "encode", "simplified", "windows_of"]

LABELS = ("", "place", "name", "company", "job_title", "sex", "address")
"""A tagger of format 1 has all but the last."""

SHAPES = 8
OVERLAP = 96

# No window has more tokens than the encoder reads, even where one character takes several.
_WINDOW, _MOST_TOKENS = 400, 512
_OPAQUE = re.compile(
    r"\b[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}\b"
    r"|(?<![A-Za-z\d])(?=[A-Za-z\d]{8})[A-Za-z]*+\d++[A-Za-z]++\d[A-Za-z\d]*+|\d{9,}|[\ud800-\udfff]"
)
_DIGITS = str.maketrans("123456789", "0" * 9)


class Encoded(NamedTuple):
    """Each list has an entry for each token, with the encoder's own first and last."""

    ids: list[int]
    shapes: list[int]
    offsets: list[tuple[int, int]]
    words: list[int | None]


def simplified(sentence: str) -> Edited:
    """With every digit a zero and every hash a stub. Both cost many tokens, and are what makes a log's lines differ."""
    stubs = ((*each.span(), "0" * 9 if each[0].isdecimal() else "0a0") for each in _OPAQUE.finditer(sentence))
    return Edited(sentence.translate(_DIGITS), stubs)


def windows_of(sentence: str) -> Iterator[tuple[int, str]]:
    """A long sentence is read in pieces."""
    return windows(sentence, _WINDOW, OVERLAP)


def encode(window: str, tokenizer: Tokenizer) -> Encoded:
    """A small encoder's tokenizer drops capitals and spaces, so each token's shape tells of them."""
    tokens = tokenizer.encode(window)
    tokens.truncate(_MOST_TOKENS)
    offsets = tokens.offsets
    return Encoded(tokens.ids, [_shape(window, start, end) for start, end in offsets], offsets, tokens.word_ids)


def _shape(text: str, start: int, end: int) -> int:
    piece = text[start:end]
    capitals = 1 if piece.islower() else 2 if piece.istitle() else 3 if piece != piece.lower() else 0
    return capitals + (4 if start and not text[start - 1].isspace() else 0)
