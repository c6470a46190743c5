"""Makes records of a log's entries. A record is one call: its prompt, and every other text with its part."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cachetools import LRUCache

from evals.audit.logs.entries import Entry, Located, entries
from evals.audit.logs.layouts import calls_in, event_in, joined_stream, unpacked
from gates.detectors.base import TURN_BREAK
from gates.text.files import Source
from protocols.errors import InputError
from protocols.pii import type_named
from protocols.wire.pieces import MODEL_PARTS, Json, Part, Path, Piece, Reading, key_kinds, plain, without
from protocols.wire.tags import stretches

__all__ = ["Place", "Record", "Text", "records"]

_VALUE_KEYS = ("values", "sensitivevalues", "pii")
_CALL_KEYS = ("custom_id", "request_id", "requestId")
_MOST_JOINED, _MOST_EVENTS, _MOST_STREAMS, _MOST_UNANSWERED = 200, 200_000, 256, 10_000
_MEDIA = re.compile(r"(?:data:[\w/+.-]{1,80};base64,)?(?=[^a-z]*[a-z])[A-Za-z\d+/_-]{4000,}=*")
_LABEL = re.compile(r"[a-z_.-]+")
_CIPHERTEXT_LENGTH = 40


class Place(NamedTuple):
    """Where the stretch of a text up to `end` stands in the log."""

    end: int
    line: int
    path: Path


class Text(NamedTuple):
    """JSON data is written out, so that the gate has its keys. A text with no places is the file's own lines."""

    part: Part
    text: str
    line: int
    places: Sequence[Place] = ()

    def place(self, start: int) -> tuple[int, Path]:
        """The line and the field of what starts here."""
        if not self.places:
            return self.line + self.text.count("\n", 0, start), ()
        return self.places[min(bisect_right(self.places, start, key=lambda each: each.end), len(self.places) - 1)][1:]


@dataclass
class Record:
    """`values` is what the log says that the prompt's personal values are, if it says so."""

    line: int
    prompts: list[str] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
    values: Any = None
    listed: list[str] = field(default_factory=list)
    """Those values, if they are in the documented form."""
    hides_thinking: bool = False
    asks: bool = False
    """Whether it ends with a turn of the prompt, so that its reply may be the log's next entry."""
    is_message: bool = False
    call: str = ""
    """What ties a request to its reply, where the log names that."""

    @property
    def prompt(self) -> str:
        """All that the model was told."""
        return TURN_BREAK.join(self.prompts)

    @property
    def replies(self) -> bool:
        """Whether it holds anything that the model wrote."""
        return any(each.part in MODEL_PARTS for each in self.texts)


def records(source: Source, fields: Mapping[str, Part]) -> Iterator[Record]:
    """A request and a reply that follow each other are one record. Raises InputError."""
    reading, waiting = Reading(searched=True, fields=fields), None
    unanswered: LRUCache[str, list[str]] = LRUCache(_MOST_UNANSWERED)

    def known(column: str) -> bool:
        name = re.split(r"\.\d|\[\d", column)[0]
        return bool(key_kinds(name) - {"wrapper", "arguments", "signature"}) or plain(column) in ("role", *fields)

    for entry in _with_streams_joined(entries(source, known)):
        try:
            found = [*_records_of(entry, reading)]
        except RecursionError:
            raise InputError(f"{source.name}, line {entry.line}: it is nested too deeply. Mend that line.") from None
        for record in found:
            if record.call and record.asks:
                unanswered[record.call] = record.prompts
            elif record.call and not record.prompts and not (waiting and waiting.call == record.call):
                record.prompts = unanswered.pop(record.call, [])
            if waiting and _continues(waiting, record):
                record.line = record.line if record.replies else waiting.line
                record.prompts[:0], record.texts[:0] = waiting.prompts, waiting.texts
            elif waiting:
                yield waiting
            waiting = record
    if waiting:
        yield waiting


def _continues(first: Record, second: Record) -> bool:
    answered = (
        first.asks
        and second.replies
        and not second.prompts
        and (first.call == second.call or not (first.call and second.call))
    )
    listed = first.is_message and second.is_message and not first.replies and len(first.prompts) < _MOST_JOINED
    return (answered or listed) and first.values is None


def _with_streams_joined(found: Iterator[Entry]) -> Iterator[Entry]:
    """The events of one reply, each on a line of its own, become one entry. Other replies may come between them."""
    streams: dict[str, _Stream] = {}
    for entry in found:
        event, around = event_in(entry.content) or (None, {})
        name = None if event is None else str(event.get("id") or next(filter(None, map(around.get, _CALL_KEYS)), ""))
        begins = event is not None and event.get("type") in ("message_start", "response.created")
        for other, stream in [*streams.items()]:
            over = (
                (begins or len(stream.entries) >= _MOST_EVENTS or (stream.ended and not other))
                if other == name
                else stream.ended
            )
            if over or (len(streams) > _MOST_STREAMS and other != name):
                yield streams.pop(other).joined()
        if event is None or name is None:
            yield entry
        else:
            streams.setdefault(name, _Stream()).add(entry, event, around)
    yield from (each.joined() for each in streams.values())


@dataclass
class _Stream:
    entries: list[Entry] = field(default_factory=list)
    events: list[Json] = field(default_factory=list)
    ended: bool = False

    def add(self, entry: Entry, event: Json, around: Json) -> None:
        self.entries.append(entry)
        self.events += filter(None, (event, around))
        choices = event.get("choices")
        finished = isinstance(choices, list) and any(
            isinstance(each, dict) and each.get("finish_reason") for each in choices
        )
        self.ended |= finished or event.get("type") in ("message_stop", "response.completed", "response.incomplete")

    def joined(self) -> Entry:
        first, text = self.entries[0], "\n".join(dict.fromkeys(each.text for each in self.entries if each.text))
        return Entry(first.line, joined_stream(self.events), text, first.text_line or first.line)


