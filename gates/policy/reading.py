"""Parses and checks a policy file, and names the line of any mistake in it."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import regex
from pydantic import ValidationError

from gates.detectors.rules.catalog import SCORES, Cue, Rule, Veto, built_in_names, compiled, cue_named, veto_named
from gates.detectors.rules.engine import apply_rules
from gates.detectors.rules.validators import VALIDATORS
from gates.policy.allowed import Allowance
from gates.policy.fields import FieldPath
from gates.policy.lines import line_of
from gates.policy.schema import AllowEntry, PolicyDocument, RuleEntry
from protocols.errors import InputError
from protocols.pii import ALL_TYPES, type_named

__all__ = ["UserPolicy", "read_user_policy"]

_Path = tuple[str | int, ...]

_PLACE_OF_ERROR = re.compile(r"(?P<cause>.*) \(at (?:line (?P<line>\d+), column \d+|end of document)\)")
_TYPE = re.compile(r"[A-Za-z]\w{0,39}", re.ASCII)
_CHARACTER_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]")
# A real comment has a space on either side of its #.
_HASH_IN_A_WORD = re.compile(r"\S#|#\S")
_MARKED = re.compile("⟦(.*?)⟧", re.DOTALL)
_SECONDS_FOR_AN_EXAMPLE = 2.0
_EXPECTED_BY_ERROR = {
    "model_type": "text in quotation marks, or a table",
    "list_type": "a list in square brackets",
    "string_type": "a string in quotation marks",
}


@dataclass(frozen=True)
class UserPolicy:
    """What a policy file says."""

    types: Sequence[str] | None = None
    allowances: Sequence[Allowance] = ()
    fields: Sequence[FieldPath] = ()
    rules: Sequence[Rule] = ()


class _Mistake(Exception):
    """A mistake in a policy, with the path of keys and indices at which it stands."""

    def __init__(self, path: _Path, cause: str) -> None:
        self.path = path
        self.cause = cause


def read_user_policy(text: str, name: str) -> UserPolicy:
    """Parse a policy file's text. Raises InputError, with the file's `name` and the line, for any mistake."""
    try:
        return _build_policy(_validate(tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        place = _PLACE_OF_ERROR.fullmatch(str(error))
        last_line = len(text.rstrip().split("\n"))
        line = place["line"] if place and place["line"] else last_line
        cause = place["cause"] if place else str(error)
        hint = " Put a pattern in single quotation marks." if cause.startswith("Unescaped") else ""
        raise InputError(f"{name}, line {line}: it is not valid TOML: {cause}.{hint}") from None
    except _Mistake as mistake:
        raise InputError(f"{name}, line {line_of(text, mistake.path)}: {mistake.cause}") from None


def _validate(content: dict[str, object]) -> PolicyDocument:
    """Check a parsed file against the schema, and put its first mistake in a user's words."""
    try:
        return PolicyDocument.model_validate(content)
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and is the better clue.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    path = problem["loc"]
    key = next(step for step in reversed(path) if isinstance(step, str))
    if problem["type"] == "extra_forbidden":
        raise _Mistake(path, _explain_unknown_key(key, path))
    if path == ("rules",):
        raise _Mistake(path, "each rule needs a line [[rules]], with two brackets.")
    if problem["type"] == "missing":
        raise _Mistake(path, f"this entry has no {key}.")
    if problem["type"] in _EXPECTED_BY_ERROR:
        raise _Mistake(path, f"{key} must be {_EXPECTED_BY_ERROR[problem['type']]}.")
    cause = problem["msg"].replace("Input should", "it must").partition(" or instance")[0]
    raise _Mistake(path, f"{key} is wrong: {cause}.")


