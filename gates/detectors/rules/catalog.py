"""Loads the rules, which are entries in the TOML files of the folder `data`. docs/policy.md describes their form."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import regex

__all__ = [
    "SCORES",
    "Cue",
    "Field",
    "Rule",
    "Veto",
    "all_fields",
    "all_rules",
    "built_in_names",
    "compiled",
    "cue_named",
    "veto_named",
]

SCORES = {"sure": 0.95, "likely": 0.75, "plausible": 0.55, "doubtful": 0.25, "none": 0.0}
"""The score of each level that a rule may give. By default, all but the last two are masked."""

_FOLDER = files(__package__) / "data"
_RULE_FILES = ("secrets", "contacts", "cards", "identifiers", "dates", "addresses", "people", "cells")
_PART = re.compile(r"<<(\w+)>>")


def _read_toml(name: str) -> dict[str, Any]:
    return tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def _shared() -> dict[str, Any]:
    """The contents of shared.toml: the parts, signs, cues and vetoes that rules name."""
    return _read_toml("shared")


@cache
def compiled(pattern: str, flags: int = 0) -> regex.Pattern:
    """Compile a verbose pattern, with each <<name>> replaced by that part from shared.toml.

    Patterns are compiled when they are first needed, since all of them together take much of a second.
    """
    return regex.compile(_expand_parts(pattern), regex.VERBOSE | flags)


def _expand_parts(pattern: str) -> str:
    return _PART.sub(lambda part: f"(?:{_expand_parts(_shared()['parts'][part[1]])}\n)", pattern)


@dataclass(frozen=True)
class Cue:
    """Words that announce a value. Case does not count."""

    words: str
    just_before: str = ""
    """What must also stand right before the value, unless that opens a labelled field."""
    reach: int = 60
    """How many characters before the value are searched."""


@dataclass(frozen=True)
class Veto:
    """A reason to drop a match. It holds if all of its patterns match, and its cue `unless` is not near."""

    value: str = ""
    before: str = ""
    after: str = ""
    label: str = ""
    unless: str = ""


@dataclass(frozen=True, eq=False)
class Rule:
    """One entry of a rules file. docs/policy.md explains each field."""

    id: str
    type: str
    shape: str
    priority: int
    sign: str = ""
    validator: str = ""
    level: str = "none"
    cue: str | Cue = ""
    cued_level: str = "none"
    vetoes: Sequence[str | Veto] = field(default_factory=list)
    suspect: str = ""
    overlaps: bool = False
    shrinks: bool = False
    runs_on: int = 0
    in_syntax: bool = False
    as_written: bool = False
    hybrid_only: bool = False
    matches: list[str] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)

    @cached_property
    def sign_pattern(self) -> re.Pattern[str]:
        """The pattern that a text must hold for the rule to be tried. It uses `re`, which is the quicker at that."""
        return re.compile(_shared()["signs"].get(self.sign, self.sign), re.VERBOSE)


@dataclass(frozen=True)
class Field:
    """One entry of fields.toml: what a value under a kind of label must be like."""

    id: str
    extent: str
    validator: str
    matches: list[list[str]]
    misses: list[list[str]]


@cache
def cue_named(name: str | Cue) -> Cue:
    """A cue from shared.toml. A policy's rules hold their cues themselves."""
    return Cue(**_shared()["cues"][name]) if isinstance(name, str) else name


@cache
def veto_named(name: str | Veto) -> Veto:
    """A veto from shared.toml. A policy's rules hold their vetoes themselves."""
    return Veto(**_shared()["vetoes"][name]) if isinstance(name, str) else name


def built_in_names(table: str) -> list[str]:
    """The names of the `cues` or the `vetoes` in shared.toml."""
    return list(_shared()[table])


@cache
def all_rules() -> tuple[Rule, ...]:
    """Every built-in rule, with the highest priority first."""
    rules = [Rule(**entry) for name in _RULE_FILES for entry in _read_toml(name)["rules"]]
    return tuple(sorted(rules, key=lambda rule: -rule.priority))


@cache
def all_fields() -> dict[str, Field]:
    """The entries of fields.toml, by the kinds of field that labels.toml names."""
    return {name: Field(**entry) for name, entry in _read_toml("fields").items()}
