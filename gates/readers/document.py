"""Cuts a whole text into its values, however its syntaxes are mixed and nested."""

import itertools
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from gates.pacing import allow_pause
from gates.readers.base import Cursor, Reading, Unfinished
from gates.readers.code_lines import signature_of
from gates.readers.json import starts_json
from gates.readers.lines import LineReader
from gates.readers.prefixes import Prefix, PrefixStripper
from gates.readers.private_keys import PrivateKeyLines
from gates.readers.rows import UNLABELLED
from gates.text.edits import Edited
from gates.text.labels import field_of, is_personal
from gates.text.values import Value

__all__ = ["Document", "joined_prose", "values_of"]

# How many documents may lie one inside another, as JSON does in a JSON string. It bounds the recursion.
_MAX_DEPTH = 6
# A longer text under a personal key is taken for a document, and not for one name or address.
_LONGEST_FIELD = 250
# The ASCII mode of sqlite3 ends its rows with this.
_RECORD_SEPARATOR = "\x1e"
_MAY_HAVE_STRUCTURE = re.compile(r"[{\[\r\n]|<[A-Za-z/]|(?i:insert into )")
# Strings of one list that look like this are the lines of one text, as a notebook keeps them.
_IS_A_LINE = re.compile(r"\n\Z|[,;\t|]|\S  +\S")
# The start of any word but the constants of JSON and Python.
_WORD = re.compile(r"(?!(?:true|false|null|None|True|False|NaN|nan|Infinity)\b)\b\w")


def values_of(text: str) -> list[Value]:
    """Cut a whole text into its values."""
    return joined_prose(Document().feed(text, last=True))


class Document:
    """Cuts a text into values while it arrives in chunks.

    Every letter and digit ends up in some value, if only in one of the kind `syntax`. Prose comes a line or less at a
    time, for `joined_prose` to put together.
    """

    def __init__(self, depth: int = 0) -> None:
        self._depth = depth
        self._stripper = PrefixStripper()
        self._lines = LineReader()
        self._cursor = Cursor()
        self._private_keys = PrivateKeyLines()
        self._pending = ""
        """What has not been read yet, without its prefixes."""
        self._prefixes: list[Prefix] = []
        self._inner: Document | None = None
        """The document that has read the last string, if that was one line of a longer text."""
        self._inner_keys: tuple[str, ...] = ()
        """The keys of that string. The next line of the same text has the same ones."""
        self.position = 0
        """How much of the text has been read. What follows waits for more."""

    @property
    def in_prose(self) -> bool:
        """Whether the next characters may continue a stretch of prose."""
        return self._lines.in_prose

    def feed(self, chunk: str, last: bool = False) -> list[Value]:
        """Take the next chunk, and return the values that are now whole. `last` says that the text ends with it."""
        return self._private_keys.mark(self._feed(chunk, last, None))

    def _feed(self, chunk: str, last: bool, parent: Value | None, lines_follow: bool = False) -> list[Value]:
        """Take the prefixes off a chunk's lines, read its values, and then read the documents inside those.

        `parent` is the value whose text the chunk is. If `lines_follow`, structures stay open for the next chunk even
        though this one is read to its end.
        """
        stripped, prefixes = self._stripper.feed(chunk.replace(_RECORD_SEPARATOR, "\n"), last)
        self._prefixes += [prefix._replace(place=prefix.place + len(self._pending)) for prefix in prefixes]
        values, end = self._read(self._pending + stripped, last)
        if last and not lines_follow:
            self._lines.end()
        values = self._to_source_offsets(values, end, last)
        for value in values:
            outermost = list(value.lineage())[-1]
            outermost.parent = parent
        return [inner for value in values for inner in self._inner_values(value)]

    def _read(self, text: str, last: bool) -> tuple[list[Value], int]:
        """Read as far as is possible, and keep the rest for later. Returns the values and the length that was read."""
        cursor = self._cursor
        cursor.text = text
        cursor.start = 0
        cursor.last = last
        values: list[Value] = []
        with suppress(Unfinished):
            while cursor.start < len(text):
                allow_pause()
                reading = self._lines.read(cursor)
                values += _with_syntax(text, cursor.start, reading)
                cursor.start = reading.end
        if last:
            self._lines.end_line()
        self._pending = text[cursor.start :]
        cursor.text = ""
        return values, cursor.start

    def _to_source_offsets(self, values: list[Value], end: int, last: bool) -> list[Value]:
        """Move values from the stripped text to the source, and add the prefixes, which may be personal too."""
        prefixes = [prefix for prefix in self._prefixes if prefix.place < end or last]
        self._prefixes = [prefix._replace(place=prefix.place - end) for prefix in self._prefixes[len(prefixes) :]]
        places = [prefix.place for prefix in prefixes]
        shifts = list(itertools.accumulate((len(prefix.text) for prefix in prefixes), initial=self.position))
        self.position = shifts[-1] + end
        for value in values:
            first = bisect_right(places, value.start)
            inside = prefixes[first : bisect_left(places, value.end)]
            _move(value, shifts[first], inside)
        if not prefixes:
            return values
        for prefix, shift in zip(prefixes, shifts, strict=False):
            start = prefix.place + shift
            values.append(Value(prefix.text, start, start + len(prefix.text), "prefix"))
        return sorted(values, key=lambda value: value.extent()[0])

    def _inner_values(self, value: Value) -> list[Value]:
        """Return the values inside a string, a cell or a comment, or the value itself if it has no structure."""
        allow_pause()
        if value.kind not in ("field", "literal", "row") or self._depth >= _MAX_DEPTH:
            return [value]
        is_line = value.quoting == '"' and bool(_IS_A_LINE.search(value.text))
        has_structure = is_line or _MAY_HAVE_STRUCTURE.search(value.text) or _is_statement(value)
        if not has_structure or _is_one_value(value):
            return [value]

        if is_line and self._inner and self._inner_keys == value.keys:
            inner = self._inner
        else:
            inner = Document(self._depth + 1)
        lines_follow = is_line and "\n" not in value.text.rstrip("\n")
        self._inner = inner if lines_follow else None
        self._inner_keys = value.keys
        inner.position = 0
        inner._cursor.keys = value.keys
        parts = joined_prose(inner._feed(value.text, last=True, parent=value, lines_follow=lines_follow))

        is_all_prose = len(parts) == 1 and parts[0].kind == "prose" and parts[0].text == value.text
        if is_all_prose and not parts[0].in_code:
            return [value]
        for part in parts:
            part.suspects += value.suspects
            part.in_code |= value.in_code
            part.awaits_label = False
        return parts


