"""A user's changes to what a gate finds: the types to look for, their own patterns and rules, and what may pass."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import regex

from gates.detectors.base import OWN_PRIORITY, Blocked, Candidate
from gates.policy.allowed import Allowance, Allowed
from gates.policy.fields import Fields
from gates.policy.file import PolicyFile
from protocols.errors import InputError
from protocols.pii import ALL_TYPES, type_named
from protocols.profiles import Profile

if TYPE_CHECKING:
    from gates.policy.reading import UserPolicy
    from gates.private import ProfileFields

__all__ = ["Overrides", "Patterns"]

Patterns: TypeAlias = Mapping[str, str | Sequence[str]]

# A pattern that takes longer has met a text that makes it backtrack, and the text is blocked.
_SECONDS = 2.0
_SECONDS_PER_CHARACTER = 1e-5


class _UserPattern(NamedTuple):
    """One of the user's regular expressions, and the type of what it finds."""

    type: str
    anywhere: regex.Pattern
    at_end: regex.Pattern
    """The same, tied to the end of the text, to find a match that more text could complete."""


class Overrides:
    """Holds a user's options and policy file, finds the user's own matches, and drops what the user lets pass."""

    def __init__(
        self,
        allow: Iterable[str] = (),
        patterns: Patterns | None = None,
        types: Iterable[str] | None = None,
        policy_file: PolicyFile | None = None,
    ) -> None:
        """Check and combine the options. `allow` and `patterns` add to the policy, and `types` replaces its types.

        `patterns` maps a type's name to regular expressions. Raises InputError for a mistake in any of them.
        """
        policy = _parse_policy(policy_file) if policy_file else None
        self.fields = Fields(policy.fields if policy else ())
        self._allowed = Allowed([*_allowances(allow), *(policy.allowances if policy else ())])
        self._rules = policy.rules if policy else ()
        self._profiles: tuple[ProfileFields, ...] = ()
        self._patterns: list[_UserPattern] = []
        for name, one_or_several in (patterns or {}).items():
            expressions = [one_or_several] if isinstance(one_or_several, str) else one_or_several
            self._patterns += [_compile_pattern(name, expression) for expression in expressions]
        pattern_types = [pattern.type for pattern in self._patterns]
        rule_types = [rule.type for rule in self._rules]
        self.own_types = (*pattern_types, *rule_types, *self.fields.types)
        """The types that the user's patterns, rules and fields find."""
        chosen_types = policy.types if policy else None
        if types is not None:
            chosen_types = _parse_types(types, self.own_types)
        self._types: set[str] | None = None
        if chosen_types is not None:
            new_types = [kind for kind in self.own_types if kind not in ALL_TYPES]
            # A gate that only classifies calls all that it finds "pii".
            self._types = {*chosen_types, *new_types, "pii"}

    def with_profile(self, private: Profile, shareable: Profile | None = None) -> "Overrides":
        """Return a copy that also finds the values of a `private` profile, and lets those of a `shareable` one pass."""
        from gates.private import PRIVATE, ProfileFields  # It loads a list of word frequencies.

        fields = ProfileFields(private, shareable or {})
        other = copy.copy(self)
        other._allowed = Allowed([*self._allowed.allowances, *_allowances(fields.shareable)])
        other._profiles = (*self._profiles, fields)
        other.own_types = (*self.own_types, PRIVATE)
        return other

    @property
    def searches(self) -> bool:
        """Whether there is anything for `search` to look for."""
        return bool(self._patterns or self._rules or self._profiles or self._allowed)

    def search(self, text: str, growing: bool, label: str = "") -> tuple[list[Candidate], int]:
        """The user's own matches and, in a growing text, the first place where more text could make a difference.

        `label` is the key that the text stands under.
        """
        seconds = _SECONDS + _SECONDS_PER_CHARACTER * len(text)
        candidates: list[Candidate] = []
        unsettled_starts = [self._allowed.unsettled_from(text) if growing else len(text)]
        for kind, anywhere, at_end in self._patterns:
            try:
                spans = [match.span() for match in anywhere.finditer(text, timeout=seconds) if match[0]]
                unfinished = at_end.search(text, partial=True, timeout=seconds) if growing else None
            except TimeoutError as error:
                raise Blocked(f"the pattern for {kind} took over {seconds:.0f} s") from error
            for start, end in spans:
                candidates.append(Candidate(kind, start, end, 1.0, "own", f"pattern:{kind}", OWN_PRIORITY))
            if unfinished:
                unsettled_starts.append(unfinished.start())
        if self._rules:
            rule_matches, unsettled_from = self._search_rules(text, growing, label, seconds)
            candidates += rule_matches
            unsettled_starts.append(unsettled_from)
        for profile in self._profiles:
            profile_matches, unsettled_from = profile.search(text, growing)
            candidates += profile_matches
            unsettled_starts.append(unsettled_from)
        return candidates, min(unsettled_starts)

    def drop_unwanted(self, text: str, candidates: list[Candidate]) -> list[Candidate]:
        """Drop the candidates that are allowed, and those of a type that was not asked for and is not the user's."""
        if self._types is not None:
            candidates = [span for span in candidates if span.type in self._types or span.member in ("own", "private")]
        for profile in self._profiles:
            candidates = profile.drop_shareable(text, candidates)
        try:
            return self._allowed.without_allowed(text, candidates) if candidates else candidates
        except TimeoutError as error:
            raise Blocked("an allowed pattern took too long") from error

    def _search_rules(self, text: str, growing: bool, label: str, seconds: float) -> tuple[list[Candidate], int]:
        """Do what `search` does, for the rules of the policy file."""
        from gates.detectors.rules.engine import apply_rules, unfinished_from

        try:
            candidates = [span._replace(member="own") for span in apply_rules(self._rules, text, label, seconds)]
            starts = [unfinished_from(rule, text, 0, seconds) for rule in self._rules if growing]
        except TimeoutError as error:
            raise Blocked(f"a rule of the policy took over {seconds:.0f} s") from error
        return candidates, min(starts, default=len(text))


