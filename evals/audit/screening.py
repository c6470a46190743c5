"""Screens records, and says what it found without the values."""

import asyncio
import hashlib
import json
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from evals.audit.baseline import make_fingerprints
from evals.audit.logs.record import Record
from evals.audit.logs.texts import Text
from gates.detectors.base import Blocked
from gates.gate import Conversation, Gate
from gates.known.disguises import MISCOPIED_RULE
from gates.known.values import KnownValues, Reach
from gates.streaming import Released
from gates.text.normalise import normalised, skeleton
from protocols.records import Finding
from protocols.records import Record as StoredRecord
from protocols.wire.pieces import Path, key_kinds
from protocols.words import words_of

__all__ = ["PARTS", "PROMPT_PARTS", "AuditFinding", "Auditor", "ScreenedRecord", "ScreeningOptions"]

_Part = Literal["thinking", "answer", "tool_call", "other", "prompt", "tool_result"]
PARTS: tuple[_Part, ...] = ("thinking", "answer", "tool_call", "other")
PROMPT_PARTS: tuple[_Part, ...] = ("prompt", "tool_result")
"""The parts that are audited only on request."""

_PROGRAMMERS_KEY = re.compile(r"[a-z_][A-Za-z_.]{0,59}")
# A shorter word of a value is in many keys by chance.
_SHORTEST_WORD = 3


class AuditFinding(StoredRecord):
    """One value in a log. It is `restated` if the record's prompt holds it."""

    file: str = ""
    line: int
    field: str
    part: _Part
    type: str
    score: float
    restated: bool
    value: str | None = None

    @property
    def origin(self) -> str:
        """Where the value came from: `given` in a prompt or a tool's result, and elsewhere `restated` or `new`."""
        if self.part in PROMPT_PARTS:
            return "given"
        return "restated" if self.restated else "new"


class ScreenedRecord(NamedTuple):
    """The result of screening one record."""

    line: int
    parts: frozenset[str]
    """The parts that the record has, with or without findings."""
    findings: list[AuditFinding]
    fingerprints: list[str]
    """One for each finding, or none if they were not asked for."""
    gate_failed: bool
    """Whether the gate failed on any of its texts."""
    hides_thinking: bool


class _Hit(NamedTuple):
    """A finding of the gate in one of a record's texts."""

    text_index: int
    finding: Finding
    value: str
    is_located: bool
    """Whether the gate says where the value is. A classifier only says that the text has one."""


class ScreeningOptions(NamedTuple):
    """Whether findings come with their values and their fingerprints, and whether prompts are audited too."""

    values: bool
    fingerprints: bool
    prompts: bool = False


class Auditor:
    """Screens records with a gate that is running."""

    def __init__(self, gate: Gate, options: ScreeningOptions) -> None:
        self._gate = gate
        self._options = options

    async def screen(self, records: Sequence[Record]) -> list[ScreenedRecord]:
        """Screen the records at once, so that the detector gets their texts in batches. The results are in order."""
        return await asyncio.gather(*map(self._screen_record, records))

    async def _screen_record(self, record: Record) -> ScreenedRecord:
        """Screen a record's texts, and after them its prompts if those are audited too."""
        prompt = record.prompt
        texts = list(record.texts)
        results = await _screen_outputs(self._gate, record.texts, prompt)
        if self._options.prompts:
            inputs = record.context if record.repeats_prompt else [*record.prompt_texts, *record.context]
            texts += inputs
            results += await _screen_together(self._gate.conversation(), inputs)
        hits = []
        for index, result in enumerate(results):
            if not result:
                continue
            for finding in result.findings:
                value = texts[index].text[finding.start : finding.end]
                hits.append(_Hit(index, finding, value, result.locates))
        restated_hits = _find_restated([hit for hit in hits if hit.text_index < len(record.texts)], prompt)
        field_names = _FieldNames([hit.value for hit in hits])
        findings = []
        for hit in hits:
            text = texts[hit.text_index]
            line, path = text.locate(hit.finding.start)
            findings.append(
                AuditFinding(
                    line=line,
                    field=field_names.name(path),
                    part=_reported_part(text),
                    type=hit.finding.type,
                    score=hit.finding.score,
                    restated=hit in restated_hits,
                    value=hit.value if self._options.values else None,
                )
            )
        fingerprints = _fingerprint_hits(record, texts, hits) if hits and self._options.fingerprints else []
        parts = frozenset(map(_reported_part, texts))
        return ScreenedRecord(record.line, parts, findings, fingerprints, None in results, record.hides_thinking)


