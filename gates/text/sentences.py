"""Cuts a text into sentences, or into windows that overlap."""

import itertools
import re
import sys
from collections.abc import Iterator, Sequence

__all__ = ["first_boundary", "last_boundary", "sentences", "surrounding_sentences", "windows"]

_END = re.compile(r"""[\r\n。！？]|[.!?]["'”’)\]*]{0,3}[ \t]""")  # noqa: RUF001
# To take a word for an abbreviation only joins two sentences, while to miss one can cut a name or an address in two.
_ABBREVIATION = re.compile(
    r"""(?:
      \b (?:
          [^\W\d_] | \d\d? | [A-Z][^\W\d_]{1,2}  # an initial, an ordinal, or a short word with a capital
        | Prof|Blvd|Corp|Dept|Avda|Sept|Pkwy|Capt|Mlle|Acct|Bldg
        | no|nr|ul|al|os|pl|av|bd|st|rd|dr|mr|ms|mrs|ave|apt|ext|tel|vs|etc|acct
      )
    | str                                        # the end of a German street's name
    ) \Z""",
    re.VERBOSE,
)
_LONGEST_ABBREVIATION = 4
_SPACE = re.compile(r"\s")
# No rule looks further than this from what it finds.
_MARGIN = 200
# A sentence that is longer is cut between words.
_LONGEST_SENTENCE = 2000


def _boundaries(text: str, first: int = 0, last: int = sys.maxsize) -> Iterator[int]:
    """Yield each place between `first` and `last` where a sentence or a line has just ended."""
    for ending in _END.finditer(text, first, last):
        mark = ending.start()
        if text[mark] != "." or not _ABBREVIATION.search(text, max(0, mark - _LONGEST_ABBREVIATION), mark):
            yield ending.end()


def sentences(text: str) -> Iterator[tuple[int, str]]:
    """Yield the start and the text of each sentence that is not blank, without the space around it."""
    for start, end in itertools.pairwise([0, *_boundaries(text), len(text)]):
        if sentence := text[start:end].strip():
            yield text.index(sentence[0], start), sentence


def first_boundary(text: str) -> int:
    """Where the second sentence starts, or 0 if there is only one."""
    return next(_boundaries(text), 0)


def last_boundary(text: str, end: int, first: int = 0) -> int:
    """The last place from `first` up to `end` where a sentence starts, or `first` if there is none."""
    line_start = max(first, text.rfind("\n", first, end) + 1)
    return max(_boundaries(text, line_start, end), default=line_start)


def windows(text: str, size: int, overlap: int) -> Iterator[tuple[int, str]]:
    """Yield each window's start and text. Every stretch of up to `overlap` characters is whole in some window.

    Windows are measured in characters, not words, since one long word can be hundreds of tokens.
    """
    # How far each edge may move back to fall on a space. Both together leave half a step, so windows always advance.
    slack = (size - overlap) // 4
    start = 0
    while start + size < len(text):
        end = _last_space(text, start + size - slack, start + size)
        yield start, text[start:end]
        start = _last_space(text, end - overlap - slack, end - overlap)
    yield start, text[start:]


def _last_space(text: str, low: int, high: int) -> int:
    """The place of the last white space from `low` to `high`, or `high` if there is none."""
    return max((space.start() for space in _SPACE.finditer(text, low, high + 1)), default=high)


def surrounding_sentences(text: str, spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The stretches of whole sentences that hold these ordered spans, and some text on each side of them."""
    stretches: list[tuple[int, int]] = []
    for start, end in spans:
        if stretches and end + _MARGIN <= stretches[-1][1]:
            continue
        last = _next_start(text, end + _MARGIN)
        if stretches and start - _MARGIN <= stretches[-1][1]:
            stretches[-1] = (stretches[-1][0], last)
        else:
            stretches.append((_previous_start(text, start - _MARGIN), last))
    return stretches


def _previous_start(text: str, place: int) -> int:
    """Where the sentence around a place starts. In an overlong sentence, it is the start of a word far enough back."""
    if place <= 0:
        return 0
    limit = max(0, place - _LONGEST_SENTENCE)
    start = last_boundary(text, place, limit)
    if start > limit or limit == 0:
        return start
    return text.rfind(" ", 0, limit) + 1


def _next_start(text: str, place: int) -> int:
    """Where the sentence after a place starts. In an overlong sentence, it is the start of a word far enough on."""
    if place >= len(text):
        return len(text)
    limit = place + _LONGEST_SENTENCE
    if start := next(_boundaries(text, place, limit), 0):
        return start
    return text.find(" ", limit) + 1 or len(text)
