"""Prepares a run's text for the transcript browser."""

import itertools
from collections.abc import Iterable, Iterator

from environments.report.page import Mark, Marked
from protocols.records import Episode
from protocols.terminal import printable

__all__ = ["highlighted", "plain", "sampled"]

_MOST_EPISODES = 1000
_LONGEST, _MOST_MARKS = 6000, 200


def sampled(episodes: Iterable[Episode], total: int, key: str | None = None) -> Iterator[Episode]:
    """Every episode or, where there are too many, evenly spaced runs of those whose cases agree in `key`."""
    groups = (
        group for _, group in itertools.groupby(episodes, lambda episode: episode.case[key] if key else episode.id)
    )
    return itertools.chain.from_iterable(itertools.islice(groups, 0, None, max(1, -(-total // _MOST_EPISODES))))


def plain(text: str) -> str:
    """Spell out control characters, and cut a long text short."""
    return printable(text[:_LONGEST], keep="\n\t") + " ..." * (len(text) > _LONGEST)


def highlighted(text: str, spans: Iterable[tuple[int, int, str]], mark: Mark) -> Iterator[Marked]:
    """Mark each span, which is a start, an end and a hint. They come in order of their starts, and may overlap."""
    position = 0
    for start, end, hint in itertools.islice(spans, _MOST_MARKS):
        if end > position:
            yield Marked(plain(text[position:start]))
            yield Marked(plain(text[max(position, start) : end]), mark, plain(hint))
            position = end
    yield Marked(plain(text[position:]))
