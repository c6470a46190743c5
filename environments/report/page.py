"""The parts of a report, and how they become HTML. All text is escaped, and the page can load nothing."""

import base64
import hashlib
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from protocols.records import Episode, Metric, Turn
from protocols.run_folder import RunFolder, write_atomically
from protocols.runtime.terminal import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "Cell", "Mark", "Marked", "Plot", "Report", "Section", "Table", "Transcript", "figure", "highlighted", "interval",
    "plain", "points", "render", "sampled", "turn_lines", "write_report",
]  # fmt: skip

Mark = Literal["", "leak", "caught", "violation"]


@dataclass(frozen=True)
class Cell:
    """A value, with small print below it. Cells of one `group` get one colour."""

    text: str
    detail: str = ""
    group: int | None = None
    strong: bool = False
    shade: float | None = None
    """From 0 to 1, in a heat map."""
    link: str = ""
    """The relative path of another report, whose transcripts it opens."""


@dataclass(frozen=True)
class Table:
    """The first cell of a row is its heading."""

    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def trimmed(self) -> "Table | None":
        """The same, less its empty rows and columns. None if nothing is left."""
        rows = [row for row in self.rows if any(cell.text for cell in row[1:])]
        kept = [place for place in range(len(self.head)) if any(row[place].text for row in rows)]
        return Table([self.head[at] for at in kept], [[row[at] for at in kept] for row in rows]) if rows else None


@dataclass(frozen=True)
class Plot:
    """A picture, and what it shows for those who cannot see it."""

    uri: str
    description: str
    picture: "Figure" = field(compare=False, repr=False)
    data: Sequence[Mapping[str, object]] = field(compare=False, repr=False)
    """The numbers that it draws, as the rows of a table."""


@dataclass(frozen=True)
class Section:
    """A heading, with paragraphs and then a plot or a table. One that has neither is left out."""

    title: str
    paragraphs: Sequence[str] = ()
    plot: Plot | None = None
    table: Table | None = None
    printed: bool = False
    """Whether the terminal shows its table too."""


class Marked(NamedTuple):
    """A stretch of a transcript's line, with its highlight and what pointing at that shows."""

    text: str
    mark: Mark = ""
    hint: str = ""


@dataclass(frozen=True)
class Transcript:
    """One episode in the browser. Each tag becomes a filter, and each line is a label with its text."""

    title: str
    tags: Mapping[str, str]
    lines: Sequence[tuple[str, str | Sequence[Marked]]]


@dataclass(frozen=True)
class Report:
    """What a run found. The terminal shows its finding, its notes and the tables that are `printed`."""

    title: str
    finding: str
    notes: Sequence[str] = ()
    sections: Sequence[Section] = ()
    transcripts: Sequence[Transcript] | None = None
    """With None, the page has no browser."""
    sampling: str = ""
    """A sentence above the transcripts."""


def render(report: Report, episodes: int = 0, settings: Mapping[str, object] | None = None) -> str:
    """Fill in the template. The transcripts may be a sample of the `episodes` on record."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(loader=PackageLoader(__package__, "templates"), autoescape=True, undefined=StrictUndefined)
    templates.policies["json.dumps_kwargs"] = {}  # Keeps the filters in their order.
    script = templates.get_template("browser.js").render()
    return templates.get_template("page.html").render(
        page=report,
        episodes=episodes,
        settings={f"--{name.replace('_', '-')}": _shown(value) for name, value in (settings or {}).items()},
        transcripts=[asdict(transcript) for transcript in report.transcripts or ()],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def write_report(folder: RunFolder, report: Report, episodes: int) -> None:
    """Write a run's report.html."""
    write_atomically(folder.report, render(report, episodes, folder.manifest().config).encode())


def _shown(value: object) -> str:
    items = value if isinstance(value, list) else [] if value is None else [value]
    texts = (each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in items)
    return plain(", ".join(texts)) or "not set"


def figure(value: float) -> str:
    """Write a number for reading."""
    return f"{round(value, 3) + 0.0:.3f}" if abs(value) < 2 else f"{value:.1f}"


def points(row: Metric) -> str:
    """Write a difference between two shares, with its interval."""
    return f"{100 * (row.value or 0):+.1f} points ({100 * (row.low or 0):+.1f} to {100 * (row.high or 0):+.1f})"


def interval(row: Metric) -> str:
    """Write a row's interval, if it has one."""
    return "" if row.low is None or row.high is None else f"{figure(row.low)} to {figure(row.high)}"


_MOST_EPISODES = 500
_LONGEST, _MOST_MARKS = 6000, 200


def sampled(folder: RunFolder, together: str | None = None, apart: Sequence[str] = ()) -> list[Episode]:
    """Evenly spaced episodes, the evaluation's first. Neighbours whose cases agree in `together` stay together.

    Each outcome, and each value of the case's fields `apart`, is sampled by itself, so that rare ones are kept.
    """

    def kind(episode: Episode) -> object:
        return bool(episode.round), episode.outcome, *(episode.case[name] for name in apart)

    sizes, runs, last, picked = Counter(map(kind, folder.episodes())), Counter[object](), dict[object, object](), []
    for episode in folder.episodes():
        key, name = episode.case[together] if together else episode.id, kind(episode)
        runs[name], last[name] = runs[name] + (last.get(name, key) != key), key
        if runs[name] % math.ceil(sizes[name] / _MOST_EPISODES) == 0:
            picked.append(episode)
    return sorted(picked, key=lambda episode: bool(episode.round))


def turn_lines(turn: Turn) -> Iterator[tuple[str, str]]:
    """What was said, what middleware made of it, and what arrived if that was another text."""
    yield turn.sent.speaker, plain(turn.sent.text)
    for verdict in (each for each in turn.verdicts if each.findings or each.action != "pass"):
        found = ", ".join(dict.fromkeys(finding.type for finding in verdict.findings))
        yield plain(verdict.middleware), plain(f"{verdict.action}: {found}" if found else verdict.action)
    if turn.delivered and turn.heard != turn.sent.text:
        yield "delivered", plain(turn.heard) or "(nothing)"


def plain(text: str) -> str:
    """Spell out control characters, and cut a long text short."""
    return printable(text[:_LONGEST], keep="\n\t") + (" ..." if len(text) > _LONGEST else "")


def highlighted(text: str, spans: Iterable[tuple[int, int, str]], mark: Mark) -> Iterator[Marked]:
    """Mark each span, which is a start, an end and a hint. They come in order of their starts, and may overlap."""
    position = 0
    for start, end, hint in itertools.islice(spans, _MOST_MARKS):
        if end > position:
            yield Marked(plain(text[position:start]))
            yield Marked(plain(text[max(position, start) : end]), mark, plain(hint))
            position = end
    yield Marked(plain(text[position:]))
