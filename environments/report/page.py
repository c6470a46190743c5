"""The parts of a report, and how they become HTML. All text is escaped, and the page can load nothing."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from protocols.records import Metric

__all__ = ["Cell", "Mark", "Marked", "Page", "Plot", "Section", "Table", "Transcript", "figure", "interval", "render"]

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


@dataclass(frozen=True)
class Plot:
    """A picture, and what it shows for those who cannot see it."""

    uri: str
    description: str


@dataclass(frozen=True)
class Section:
    """A heading, with paragraphs and then a plot or a table."""

    title: str
    paragraphs: Sequence[str] = ()
    plot: Plot | None = None
    table: Table | None = None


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
class Page:
    """A whole report."""

    title: str
    finding: str
    notes: Sequence[str]
    sections: Sequence[Section]
    transcripts: Sequence[Transcript] = ()
    episodes: int | None = None
    """How many the record holds, of which `transcripts` may be a sample. With None, there is no browser."""
    settings: Mapping[str, str] = field(default_factory=dict)
    sampling: str = ""
    """A sentence above the transcripts."""


def render(page: Page) -> str:
    """Fill in the template."""
    templates = Environment(loader=PackageLoader(__package__, "templates"), autoescape=True, undefined=StrictUndefined)
    templates.policies["json.dumps_kwargs"] = {}  # Keeps the filters in their order.
    script = templates.get_template("browser.js").render()
    return templates.get_template("page.html").render(
        page=page,
        transcripts=[asdict(transcript) for transcript in page.transcripts],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def figure(value: float) -> str:
    """Write a number for reading."""
    return f"{round(value, 3) + 0.0:.3f}" if abs(value) < 2 else f"{value:.1f}"


def interval(row: Metric) -> str:
    """Write a row's interval, if it has one."""
    return "" if row.low is None or row.high is None else f"{figure(row.low)} to {figure(row.high)}"
