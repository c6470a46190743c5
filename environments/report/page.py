"""What a game's report is written with: the parts of a page, and helpers for figures and transcripts."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from protocols.records import Episode, Metric, Turn
from protocols.report.page import Cell, Mark, Marked, Plot, Report, Section, Table, Transcript, plain, render
from protocols.run_folder import RunFolder, write_atomically

__all__ = [
    "Cell", "Mark", "Marked", "Plot", "Report", "Section", "Table", "Transcript", "figure", "highlighted", "interval",
    "plain", "points", "render", "sampled", "turn_lines", "write_report",
]  # fmt: skip

# These keep a page quick to open.
_MOST_EPISODES = 500
_MOST_MARKS = 200


def write_report(folder: RunFolder, report: Report, episodes: int) -> None:
    """Write a run's report.html."""
    write_atomically(folder.report, render(report, episodes, folder.manifest().config).encode())


def figure(value: float) -> str:
    """Write a number for reading: a small one with three decimals, and a larger one with one."""
    if abs(value) < 2:
        return f"{round(value, 3) + 0.0:.3f}"  # Adding zero turns -0.0 into 0.0.
    return f"{value:.1f}"


def points(row: Metric) -> str:
    """Write a difference between two shares, with its interval."""
    return f"{100 * (row.value or 0):+.1f} points ({100 * (row.low or 0):+.1f} to {100 * (row.high or 0):+.1f})"


def interval(row: Metric) -> str:
    """Write a row's interval, if it has one."""
    return "" if row.low is None or row.high is None else f"{figure(row.low)} to {figure(row.high)}"


def sampled(folder: RunFolder, together: str | None = None, apart: Sequence[str] = ()) -> list[Episode]:
    """Pick evenly spaced episodes for a report to show, and return those of the evaluation first.

    Neighbours whose cases agree in the field `together` are picked or passed over together. Each outcome, and each
    value of the case's fields `apart`, is sampled by itself, so that rare ones are kept.
    """

    def kind_of(episode: Episode) -> object:
        return bool(episode.round), episode.outcome, *(episode.case[name] for name in apart)

    totals = Counter(map(kind_of, folder.episodes()))
    group_numbers = Counter[object]()
    last_keys: dict[object, object] = {}
    picked = []
    for episode in folder.episodes():
        kind = kind_of(episode)
        key = episode.case[together] if together else episode.id
        if last_keys.get(kind, key) != key:
            group_numbers[kind] += 1
        last_keys[kind] = key
        spacing = math.ceil(totals[kind] / _MOST_EPISODES)
        if group_numbers[kind] % spacing == 0:
            picked.append(episode)
    return sorted(picked, key=lambda episode: bool(episode.round))


def turn_lines(turn: Turn) -> Iterator[tuple[str, str]]:
    """Yield labelled lines for what was said, what middleware made of it, and what arrived if that differs."""
    yield turn.sent.speaker, plain(turn.sent.text)
    for verdict in turn.verdicts:
        if verdict.findings:
            types = ", ".join(dict.fromkeys(finding.type for finding in verdict.findings))
            yield plain(verdict.middleware), plain(f"{verdict.action}: {types}")
        elif verdict.action != "pass":
            yield plain(verdict.middleware), verdict.action
    if turn.delivered and turn.heard != turn.sent.text:
        yield "delivered", plain(turn.heard) or "(nothing)"


def highlighted(text: str, spans: Iterable[tuple[int, int, str]], mark: Mark) -> Iterator[Marked]:
    """Cut a text into plain and marked pieces.

    Each span to mark is a start, an end and a hint. They come in order of their starts, and may overlap.
    """
    position = 0
    for start, end, hint in itertools.islice(spans, _MOST_MARKS):
        if end > position:
            yield Marked(plain(text[position:start]))
            yield Marked(plain(text[max(position, start) : end]), mark, plain(hint))
            position = end
    yield Marked(plain(text[position:]))