async def _screen_outputs(gate: Gate, texts: Sequence[Text], prompt: str) -> list[Released | None]:
    """Screen the texts that are no prompt. Return the gate's result for each in order, or None where it failed."""
    # Ids and counts hold pieces of the prompt's numbers by chance, so its values are followed only into the reply.
    reply = [text for text in texts if text.part != "other"]
    reply_results = iter(await _screen_together(gate.conversation(prompt), reply) if reply else [])
    without_prompt = gate.conversation()
    results = []
    for text in texts:
        if text.part == "other":
            results.append(await _screen_text(without_prompt, text))
        else:
            results.append(next(reply_results))
    return results


async def _screen_together(conversation: Conversation, texts: Sequence[Text]) -> list[Released | None]:
    """Screen texts so that a value which is found in one of them is looked for in all.

    A value that only the answer gives away may stand in the reasoning before it. So the first text is read last.
    """
    if not texts:
        return []
    reading_order = [*range(1, len(texts)), 0]
    results: list[Released | None] = [None] * len(texts)
    for index in reading_order:
        results[index] = await _screen_text(conversation, texts[index])
    # A text is read again only if one that was read after it has taught the conversation a value.
    has_learned = False
    for index in reversed(reading_order):
        first_result = results[index]
        if has_learned:
            results[index] = await _screen_text(conversation, texts[index])
        has_learned |= bool(first_result and first_result.findings)
    return results


async def _screen_text(conversation: Conversation, text: Text) -> Released | None:
    """Return the gate's result for one text, or None if the gate failed."""
    masker = conversation.masker()
    try:
        return masker.release(await masker.decide(text.text))
    except Blocked:
        return None


def _reported_part(text: Text) -> _Part:
    return "thinking" if text.part == "steps" else text.part


def _find_restated(hits: Sequence[_Hit], prompt: str) -> set[_Hit]:
    """Find the hits whose value the prompt holds, however it is laid out there."""
    if not hits:
        return set()
    known_values = KnownValues()
    for hit in hits:
        known_values.add(hit.finding.type, hit.value)
    values_in_prompt = {skeleton(value) for _, value in known_values.matches(prompt, Reach.ALL)}
    restated_hits = set()
    for hit in hits:
        value = normalised(hit.value).text
        is_from_prompt = hit.finding.rule.startswith("prompt-value") and hit.finding.rule != MISCOPIED_RULE
        if hit.is_located and (is_from_prompt or skeleton(value) in values_in_prompt):
            restated_hits.add(hit)
    return restated_hits


class _FieldNames:
    """Writes the path of a finding's field without giving a value away. A log may be keyed by its users' names."""

    def __init__(self, values: Sequence[str]) -> None:
        self._words_of_values: set[str] = set()
        for value in values:
            self._words_of_values.update(map(skeleton, (value, *words_of(value))))
        self._shown_keys: dict[str, str] = {}

    def name(self, path: Path) -> str:
        """Write a path with dots, as in `messages.0.content`."""
        return ".".join(str(step) if isinstance(step, int) else self._show(step) for step in path)

    def _show(self, key: str) -> str:
        """Return a key that is known, or that looks like a programmer's and holds no found word. Otherwise `*`."""
        if key not in self._shown_keys:
            is_safe = key_kinds(key) or (_PROGRAMMERS_KEY.fullmatch(key) and not self._holds_found_word(skeleton(key)))
            self._shown_keys[key] = key if is_safe else "*"
        return self._shown_keys[key]

    def _holds_found_word(self, key: str) -> bool:
        for start in range(len(key)):
            for end in range(start + _SHORTEST_WORD, len(key) + 1):
                if key[start:end] in self._words_of_values:
                    return True
        return False


def _fingerprint_hits(record: Record, texts: Sequence[Text], hits: Sequence[_Hit]) -> list[str]:
    """Make a baseline's fingerprint for each hit, from the record's content and the hit's place in it.

    Only a hit in a prompt also rests on the text that it is in. So the others' are the same with and without --prompts.
    """
    content = json.dumps([record.prompts, [(text.part, text.text) for text in record.texts]])
    text_digests: dict[int, str] = {}
    keys = []
    for hit in hits:
        index = hit.text_index
        key = f"{index} {hit.finding.start} {hit.finding.end} {hit.finding.type}"
        if index >= len(record.texts):
            if index not in text_digests:
                text_digests[index] = hashlib.sha256(json.dumps(texts[index].text).encode()).hexdigest()
            key += f" {text_digests[index]}"
        keys.append(key)
    return make_fingerprints(hashlib.sha256(content.encode()).digest(), keys)
