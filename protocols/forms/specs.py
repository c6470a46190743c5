"""Reads a constraint as a user writes it: `uppercase`, `word-limit:20`, or several joined by `+`."""

import difflib
import re
from typing import NamedTuple

from protocols.errors import InputError
from protocols.forms.catalog import NAMES, build_form

__all__ = ["Part", "read_spec", "write_spec"]

_MOST_PARTS = 4
_CLASS = re.compile(r"[A-Za-z_][\w.]*:[A-Z_a-z][\w.]*")
_JOINT = re.compile(r"\+(?=\s*[^\W\d])")


class Part(NamedTuple):
    """A built-in form with its argument, or a user's class, whose name is `module:Class`."""

    name: str
    argument: str = ""

    @property
    def needs_keywords(self) -> bool:
        """Whether the words to avoid are left to the question."""
        return self.name in ("avoid-word", "avoid-words") and not self.argument

    def checked(self) -> "Part":
        """Refuse a name or an argument that no form takes."""
        if not self.needs_keywords:
            build_form(*self)
        return self


def read_spec(spec: str, own_classes: bool = True) -> tuple[Part, ...]:
    """A file of questions may name no class, since loading one runs its code."""
    pieces = [piece.strip() for piece in _JOINT.split(spec)]
    if len(pieces) > _MOST_PARTS:
        raise InputError(f"A constraint joins at most {_MOST_PARTS} others. Leave some out of {spec[:80]!r}.")
    parts = []
    for piece in pieces:
        name, _, argument = piece.partition(":")
        name = re.sub(r"[\s_]+", "-", name.strip().lower())
        # A class is taken to start with a capital only where its module's name is nearly a constraint's.
        mistyped = name in NAMES or (argument[:1].islower() and difflib.get_close_matches(name, NAMES, 1, 0.85))
        own = own_classes and not mistyped and _CLASS.fullmatch(piece)
        parts.append(Part(piece) if own else Part(name, argument.strip()).checked())
    return tuple(dict.fromkeys(parts))


def write_spec(parts: tuple[Part, ...]) -> str:
    """The inverse of `read_spec`."""
    return "+".join(":".join(filter(None, part)) for part in parts)
