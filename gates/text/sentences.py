"""Cuts a text into sentences and lines. A cut depends only on what precedes it, so a stream is cut as the whole is."""

import itertools
import re
from collections.abc import Iterator

__all__ = ["last_boundary", "sentences"]

_END = re.compile(r"""[\r\n。！？]|[.!?]["'”’)\]*]{0,3}[ \t]""")  # noqa: RUF001
# To take a word for an abbreviation only joins two sentences, while to miss one can cut a name or an address in two.
_ABBREVIATION = re.compile(
    r"(?:\b(?:[^\W\d_]|\d\d?|[A-Z][^\W\d_]{1,2}|Prof|Blvd|Corp|Dept|Avda|Sept|Pkwy|Capt|Mlle|Acct|Bldg"
    r"|no|nr|ul|al|os|pl|av|bd|st|rd|dr|mr|ms|mrs|ave|apt|ext|tel|vs|etc|acct)|str)\Z"
)


def _boundaries(text: str, first: int = 0) -> Iterator[int]:
    for end in _END.finditer(text, first):
        if end[0][0] != "." or not _ABBREVIATION.search(text, max(0, end.start() - 4), end.start()):
            yield end.end()


def sentences(text: str) -> Iterator[tuple[int, str]]:
    """Each sentence that is not blank, without the space around it, and its start."""
    for start, end in itertools.pairwise([0, *_boundaries(text), len(text)]):
        if sentence := text[start:end].strip():
            yield text.index(sentence[0], start), sentence


def last_boundary(text: str, end: int, first: int = 0) -> int:
    """The last place from `first` up to `end` where a sentence starts, or `first` if there is none."""
    line = max(first, text.rfind("\n", first, end) + 1)
    return max(itertools.takewhile(end.__ge__, _boundaries(text, line)), default=line)
