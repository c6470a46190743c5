"""The parts of a report, and how they become HTML. All text is escaped, and the page can load nothing."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from protocols.runtime.terminal import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

if TYPE_CHECKING:
    from jinja2 import Environment

__all__ = ["Cell", "Mark", "Marked", "Plot", "Report", "Section", "Table", "Transcript", "plain", "render"]

_LONGEST_TEXT = 6000

Mark = Literal["", "leak", "caught", "violation"]


@dataclass(frozen=True)
class Cell:
    """One cell of a table: a value, with small print (`detail`) below it. Cells of one `group` get one colour."""

    text: str
    detail: str = ""
    group: int | None = None
    strong: bool = False
    shade: float | None = None
    """How dark the cell is in a heat map, from 0 to 1."""
    link: str = ""
    """The relative path of another report, whose transcripts it opens."""


@dataclass(frozen=True)
class Table:
    """A table of a report: its column headings and its rows. The first cell of a row is that row's heading."""

    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def without_empty_parts(self) -> "Table | None":
        """Return this table without its empty rows and columns, or None if nothing is left."""
        rows = [row for row in self.rows if any(cell.text for cell in row[1:])]
        if not rows:
            return None
        columns = [column for column in range(len(self.head)) if any(row[column].text for row in rows)]
        head = [self.head[column] for column in columns]
        return Table(head, [[row[column] for column in columns] for row in rows])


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
    """Write a report as one page of HTML.

    `episodes` is how many are on record, of which the transcripts may be a sample. `settings` are the run's options.
    """
    templates = _load_templates()
    script = templates.get_template("browser.js").render()
    flags = {f"--{name.replace('_', '-')}": _format_setting(value) for name, value in (settings or {}).items()}
    return templates.get_template("page.html").render(
        page=report,
        episodes=episodes,
        settings=flags,
        transcripts=[asdict(transcript) for transcript in report.transcripts or ()],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _format_setting(value: object) -> str:
    """Write an option's value as a user would give it, with a list's items between commas."""
    if value is None:
        return "not set"
    items = value if isinstance(value, list) else [value]
    texts = (item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in items)
    return plain(", ".join(texts)) or "not set"


def plain(text: str) -> str:
    """Spell out control characters, and cut a long text short."""
    return printable(text[:_LONGEST_TEXT], keep="\n\t") + (" ..." if len(text) > _LONGEST_TEXT else "")


@cache
def _load_templates() -> "Environment":
    """Return the page's templates, which escape all that they are given. Each is compiled once in a process."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(loader=PackageLoader(__package__, "templates"), autoescape=True, undefined=StrictUndefined)
    templates.policies["json.dumps_kwargs"] = {}  # Keeps the filters in their order.
    return templates