def _explain_unknown_key(key: str, path: _Path) -> str:
    """Say where a key that does not belong at this path should go, or which key was probably meant."""
    if len(path) > 1 and key in PolicyDocument.model_fields:
        return f"{key} has landed in the table above it. Move it to the top of the file."
    if key in ("always", "never"):
        return f"{key} belongs under a line [fields]."
    if path[0] == "rules" and key in ("pattern", "regex"):
        return f"{key!r} is no key here. Did you mean shape?"
    keys = {*PolicyDocument.model_fields, *RuleEntry.model_fields, *AllowEntry.model_fields, "always", "never"}
    return f"{key!r} is no key here.{_suggestion(key, keys - {key})}"


def _build_policy(document: PolicyDocument) -> UserPolicy:
    """Make the policy from a document that fits the schema, checking what the schema cannot."""
    rules = [_build_rule(document, index) for index in range(len(document.rules))]
    fields = list(_build_fields(document))
    known_types = [*ALL_TYPES, *(rule.type for rule in rules), *(path.type for path in fields if path.is_masked)]
    allowances = [_build_allowance(entry, ("allow", index), known_types) for index, entry in enumerate(document.allow)]
    types = None
    if document.types is not None:
        types = [_check_type(name, ("types", index), known_types) for index, name in enumerate(document.types)]
        has_own_types = len(known_types) > len(ALL_TYPES)
        if not (types or has_own_types):
            raise _Mistake(("types",), "no type is named, so nothing would be masked.")
    return UserPolicy(types, allowances, fields, sorted(rules, key=lambda rule: -rule.priority))


def _build_fields(document: PolicyDocument) -> Iterator[FieldPath]:
    """Yield the paths under `always` and `never`. None may be under both."""
    masked_steps = set()
    for key, paths in (("always", document.fields.always), ("never", document.fields.never)):
        for index, written in enumerate(paths):
            try:
                path = FieldPath.read(written, is_masked=key == "always")
            except ValueError as error:
                raise _Mistake(("fields", key, index), str(error)) from None
            if path.is_masked:
                masked_steps.add(path.steps)
            elif path.steps in masked_steps:
                raise _Mistake(("fields", key, index), f"{written} is under both always and never.")
            yield path


def _build_allowance(entry: AllowEntry, path: _Path, known_types: Collection[str]) -> Allowance:
    """Make the allowance of one entry, which must have either a value or a pattern."""
    kind = _check_type(entry.type, (*path, "type"), known_types) if entry.type is not None else None
    if entry.pattern and not entry.value:
        with _reporting_bad_pattern((*path, "pattern")):
            regex.compile(entry.pattern)
        return Allowance(entry.pattern, kind, is_pattern=True)
    if entry.value and entry.value.strip() and not entry.pattern:
        return Allowance(entry.value.strip(), kind, entry.exact)
    raise _Mistake(path, "an allowed entry needs either a value or a pattern.")


def _check_type(name: str, path: _Path, known_types: Collection[str]) -> str:
    """The type that a name means, which must be a known one."""
    kind = type_named(name.strip().lower()) or re.sub("[ -]", "_", name.strip().lower())
    return _require_known(known_types, kind, path, "type")


def _build_rule(document: PolicyDocument, index: int) -> Rule:
    """Make one of the document's rules, compile its patterns, and try it on its own examples."""
    entry = document.rules[index]
    path = ("rules", index)
    if not _TYPE.fullmatch(entry.type):
        raise _Mistake((*path, "type"), f"{entry.type!r} cannot name a type. Write a word, such as ticket.")
    if entry.id in (earlier.id for earlier in document.rules[:index]):
        raise _Mistake((*path, "id"), f"another rule has the id {entry.id!r}.")
    if entry.validator:
        _require_known(VALIDATORS, entry.validator, (*path, "validator"), "validator")
    if entry.level == "none" and not entry.cue:
        raise _Mistake((*path, "level"), "a rule with the level none needs a cue, or it would find nothing.")
    with _reporting_bad_pattern((*path, "shape")):
        if _HASH_IN_A_WORD.search(_CHARACTER_CLASS.sub("x", entry.shape)):
            raise _Mistake((*path, "shape"), "a # starts a comment in a shape. Write \\# to match one.")
        if compiled(entry.shape).fullmatch(""):
            raise _Mistake((*path, "shape"), "the shape matches an empty text.")
    default_level = "none" if entry.cue else "sure"
    rule = Rule(
        **entry.model_dump(exclude={"type", "level", "cue", "vetoes"}),
        type=entry.type.lower(),
        level=entry.level or default_level,
        cue=_build_cue(document, entry.cue, (*path, "cue")) if entry.cue else "",
        vetoes=[_build_veto(document, name, (*path, "vetoes", place)) for place, name in enumerate(entry.vetoes)],
    )
    with _reporting_bad_pattern((*path, "sign")):
        rule.sign_pattern.search("")  # It is compiled on first use.
    _check_examples(rule, path)
    return rule


