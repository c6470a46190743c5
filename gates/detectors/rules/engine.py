"""Applies rules to a text: finds a shape, checks it, looks for a cue, and asks the vetoes."""

import re
from collections.abc import Iterator, Sequence

import regex

from gates.detectors.base import Candidate
from gates.detectors.rules.catalog import SCORES, Cue, Rule, Veto, compiled, cue_named, veto_named
from gates.detectors.rules.validators import VALIDATORS
from gates.pacing import allow_pause

__all__ = ["apply_rules", "unfinished_from", "unsettled_from"]

# How many characters after a value are searched for its cue, and how many before it for a veto.
_REACH_AFTER = 32
_VETO_REACH = 140
_GROUP_END = re.compile(r"(?<=\w)\s")
# A match that shrinks keeps at least so many characters, as the shortest phone number has.
_SHORTEST_SHRUNK = 7


def apply_rules(rules: Sequence[Rule], text: str, label: str, seconds: float | None = None) -> list[Candidate]:
    """Find what these rules, which are in order of priority, match in a text.

    `label` is the key or header that the text stands under, which may be a cue. Where two rules find the same type in
    overlapping places, the first one stands. A search that takes over so many `seconds` raises TimeoutError.
    """
    candidates = []
    has_sign: dict[str, bool] = {}
    # For each type, a 1 for every character that an earlier rule has found.
    taken: dict[str, bytearray] = {}
    for rule in rules:
        allow_pause()
        if rule.sign not in has_sign:
            has_sign[rule.sign] = bool(rule.sign_pattern.search(text))
        if not has_sign[rule.sign] or not _may_score(rule, text, label):
            continue
        for candidate in _apply_rule(rule, text, label, taken.get(rule.type), seconds):
            candidates.append(candidate)
            if candidate.score >= SCORES["plausible"]:
                if rule.type not in taken:
                    taken[rule.type] = bytearray(len(text))
                taken[rule.type][candidate.start : candidate.end] = b"\1" * (candidate.end - candidate.start)
    return candidates


def unsettled_from(rules: Sequence[Rule], text: str) -> int:
    """Where the first match starts that more text could make, change or spoil."""
    starts = [unfinished_from(rule, text, max(0, len(text) - rule.runs_on)) for rule in rules if rule.runs_on]
    return min(starts, default=len(text))


def unfinished_from(rule: Rule, text: str, first: int, seconds: float | None = None) -> int:
    """Where, from this place on, a match of one rule starts that runs up to the text's end."""
    match = compiled(f"(?:{rule.shape}\n) [.-]? \\Z").search(text, first, partial=True, timeout=seconds)
    return int(match.start()) if match else len(text)


def _may_score(rule: Rule, text: str, label: str) -> bool:
    """Whether a rule is worth running. One that needs its cue is not, if both the text and the label lack it."""
    if rule.level != "none":
        return True
    words = compiled(cue_named(rule.cue).words, regex.I)
    return bool(words.search(text) or words.search(label))


def _apply_rule(
    rule: Rule, text: str, label: str, taken: bytearray | None, seconds: float | None
) -> Iterator[Candidate]:
    """Yield one rule's candidates, but for those that lie within the characters that earlier rules have `taken`."""
    shape = compiled(rule.shape)
    position = 0
    while match := shape.search(text, position, timeout=seconds):
        allow_pause()
        start = match.start()
        end = start + len(match[0].rstrip())
        clash = taken.find(1, start, end) if taken and rule.overlaps else -1
        if clash >= 0:
            # A match that runs into an earlier one ends before that if it may shrink, and is dropped if it may not.
            end = start + len(text[start:clash].rstrip(" \t\r\n.-(+")) if rule.shrinks else start
        candidate = _check_match(rule, text, label, start, end) if end > start else None
        if candidate and not (taken and taken.find(0, start, candidate.end) < 0):
            yield candidate
        if candidate and (candidate.score >= SCORES["plausible"] or rule.cued_level == "none"):
            position = candidate.end
        elif rule.overlaps:
            # A number beside a value can look like its start, so the value may start inside a match that failed.
            position = start + 1
        else:
            position = max(match.end(), start + 1)


def _check_match(rule: Rule, text: str, label: str, start: int, end: int) -> Candidate | None:
    """Score a match by its cue, and give its longest form that passes the validator and the vetoes, if any does."""
    is_cued = bool(rule.cue) and _is_cued(rule.cue, text, label, start, end)
    score = SCORES[rule.cued_level if is_cued else rule.level]
    if not score:
        return None
    for value_end in _possible_ends(rule, text, start, end):
        if rule.validator and not VALIDATORS[rule.validator](text[start:value_end]):
            continue
        if not any(_is_vetoed(veto_named(name), text, label, start, value_end) for name in rule.vetoes):
            return Candidate(rule.type, start, value_end, score, "rules", rule.id, rule.priority)
    return None


def _possible_ends(rule: Rule, text: str, start: int, end: int) -> Iterator[int]:
    """The match's end and, if the rule shrinks, each earlier group's, since other numbers may follow a value."""
    yield end
    if rule.shrinks:
        gaps = [gap.start() for gap in _GROUP_END.finditer(text, start + _SHORTEST_SHRUNK, end)]
        yield from reversed(gaps)


def _is_cued(name: str | Cue, text: str, label: str, start: int, end: int) -> bool:
    """Whether a cue announces a span: in the label, just after the span, or within its reach before it."""
    cue = cue_named(name)
    words = compiled(cue.words, regex.I)
    if start < cue.reach and label and words.search(label):
        return True
    late_words = compiled(f"<<link>> \\p{{L}}{{0,4}} (?:{cue.words}\n)", regex.I)
    if not cue.just_before and late_words.match(text, end, end + _REACH_AFTER):
        return True
    first = max(0, start - cue.reach)
    if not words.search(text, first, start):
        return False
    return not cue.just_before or bool(_compile_ending(cue.just_before).search(text, first, start))


def _is_vetoed(veto: Veto, text: str, label: str, start: int, end: int) -> bool:
    """Whether a veto holds for a span: all of its patterns match, and its cue `unless` is not near."""
    if veto.value and not compiled(veto.value).fullmatch(text, start, end):
        return False
    if veto.label and not compiled(veto.label).search(label):
        return False
    if veto.after and not compiled(veto.after).match(text, end):
        return False
    if veto.before and not _compile_ending(veto.before).search(text, max(0, start - _VETO_REACH), start):
        return False
    return not (veto.unless and _is_cued(veto.unless, text, label, start, end))


def _compile_ending(pattern: str) -> regex.Pattern:
    """Compile a pattern that must match at the end of the stretch that is searched."""
    return compiled(f"(?:{pattern}\n) \\Z", regex.REVERSE)
