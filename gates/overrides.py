"""A user's changes to what a gate finds: the types to look for, their own patterns and values, and what may pass."""

import copy
import itertools
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import regex

from gates.detectors.base import OWN_PRIORITY, Blocked, Candidate
from protocols.errors import InputError
from protocols.pii import ALL_TYPES, type_named
from protocols.profiles import Profile

if TYPE_CHECKING:
    from gates.private import ProfileFields

__all__ = ["Overrides", "Patterns"]

Patterns: TypeAlias = Mapping[str, str | Sequence[str]]

# A pattern that takes longer has met a text that makes it backtrack, and the text is blocked.
_SECONDS, _SECONDS_PER_CHARACTER = 2.0, 1e-5


class Overrides:
    """An allowed value is matched whole. Case counts only for a name of one word.

    `patterns` maps a type's name to regular expressions.
    """

    def __init__(
        self, allow: Iterable[str] = (), patterns: Patterns | None = None, types: Iterable[str] | None = None
    ) -> None:
        self._values: list[str] = []
        self._allow(allow)
        self._profiles: tuple[ProfileFields, ...] = ()
        self._patterns = [
            (name.lower(), *_compiled(name, pattern))
            for name, given in (patterns or {}).items()
            for pattern in ([given] if isinstance(given, str) else given)
        ]
        self.own_types = tuple(name for name, _, _ in self._patterns)
        self._types = None if types is None else {*self.own_types, *_types(types, self.own_types)}

    def _allow(self, more: Iterable[str]) -> None:
        values = self._values + [each.strip() for each in ([more] if isinstance(more, str) else more) if each.strip()]
        self._allowed = regex.compile(r"(?<!\w)\L<values>(?!\w)", regex.I, values=values) if values else None
        self._beginnings = {each[:end].lower() for each in values for end in range(1, len(each) + 1)}
        self._values, self._longest = values, max(map(len, values), default=0)

    def following(self, private: Profile, shareable: Profile | None = None) -> "Overrides":
        """The same, with a profile's fields to find and to let pass."""
        from gates.private import PRIVATE, ProfileFields  # It loads a list of word frequencies.

        other, fields = copy.copy(self), ProfileFields(private, shareable or {})
        other._allow(fields.shareable)
        other._profiles, other.own_types = (*self._profiles, fields), (*self.own_types, PRIVATE)
        return other

    @property
    def searches(self) -> bool:
        """Whether there is anything for `search` to look for."""
        return bool(self._patterns or self._profiles or self._values)

    def search(self, text: str, growing: bool) -> tuple[list[Candidate], int]:
        """The user's own matches and, in a growing text, the first place where more text could make a difference."""
        found, starts = list[Candidate](), [len(text)]
        seconds = _SECONDS + _SECONDS_PER_CHARACTER * len(text)
        for name, pattern, tail in self._patterns:
            try:
                found += [
                    Candidate(name, each.start(), each.end(), 1.0, "pattern", f"pattern:{name}", OWN_PRIORITY)
                    for each in pattern.finditer(text, timeout=seconds)
                    if each[0]
                ]
                unfinished = tail.search(text, partial=True, timeout=seconds) if growing else None
            except TimeoutError as error:
                raise Blocked(f"the pattern for {name} took over {seconds:.0f} s") from error
            starts += [unfinished.start()] if unfinished else []
        for more, unsettled_from in (fields.search(text, growing) for fields in self._profiles):
            found, starts = found + more, [*starts, unsettled_from]
        ending = range(max(0, len(text) - self._longest), len(text)) if growing else ()
        return found, min([*starts, *(start for start in ending if text[start:].lower() in self._beginnings)])

    def wanted(self, text: str, found: list[Candidate]) -> list[Candidate]:
        """A candidate is dropped if its type was not asked for, or if it lies wholly inside an allowed value."""
        if self._types is not None:
            found = [each for each in found if each.type in (*self._types, "pii") or each.member == "private"]
        for fields in self._profiles:
            found = fields.wanted(text, found)
        if not (self._allowed and found):
            return found
        allowed = list(self._allowed.finditer(text, overlapped=True))
        # In another case, one word is another name: the airport MIA is not the customer Mia.
        allowed_names = [match for match in allowed if match[0] in self._values or not match[0].isalpha()]
        names = _outside([candidate for candidate in found if candidate.type == "name"], allowed_names)
        return names + _outside([candidate for candidate in found if candidate.type != "name"], allowed)


def _outside(candidates: list[Candidate], allowed: Sequence[regex.Match]) -> list[Candidate]:
    """The candidates that lie wholly inside none of these matches, which are in order."""
    starts = [match.start() for match in allowed]
    reach = [-1, *itertools.accumulate((match.end() for match in allowed), max)]
    return [candidate for candidate in candidates if reach[bisect_right(starts, candidate.start)] < candidate.end]


def _types(given: Iterable[str], own: Sequence[str]) -> list[str]:
    names = [name.strip().lower() for name in (given.split(",") if isinstance(given, str) else given) if name.strip()]
    types = [type_named(name) or name.replace("-", "_").replace(" ", "_") for name in names]
    if unknown := [kind for kind in types if kind not in (*ALL_TYPES, *own)]:
        raise InputError(f"{unknown[0]!r} is no type. Choose from {', '.join(ALL_TYPES)}.")
    if not types:
        raise InputError(f"No type is named, so nothing would be masked. Choose from {', '.join(ALL_TYPES)}.")
    return types


def _compiled(name: str, pattern: str) -> tuple[regex.Pattern, regex.Pattern]:
    if not regex.fullmatch(r"[A-Za-z]\w{0,39}", name, regex.ASCII):
        raise InputError(f"{name!r} cannot name a pattern. Write a word, as in ticket=TCK-\\d+.")
    try:
        return regex.compile(pattern, regex.M), regex.compile(rf"(?:{pattern})\Z", regex.M)
    except (regex.error, RecursionError) as error:
        raise InputError(f"The pattern for {name} is no regular expression: {error}. Mend it.") from error
