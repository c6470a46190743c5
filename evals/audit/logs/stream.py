"""The events of one streamed reply, and the reply that they make together."""

import itertools
import json
from dataclasses import dataclass, field
from typing import Any

from evals.audit.logs.chunks import Chunk
from evals.audit.logs.entries import Entry
from evals.audit.logs.json_data import Located, with_lines
from protocols.wire.events import Delta, read_event
from protocols.wire.pieces import Json, copy_without

__all__ = ["Step", "Stream", "read_step"]

_KEYS_OF_PARTS = {"thinking": "reasoning", "answer": "answer", "tool_call": "tool_arguments"}
_FIRST_EVENTS = ("message_start", "response.created")
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed", "error")
# The name of the only choice, in a protocol that has no choices.
_WHOLE_REPLY = "reply"
# These differ in every event, and hold nothing that anyone wrote.
_NOISE_PATHS = (("sequence_number",), ("obfuscation",))


@dataclass
class Step:
    """One event of a stream, and what it does to the reply's choices. A choice is one of the reply's alternatives."""

    entry: Entry
    chunk: Chunk
    deltas: list[Delta]
    is_readable: bool
    choices: set[str] = field(default_factory=set)
    """The choices that it is about."""
    opens: set[str] = field(default_factory=set)
    """The choices that it starts."""
    closes: set[str] = field(default_factory=set)
    """The choices that it ends."""
    names_role: bool = False


def read_step(entry: Entry, chunk: Chunk) -> Step:
    """Read an event's pieces of text, and find which choices it continues, starts and ends."""
    event = chunk.event
    try:
        step = Step(entry, chunk, read_event(event).deltas, is_readable=True)
    except (AttributeError, TypeError, LookupError):
        return Step(entry, chunk, [], is_readable=False)
    if not isinstance(event.get("choices"), list):
        step.choices = {_WHOLE_REPLY}
        step.opens = step.choices if event.get("type") in _FIRST_EVENTS else set()
        step.closes = step.choices if event.get("type") in _LAST_EVENTS else set()
        return step
    for position, choice in enumerate(event["choices"]):
        name = str(choice.get("index", position))
        delta = choice.get("delta")
        step.choices.add(name)
        if isinstance(delta, dict) and delta.get("role"):
            step.names_role = True
            # Some servers name the role in every chunk. Only a first one has nothing else.
            has_content = any(child for key, child in delta.items() if key != "role")
            if not has_content and not choice.get("finish_reason"):
                step.opens.add(name)
        if choice.get("finish_reason"):
            step.closes.add(name)
    return step


@dataclass
class Stream:
    """Collects the events of one reply. The positions of its first and last event count all the events of the log."""

    first_position: int
    last_position: int = 0
    steps: list[Step] = field(default_factory=list)
    choices: set[str] = field(default_factory=set)
    opened_choices: set[str] = field(default_factory=set)
    closed_choices: set[str] = field(default_factory=set)
    has_text: bool = False
    starts_twice: bool = False
    events_with_last_id: int = 0
    is_chained: bool = False
    """Whether it was put together from events whose ids differ."""

    def add(self, step: Step, position: int) -> None:
        """Take the next event."""
        self.steps.append(step)
        self.last_position = position
        self.choices |= step.choices
        self.starts_twice |= bool(step.opens & self.opened_choices)
        self.opened_choices |= step.opens
        self.closed_choices |= step.closes
        self.has_text |= bool(step.deltas)
        self.events_with_last_id += 1

    def extend(self, later: "Stream") -> None:
        """Take the events that continue this stream under another id."""
        for step in later.steps:
            self.add(step, later.last_position)
        self.events_with_last_id = later.events_with_last_id
        self.is_chained = True

    @property
    def has_ended(self) -> bool:
        """Whether every choice has had its last event."""
        return bool(self.closed_choices) and self.closed_choices >= self.choices

    @property
    def has_start(self) -> bool:
        """Whether its first event is known to be the reply's first."""
        names_role_once = self.steps[0].names_role and not self.steps[-1].names_role
        return bool(self.opened_choices) or names_role_once

    def as_entry(self) -> Entry:
        """Make one entry of the reply, with each of its texts in one piece. What else its events hold is kept once."""
        first = self.steps[0]
        if len(self.steps) == 1 and first.chunk.may_be_whole:
            return first.entry
        content = self._join_texts()
        content["stream"] = self._other_fields()
        plain_texts = dict.fromkeys(step.entry.text for step in self.steps if step.entry.text)
        return Entry(first.entry.line, content, "\n".join(plain_texts), first.entry.text_line or first.entry.line)

    def _join_texts(self) -> Json:
        """Join the pieces of each text, and put it under a key that tells its part."""
        choices = []
        signatures = []
        other_texts = []
        for deltas in self._deltas_by_text():
            piece = deltas[0].piece
            text = _concatenate([delta.piece.value for delta in deltas])
            if piece.form == "signature":
                signatures.append({"type": "thinking", "signature": text})
            elif piece.part in _KEYS_OF_PARTS:
                choices.append({_KEYS_OF_PARTS[piece.part]: text})
            else:
                other_texts.append(text)
        content: Json = {"choices": choices + signatures}
        if other_texts:
            content["deltas"] = other_texts
        return content

    def _deltas_by_text(self) -> list[list[Delta]]:
        """Group the deltas by the text that each continues."""
        # Two replies at once share their indexes, but not their items' ids. Some servers give each event a new id.
        item_ids = [str(step.chunk.event.get("item_id")) for step in self.steps if step.deltas]
        has_lasting_ids = len(set(item_ids)) < len(item_ids)
        groups: dict[str, list[Delta]] = {}
        for step in self.steps:
            item_id = step.chunk.event.get("item_id") if has_lasting_ids else None
            for delta in step.deltas:
                key = repr((item_id, *map(str, delta.channel)))
                groups.setdefault(key, []).append(delta)
        return list(groups.values())

    def _other_fields(self) -> list[Json]:
        """What the events and their wrappers hold besides the deltas, without repeats."""
        # If these were whole replies after all, a value at the end of one would run into the next.
        keeps_deltas = self.steps[0].chunk.may_be_whole and not self.has_ended
        remainders: dict[str, Json] = {}
        for step in self.steps:
            delta_paths = [] if keeps_deltas else [delta.piece.path for delta in step.deltas]
            for node, paths in ((step.chunk.event, delta_paths), (step.chunk.wrapper, [])):
                if node:
                    remainder = copy_without(node, [*paths, *_NOISE_PATHS])
                    remainders.setdefault(json.dumps(remainder), remainder)
        return list(remainders.values())


def _concatenate(pieces: list[str]) -> Any:
    """Join the pieces of a text. It has the line of the first, if that has one."""
    text = "".join(pieces)
    if isinstance(pieces[0], Located):
        return with_lines(text, itertools.repeat(pieces[0].line))
    return text
