"""The rules gate: every rule, run over one value of a text."""

import re
from collections.abc import Sequence
from functools import lru_cache

from gates.detectors.base import Candidate, Detection, Query, QueryDetector, to_source_offsets
from gates.detectors.rules.catalog import SCORES, Rule, all_rules
from gates.detectors.rules.engine import apply_rules, unsettled_from
from gates.detectors.rules.fields import field_candidate, pair_candidates
from gates.readers.references import is_login
from gates.text.labels import field_of, label_words
from gates.text.normalise import normalised

__all__ = ["Rules"]

_EXPRESSION = re.compile(
    r"""
      [!&*$@(\[]* [A-Za-z_][\w$]*                           # an identifier, after any operators,
      (?: (?:\??\.|::|->|=(?=\w)|[,(\[ |&]) [\w$]*+ )*+     # its members and arguments,
      [])}!?;:,]*                                           # and what closes them
    | [\W\d]{0,3}                                           # or a few signs
    """,
    re.VERBOSE,
)
_WORD_WITH_DIGITS = re.compile(
    r"""(?i)
      (?<![\w.])
      (?!password|passwd|secret|token|base64|sha\d|string|uint|int\d)   # programs number these too
      [a-z]{4,}\d
    | \d{4}
    """,
    re.VERBOSE,
)
_MEMBER_PRECEDES = re.compile(r"(?<=[\w)]\.)[A-Za-z_]")
_CALL_FOLLOWS = re.compile(r"[(<]|\.[A-Za-z_]")
_TIGHTLY_ASSIGNED = re.compile(r"(?<=\w=)")
# No rule finds anything in a shorter value, though its label may.
_SHORTEST = 4
_LONGEST_REMEMBERED = 200
_VALUES_REMEMBERED = 16_384
# A piece of one of these is no value of its own.
_ENCLOSING_TYPES = ("account_number", "secret", "address", "email", "id_number", "credit_card")


class Rules(QueryDetector):
    """Finds tiers B and C by their shapes, and tier A only beside a telling word or under a telling key."""

    light = True

    def __init__(self, with_tagger: bool = False) -> None:
        """Load the rules. Without a tagger, any two capitalised words under a key such as `name` count as a name."""
        rules = [rule for rule in all_rules() if with_tagger or not rule.hybrid_only]
        self._for_suspects = [rule for rule in rules if rule.suspect]
        self._as_written = [rule for rule in rules if rule.as_written]
        self._general = [rule for rule in rules if not rule.suspect and not rule.as_written]
        self._sure_by_shape = {rule.id for rule in rules if rule.in_syntax}
        self._guesses_names = not with_tagger
        self._find_cached = lru_cache(_VALUES_REMEMBERED)(self._find)

    def look(self, queries: Sequence[Query]) -> list[Detection]:
        return [Detection(self.candidates(query), unsettled_from=self.unsettled_from(query)) for query in queries]

    def candidates(self, query: Query) -> list[Candidate]:
        """All that the rules suspect, however weakly."""
        find = self._find_cached if len(query.text) <= _LONGEST_REMEMBERED else self._find
        return find(query.text, query.kind, query.keys, query.suspects)

    def unsettled_from(self, query: Query) -> int | None:
        """In a growing text, where a match starts that the next sentence or line could continue."""
        if not query.growing:
            return None
        plain = normalised(query.text)
        return plain.origin(unsettled_from(self._general, plain.text))

    def _find(self, text: str, kind: str, keys: tuple[str, ...], suspects: tuple[str, ...]) -> list[Candidate]:
        """Find the candidates in a value: all of it if its keys say what it is, and whatever the rules match in it."""
        plain = normalised(text)
        # A value can be two things at once, as a user name that is an email address is, and either may be asked for.
        whole = field_candidate(plain.text, keys, self._guesses_names, in_code=kind == "literal")
        candidates = [whole] if whole else []
        if len(text) < _SHORTEST:
            return to_source_offsets(candidates, plain)
        candidates += self._find_within(plain.text, kind, keys, suspects)
        as_written = self._as_written
        if suspects and plain.text != text:
            # A password may hold what only looks like an escape, such as `%75`, and lose its signs if that is undone.
            as_written = [*as_written, *(rule for rule in self._rules_for(suspects) if rule.type == "secret")]
        return [*to_source_offsets(candidates, plain), *apply_rules(as_written, text, "")]

    def _rules_for(self, suspects: tuple[str, ...]) -> list[Rule]:
        """Return the rules that apply only to a value that its reader suspects of being one of these."""
        suspected = {*suspects, *map(field_of, suspects)}
        return [rule for rule in self._for_suspects if rule.suspect in suspected]

    def _find_within(self, text: str, kind: str, keys: tuple[str, ...], suspects: tuple[str, ...]) -> list[Candidate]:
        """Find what the rules match inside a normalised value, and the values that follow labels there."""
        label = " ".join(label_words(keys[-1])) if keys else ""
        candidates = apply_rules(self._general, text, label)
        if field_of(*keys) == "technical" and " " not in text:
            # Under a key such as `id` or `version`, only what cannot be a coincidence counts.
            candidates = [candidate for candidate in candidates if candidate.score > SCORES["plausible"]]
        if suspects:
            candidates += apply_rules(self._rules_for(suspects), text, label)
        candidates += pair_candidates(text, self._guesses_names)
        if kind == "syntax":
            candidates = [span for span in candidates if span.rule in self._sure_by_shape or not _is_code(span, text)]
        return _drop_pieces(candidates, len(text)) if len(candidates) > 1 else candidates


def _is_code(candidate: Candidate, text: str) -> bool:
    """Whether a span of what was taken for syntax could be an identifier or an expression, and so must stay."""
    span = text[candidate.start : candidate.end]
    if _MEMBER_PRECEDES.match(text, candidate.start) or _CALL_FOLLOWS.match(text, candidate.end):
        return True
    if candidate.type == "name" and span.istitle():
        # A program prints an object so, while a variable has no capital and a type follows a colon.
        return " " not in span and not _TIGHTLY_ASSIGNED.match(text, candidate.start)
    if candidate.type == "name" and _TIGHTLY_ASSIGNED.match(text, candidate.start) and is_login(span):
        return False
    if not _EXPRESSION.fullmatch(span):
        return False
    return candidate.rule.startswith("random") or not _WORD_WITH_DIGITS.search(span)


def _drop_pieces(candidates: Sequence[Candidate], length: int) -> list[Candidate]:
    """Drop what lies within values of a higher priority, as a phone number does in an IBAN."""
    kept = []
    kept_spans = set()
    covered = bytearray(length)
    for candidate in sorted(candidates, key=lambda candidate: (-candidate.priority, candidate.start - candidate.end)):
        span = (candidate.start, candidate.end)
        is_covered = covered.find(0, *span) < 0
        if is_covered and span not in kept_spans:
            continue
        kept.append(candidate)
        kept_spans.add(span)
        if candidate.type in _ENCLOSING_TYPES and candidate.score >= SCORES["plausible"]:
            # With the space after it, so that nothing is found astride two values in a row.
            end = min(length, candidate.end + 1)
            covered[candidate.start : end] = b"\1" * (end - candidate.start)
    return kept