def _records_of(entry: Entry, reading: Reading) -> Iterator[Record]:
    loose = [Text("other", entry.text, entry.text_line)] if entry.text.strip() else []
    for call in calls_in(unpacked(entry.content)):
        record = Record(_line_of(call[-1], entry.line), texts=loose)
        for node in call:
            _add(record, node, reading)
        own, loose = call[-1] if isinstance(call[-1], dict) else {}, []
        record.is_message, record.call = (
            "role" in map(plain, own),
            str(next(filter(None, map(own.get, _CALL_KEYS)), "")),
        )
        # A tool that keeps the call in its own fields often keeps a copy among its attributes.
        record.texts = [*{(each.part, each.text): each for each in reversed(record.texts)}.values()][::-1]
        yield record


def _add(record: Record, node: Any, reading: Reading) -> None:
    for key in [key for key in node if plain(key) in _VALUE_KEYS] if isinstance(node, dict) else ():
        record.values = record.values if node[key] in (None, "") else node[key]
        if _lists_values(node[key]):
            record.listed += [json.dumps(node[key], ensure_ascii=False)] if node[key] else []
            node = without(node, [(key,)])
    found = [each for each in reading.pieces(node, (), None) if not _is_short_signature(each)]
    for piece in found:
        if piece.form == "signature":
            record.hides_thinking |= not any(each.part == "thinking" and each.form == "content" for each in found)
        elif piece.part != "prompt":
            record.texts += _texts(piece.part, piece.value, piece.path, record.line)
        elif piece.form != "schema":
            record.prompts += [each.text for each in _texts("prompt", piece.value, piece.path, record.line)]
    turns = [each.part for each in found if each.form == "content" and each.path[0] not in ("system", "instructions")]
    record.asks = turns[-1:] == ["prompt"]
    copies = {each.value for each in found if isinstance(each.value, str) and each.form == "content"}
    rest = _pruned(without(node, [each.path for each in found]))
    record.texts += _texts("other", rest, (), record.line, copies) if rest else ()


def _pruned(node: Any) -> Any:
    """Without roles, types, and the known keys that have nothing left under them. None if that is all."""
    if isinstance(node, list):
        items = [*map(_pruned, node)]
        return items if any(each is not None for each in items) else None
    if not isinstance(node, dict):
        return None if node == "" else node
    members = ((key, _pruned(child)) for key, child in node.items() if not _is_label(key, child))
    return {key: child for key, child in members if child is not None or not _is_known(key)} or None


def _is_label(key: str, child: Any) -> bool:
    return key in ("role", "type") and isinstance(child, str) and bool(_LABEL.fullmatch(child))


def _is_known(key: str) -> bool:
    return bool(key_kinds(key)) or plain(key) in _VALUE_KEYS


def _lists_values(cell: Any) -> bool:
    """Only a list in the documented form is the prompt's. Anything else under such a key is audited."""
    if isinstance(cell, str):
        try:
            cell = json.loads(cell or "null", parse_int=str)
        except ValueError:
            return False
    if isinstance(cell, list):
        return all(isinstance(each, dict) and each.keys() == {"type", "value"} for each in cell)
    return cell is None or (isinstance(cell, dict) and all(map(type_named, cell)))


def _is_short_signature(piece: Piece) -> bool:
    return piece.form == "signature" and len(piece.value) < _CIPHERTEXT_LENGTH


def _line_of(node: Any, default: int) -> int:
    if isinstance(node, dict | list):
        lines = (_line_of(child, 0) for child in (node.values() if isinstance(node, dict) else node))
        return next(filter(None, lines), default)
    return node.line if isinstance(node, Located) else default


def _texts(part: Part, value: Any, path: Path, line: int, copies: Any = ()) -> list[Text]:
    if not isinstance(value, str):
        writer = _Writer(_line_of(value, line), copies)
        writer.write(value, path)
        return [Text(part, "".join(writer.written), line, writer.places)] if writer.places else []
    line = _line_of(value, line)
    found = stretches(value) if part == "answer" else [(part, value)]
    return [
        Text(each, str(text), line, [Place(len(text), line, path)])
        for each, text in found
        if each != "tag" and text.strip() and not _MEDIA.fullmatch(text)
    ]


class _Writer:
    """Writes JSON, and notes where each key and each string came from. Copies of placed texts are left out."""

    def __init__(self, line: int, copies: Any) -> None:
        self.written, self.places = list[str](), list[Place]()
        self._length, self._line, self._copies = 0, line, copies

    def write(self, node: Any, path: Path) -> None:
        if isinstance(node, dict | list):
            self._put("{" if isinstance(node, dict) else "[")
            for place, (step, child) in enumerate(node.items() if isinstance(node, dict) else enumerate(node)):
                self._put(", " if place else "")
                if isinstance(step, str):
                    self._line = _line_of(child, self._line)
                    self._put(json.dumps(step, ensure_ascii=False) + ": ", (*path, step))
                self.write(child, (*path, step))
            self._put("}" if isinstance(node, dict) else "]")
        elif isinstance(node, str) and (node in self._copies or _MEDIA.fullmatch(node)):
            self._put("null")
        else:
            self._line = _line_of(node, self._line)
            self._put(json.dumps(node, ensure_ascii=False), path)

    def _put(self, text: str, path: Path | None = None) -> None:
        self.written.append(text)
        self._length += len(text)
        if path is not None:
            self.places.append(Place(self._length, self._line, path))
