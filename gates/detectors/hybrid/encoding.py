"""What the tagger's network is shown of a sentence, in use and in training alike."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tokenizers import Tokenizer

from gates.text.edits import Edited
from gates.text.sentences import windows

__all__ = ["LABELS", "OVERLAP", "SHAPES", "Encoded", "encode", "simplified", "windows_of"]

LABELS = ("", "place", "name", "company", "job_title", "sex", "address")
"""The labels that the tagger gives tokens. The first is for nothing. A tagger of format 1 has all but the last."""

SHAPES = 8
"""How many shapes a token can have: four uses of capitals, each with a space before it or none."""
OVERLAP = 96
"""How many characters two neighbouring windows share."""

# No window has more tokens than the encoder reads, even where one character takes several.
_WINDOW = 400
_MOST_TOKENS = 512
_OPAQUE = re.compile(
    r"""
      \b[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}\b     # a UUID
    | (?<![A-Za-z\d])(?=[A-Za-z\d]{8})                          # a hash: 8 or more letters and digits,
      [A-Za-z]*+\d++[A-Za-z]++\d[A-Za-z\d]*+                    # in which the two take turns
    | \d{9,}                                                    # a long number
    | [\ud800-\udfff]                                           # a byte that could not be decoded
    """,
    re.VERBOSE,
)
_CASELESS, _LOWER_CASE, _TITLE_CASE, _OTHER_CAPITALS = range(4)
_NO_SPACE_BEFORE = 4
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


class Encoded(NamedTuple):
    """A tokenised window. Each list has an entry for each token, also for the encoder's own first and last."""

    ids: list[int]
    shapes: list[int]
    offsets: list[tuple[int, int]]
    words: list[int | None]


def simplified(sentence: str) -> Edited:
    """The sentence with every digit a zero, and a short stub for every hash or long number.

    Those cost many tokens, and are what makes a log's lines differ.
    """
    stubs = ((*match.span(), "0" * 9 if match[0].isdecimal() else "0a0") for match in _OPAQUE.finditer(sentence))
    return Edited(sentence.translate(_DIGITS_TO_ZERO), stubs)


def windows_of(sentence: str) -> Iterator[tuple[int, str]]:
    """Cut a sentence into overlapping windows that the encoder can read, each with its start."""
    return windows(sentence, _WINDOW, OVERLAP)


def encode(window: str, tokenizer: Tokenizer) -> Encoded:
    """Tokenise a window, and give each token a shape, since a small encoder's tokenizer drops capitals and spaces."""
    tokens = tokenizer.encode(window)
    tokens.truncate(_MOST_TOKENS)
    offsets = tokens.offsets
    return Encoded(tokens.ids, [_shape(window, start, end) for start, end in offsets], offsets, tokens.word_ids)


def _shape(text: str, start: int, end: int) -> int:
    """The number that says how a token uses capitals, and whether it is joined to what stands before it."""
    token = text[start:end]
    if token.islower():
        shape = _LOWER_CASE
    elif token.istitle():
        shape = _TITLE_CASE
    elif token != token.lower():
        shape = _OTHER_CAPITALS
    else:
        shape = _CASELESS
    if start and not text[start - 1].isspace():
        shape += _NO_SPACE_BEFORE
    return shape
