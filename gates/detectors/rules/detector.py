"""The rules gate: every rule, run over one value of a text."""

from collections.abc import Sequence
from functools import lru_cache

from gates.detectors.base import Candidate, Detection, Query, QueryDetector, carried_back, detection_of
from gates.detectors.rules.addresses import ADDRESSES
from gates.detectors.rules.fields import field_candidate, stray_candidates
from gates.detectors.rules.identifiers import IDENTIFIERS
from gates.detectors.rules.pairs import pair_candidates
from gates.detectors.rules.patterns import PATTERNS
from gates.detectors.rules.people import PEOPLE
from gates.detectors.rules.rule import Rule
from gates.detectors.rules.secrets import SECRETS
from gates.detectors.rules.validation import PLAUSIBLE, SURE
from gates.text.labels import field_of, label_words
from gates.text.normalise import normalised

__all__ = ["Rules"]

_RULES = (*PATTERNS, *IDENTIFIERS, *SECRETS, *ADDRESSES, *PEOPLE)
_SHORTEST, _LONGEST_REMEMBERED = 4, 200
# A piece of one of these is no value of its own.
_WHOLES = ("account_number", "secret", "address", "email", "id_number", "credit_card")


class Rules(QueryDetector):
    """Finds tiers B and C by their shapes, and tier A only beside a telling word or under a telling key.

    `guess` is for use without a tagger: it takes any two capitalised words under a key such as `name` for a person's.
    """

    light = True

    def __init__(self, guess: bool = True, more: Sequence[Rule] = ()) -> None:
        self._rules = (*_RULES, *more)
        self._guess, self._remembered = guess, lru_cache(16_384)(self._candidates)

    def look(self, queries: Sequence[Query]) -> list[Detection]:
        return [detection_of(self.candidates(each), self.open_from(each)) for each in queries]

    def candidates(self, query: Query) -> list[Candidate]:
        """All that the rules suspect, however weakly."""
        find = self._remembered if len(query.text) <= _LONGEST_REMEMBERED else self._candidates
        return find(query.text, query.keys, query.strays)

    def open_from(self, query: Query) -> int | None:
        """In a growing text, where a match starts that the next sentence or line could continue."""
        if not query.growing:
            return None
        plain = normalised(query.text)
        return plain.origin(min(rule.open_from(plain.text) for rule in self._rules))

    def _candidates(self, text: str, keys: tuple[str, ...], strays: tuple[str, ...]) -> list[Candidate]:
        plain = normalised(text)
        whole = field_candidate(plain.text, keys, self._guess)
        # A value can be two things at once, as a user name that is an email address is, and either may be asked for.
        return carried_back([*([whole] if whole else []), *self._within(plain.text, keys, strays)], plain)

    def _within(self, text: str, keys: tuple[str, ...], strays: tuple[str, ...]) -> list[Candidate]:
        if len(text) < _SHORTEST:
            return []
        label = " ".join(label_words(keys[-1])) if keys else ""
        found = [each for rule in self._rules for each in rule.candidates(text, label)]
        if field_of(*keys) == "technical" and " " not in text:
            found = [each for each in found if _is_no_id(each, text, label)]
        found += [*pair_candidates(text, self._guess), *stray_candidates(text, strays)]
        return _without_pieces(found, len(text))


def _is_no_id(candidate: Candidate, text: str, label: str) -> bool:
    """Under a key such as `id` or `version`, only what cannot be a coincidence counts."""
    length = candidate.end - candidate.start
    if candidate.type == "credit_card":
        return candidate.score >= SURE and (length in (15, 16) or not text.isdecimal())
    if candidate.type == "ip_address":
        return "version" not in label
    return candidate.type != "date_of_birth" and candidate.score > PLAUSIBLE


def _without_pieces(candidates: Sequence[Candidate], length: int) -> list[Candidate]:
    """Drop what lies within surer values, as a phone number does in an IBAN."""
    kept, covered, spans = [], bytearray(length), set()
    for each in sorted(candidates, key=lambda each: (-each.score, each.start - each.end)):
        if covered.find(0, each.start, each.end) >= 0 or (each.start, each.end) in spans:
            kept.append(each)
            spans.add((each.start, each.end))
            if each.type in _WHOLES and each.score >= PLAUSIBLE:
                # With the space after it, so that nothing is found astride two values in a row.
                end = min(length, each.end + 1)
                covered[each.start : end] = b"\1" * (end - each.start)
    return kept
