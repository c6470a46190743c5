"""Screens records, in the command's own process or as an eval actor, and says what it found without the values."""

import asyncio
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, cast

from agents.serving.file_transfer import local_copy
from evals.audit.baseline import fingerprints
from evals.audit.logs.records import Record, Text
from gates.catalog import GateSpec
from gates.cli.options import Changes
from gates.detectors.base import TURN_BREAK, Blocked
from gates.gate import Gate
from gates.load import start_gate
from gates.text.normalise import skeleton
from protocols.records import Record as Stored
from protocols.wire.pieces import Path, key_kinds
from protocols.words import words_of

__all__ = ["PARTS", "AuditFinding", "Auditor", "Screened"]

_Part = Literal["thinking", "answer", "tool_call", "other"]
PARTS: tuple[_Part, ...] = ("thinking", "answer", "tool_call", "other")

_PLAIN_KEY = re.compile(r"[a-z_][A-Za-z_.]{0,59}")
_SHORTEST_RUN = 6


class AuditFinding(Stored):
    """One value in a log. It is `restated` if the record's prompt holds it."""

    file: str = ""
    line: int
    field: str
    part: _Part
    type: str
    score: float
    restated: bool
    value: str | None = None


class Screened(NamedTuple):
    """What one record came to."""

    line: int
    parts: frozenset[str]
    findings: list[AuditFinding]
    fingerprints: list[str]
    failed: bool
    """Whether the gate failed on any of its texts."""
    hides_thinking: bool


class Auditor:
    """Call `start` first, unless it is given a gate that is running."""

    def __init__(self, gate: Gate | tuple[GateSpec, Changes], show_values: bool, fingerprint: bool) -> None:
        self._gate, self._show_values, self._fingerprint = gate, show_values, fingerprint

    async def start(self) -> None:
        """Load the gate."""
        if isinstance(self._gate, tuple):
            spec, changes = self._gate
            here = replace(spec, weights=spec.weights and local_copy(spec.weights))
            self._gate = await asyncio.to_thread(start_gate, here, "flag", changes.overrides())

    async def screen(self, records: Sequence[Record]) -> list[Screened]:
        """Screen records together."""
        return await asyncio.gather(*map(self._screened, records))

    async def _screened(self, record: Record) -> Screened:
        prompt = TURN_BREAK.join([*record.prompts, *record.listed])
        found, keys, failed = list[tuple[Path, str, AuditFinding]](), list[str](), False
        # Ids and counts hold pieces of the prompt's numbers by chance, so its values are followed only into the reply.
        following, alone = cast(Gate, self._gate).conversation(prompt), cast(Gate, self._gate).conversation()
        for number, text in enumerate(record.texts):
            try:
                piece = await (alone if text.part == "other" else following).masker().take(text.text, last=True)
            except Blocked:
                failed = True
                continue
            for each, identity in zip(piece.findings, piece.identities, strict=True):
                value, (line, path) = text.text[each.start : each.end], text.place(each.start)
                finding = AuditFinding(
                    line=line,
                    field="",
                    part=_part(text),
                    type=each.type,
                    score=each.score,
                    restated=piece.locates and _is_in(identity or _decoded(value), prompt),
                    value=value if self._show_values else None,
                )
                found.append((path, value, finding))
                keys.append(f"{number} {each.start} {each.end} {each.type}")
        values = [value for _, value, _ in found]
        findings = [finding.model_copy(update={"field": _field(path, values)}) for path, _, finding in found]
        marks = fingerprints(_digest(record), keys) if keys and self._fingerprint else []
        return Screened(
            record.line, frozenset(map(_part, record.texts)), findings, marks, failed, record.hides_thinking
        )


def _part(text: Text) -> _Part:
    return cast(_Part, "thinking" if text.part == "steps" else text.part)


def _decoded(value: str) -> str:
    return re.sub(r"\\u([\da-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), value).replace("\\n", " ")


def _is_in(value: str, prompt: str) -> bool:
    """However it is laid out. A short value must stand there as whole words."""
    prompt = _decoded(prompt)
    if len(own := skeleton(value)) >= _SHORTEST_RUN and own in skeleton(prompt):
        return True
    return bool(words := {*words_of(value)}) and words <= {*words_of(prompt)}


def _field(path: Path, values: Sequence[str]) -> str:
    """A key is named only if it looks like a programmer's, since a log may be keyed by its users."""

    found = {word for value in values for word in (skeleton(value), *map(skeleton, words_of(value))) if len(word) > 2}

    def named(key: str) -> bool:
        return bool(key_kinds(key)) or (
            bool(_PLAIN_KEY.fullmatch(key)) and not any(each in skeleton(key) for each in found)
        )

    return ".".join(str(step) if isinstance(step, int) or named(step) else "*" for step in path)


def _digest(record: Record) -> bytes:
    content = json.dumps([record.prompts, [(each.part, each.text) for each in record.texts]])
    return hashlib.sha256(content.encode()).digest()