def _parse_policy(policy_file: PolicyFile) -> "UserPolicy":
    from gates.policy.reading import read_user_policy  # It loads the rules, which not every gate needs.

    return read_user_policy(*policy_file)


def _allowances(values: Iterable[str]) -> list[Allowance]:
    listed = [values] if isinstance(values, str) else values
    return [Allowance(value.strip()) for value in listed if value.strip()]


def _parse_types(names: Iterable[str], own_types: Sequence[str]) -> list[str]:
    """Turn the names of types, in a list or between commas, into types. Raises InputError for an unknown one."""
    if isinstance(names, str):
        names = names.split(",")
    names = [name.strip().lower() for name in names if name.strip()]
    types = [type_named(name) or name.replace("-", "_").replace(" ", "_") for name in names]
    for kind in types:
        if kind not in (*ALL_TYPES, *own_types):
            raise InputError(f"{kind!r} is no type. Choose from {', '.join(ALL_TYPES)}.")
    if not types:
        raise InputError(f"No type is named, so nothing would be masked. Choose from {', '.join(ALL_TYPES)}.")
    return types


def _compile_pattern(name: str, pattern: str) -> _UserPattern:
    """Compile a user's pattern. Raises InputError if it is none, or if its name could not stand in a mask."""
    if not regex.fullmatch(r"[A-Za-z]\w{0,39}", name, regex.ASCII):
        raise InputError(f"{name!r} cannot name a pattern. Write a word, as in ticket=TCK-\\d+.")
    try:
        return _UserPattern(name.lower(), regex.compile(pattern, regex.M), regex.compile(rf"(?:{pattern})\Z", regex.M))
    except (regex.error, RecursionError) as error:
        raise InputError(f"The pattern for {name} is no regular expression: {error}. Mend it.") from error