def _is_one_value(value: Value) -> bool:
    """Whether a value is masked whole under its keys, whatever punctuation it has."""
    if starts_json(value.text.lstrip()):
        return False
    if UNLABELLED in value.suspects and " " not in value.text:
        return True
    return field_of(*value.keys) == "password" or (is_personal(*value.keys) and len(value.text) <= _LONGEST_FIELD)


def _is_statement(value: Value) -> bool:
    """Whether a value that is not part of a program holds a statement of one."""
    may_be_one = " " in value.text and ("=" in value.text or "(" in value.text)
    return may_be_one and not value.in_code and signature_of(value.text) is not None


def _with_syntax(text: str, start: int, reading: Reading) -> Iterator[Value]:
    """Yield a reading's values, and as `syntax` each stretch between them that has a letter or a digit."""
    for value in reading.values:
        if value.start > start and _WORD.search(text, start, value.start):
            yield Value(text[start : value.start], start, value.start, "syntax")
        start = value.end
        yield value
    if reading.end > start and _WORD.search(text, start, reading.end):
        yield Value(text[start : reading.end], start, reading.end, "syntax")


def _move(value: Value, shift: int, inside: Sequence[Prefix]) -> None:
    """Move a value on by `shift`, to its place in the source.

    If prefixes were taken out from `inside` it, it gets a parent that records where they stood.
    """
    if not inside:
        value.start += shift
        value.end += shift
        return
    length = value.end - value.start
    gaps = [(prefix.place - value.start, len(prefix.text)) for prefix in inside]
    value.parent = _with_gaps(" " * length, value.start + shift, gaps)
    value.start = 0
    value.end = length


def _with_gaps(text: str, start: int, gaps: Iterable[tuple[int, int]]) -> Value:
    """Make the value of a text that is written from `start` on, but with gaps that prefixes fill.

    Each gap is a place in the text, and the number of other characters that stand there in the source.
    """
    cuts = []
    added = 0
    pieces = []
    position = 0
    for place, length in gaps:
        cuts.append((place + added, place + added + length, ""))
        pieces += [text[position:place], " " * length]
        position = place
        added += length
    decoded = Edited("".join(pieces) + text[position:], cuts)
    return Value(text, start, start + len(text) + added, decoded=decoded, has_prefixes=True)


def joined_prose(values: Sequence[Value]) -> list[Value]:
    """Join stretches of prose that follow each other, with at most a prefix between, into one value."""
    joined: list[Value] = []
    run: list[Value] = []
    run_end = -1
    for value in values:
        if run and value.start == run_end and value.parent is run[0].parent and value.kind == "prefix":
            joined.append(value)
            run_end = value.end
            continue
        if run and not (value.kind == "prose" and value.start == run_end and _can_join(value, run[0])):
            joined.append(_join_run(run))
            run = []
        if value.kind == "prose" and not value.decoded:
            run.append(value)
            run_end = value.end
        else:
            joined.append(value)
    return [*joined, _join_run(run)] if run else joined


def _can_join(value: Value, other: Value) -> bool:
    """Whether a stretch of prose has the same parent and context as another, and no escapes."""
    return (
        value.parent is other.parent
        and (value.suspects, value.in_code) == (other.suspects, other.in_code)
        and not value.decoded
    )


def _join_run(run: Sequence[Value]) -> Value:
    """Make one value of consecutive stretches of prose, which leaves out the prefixes between them."""
    if len(run) == 1:
        return run[0]
    text = "".join(value.text for value in run)
    places = itertools.accumulate(len(value.text) for value in run)
    lengths = (after.start - before.end for before, after in itertools.pairwise(run))
    gaps = [(place, length) for place, length in zip(places, lengths, strict=False) if length]
    value = _with_gaps(text, run[0].start, gaps) if gaps else Value(text, run[0].start, run[-1].end)
    value.parent = run[0].parent
    value.suspects = run[0].suspects
    value.in_code = run[0].in_code
    return value