def _build_cue(document: PolicyDocument, name: str, path: _Path) -> Cue:
    """The cue of this name: the document's own, or else a built-in one."""
    _require_known([*document.cues, *built_in_names("cues")], name, path, "cue")
    if name not in document.cues:
        return cue_named(name)
    cue = Cue(**document.cues[name].model_dump())
    for key in ("words", "just_before"):
        with _reporting_bad_pattern(("cues", name, key)):
            compiled(getattr(cue, key))
    return cue


def _build_veto(document: PolicyDocument, name: str, path: _Path) -> Veto:
    """The veto of this name: the document's own, or else a built-in one."""
    _require_known([*document.vetoes, *built_in_names("vetoes")], name, path, "veto")
    if name not in document.vetoes:
        return veto_named(name)
    patterns = document.vetoes[name].model_dump()
    if not any(patterns.values()):
        raise _Mistake(("vetoes", name), "this veto has no pattern, so it would drop every match.")
    for key, pattern in patterns.items():
        with _reporting_bad_pattern(("vetoes", name, key)):
            compiled(pattern)
    return Veto(**patterns)


def _check_examples(rule: Rule, path: _Path) -> None:
    """Check that a rule finds each of its `matches`, with any part between ⟦ and ⟧, and none of its `misses`."""
    hint = " A space in a shape does not count: write [ ] to match one." if " " in rule.shape else ""
    for index, example in enumerate(rule.matches):
        text = _MARKED.sub(r"\1", example)
        values = _find_in_example(text, rule, (*path, "matches", index))
        if not values or not set(_MARKED.findall(example)) <= set(values):
            raise _Mistake((*path, "matches", index), f"the rule {rule.id} does not find this example.{hint}")
    for index, example in enumerate(rule.misses):
        if _find_in_example(example, rule, (*path, "misses", index)):
            raise _Mistake((*path, "misses", index), f"the rule {rule.id} finds this example, and should not.")


def _find_in_example(text: str, rule: Rule, path: _Path) -> list[str]:
    """The values that a rule alone would mask in a text."""
    try:
        candidates = apply_rules([rule], text, "", _SECONDS_FOR_AN_EXAMPLE)
    except TimeoutError:
        raise _Mistake(path, f"the rule {rule.id} takes too long on this example.") from None
    return [text[span.start : span.end] for span in candidates if span.score >= SCORES["plausible"]]


@contextmanager
def _reporting_bad_pattern(path: _Path) -> Iterator[None]:
    """Turn a failure to compile a pattern into a mistake at this path."""
    try:
        yield
    except (regex.error, re.error, RecursionError) as error:
        raise _Mistake(path, f"{path[-1]} is no regular expression: {error}.") from None
    except KeyError as error:
        raise _Mistake(path, f"there is no part <<{error.args[0]}>>.") from None


def _require_known(known: Collection[str], name: str, path: _Path, noun: str) -> str:
    """Return a name if it is among the known ones. Otherwise raise a mistake that calls it no such `noun`."""
    if name not in known:
        hint = _suggestion(name, known) or f" Choose from {', '.join(known)}."
        raise _Mistake(path, f"{name!r} is no {noun}.{hint}")
    return name


def _suggestion(name: str, known: Collection[str]) -> str:
    """A sentence that offers the known name that is most like this one, or nothing if none is close."""
    close = difflib.get_close_matches(name, sorted(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
