"""Fields that a policy names by their path, and that are always or never masked."""

import fnmatch
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import NamedTuple

import regex

from gates.detectors.base import OWN_PRIORITY, Candidate
from gates.text.labels import policy_labels
from gates.text.values import Value
from protocols.pii import type_named

__all__ = ["FieldPath", "Fields"]

_EVERY_ITEM = re.compile(r"\[\*?\]")
_ONE_ITEM = re.compile(r"\[\d+\]")
_SEPARATORS = re.compile(r"[\s_-]+")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LONGEST_TYPE = 40
_PATHS_REMEMBERED = 4096


class FieldPath(NamedTuple):
    """The path of a field, as keys from the outside in. It may start at any depth, and covers all under it."""

    written: str
    steps: tuple[str, ...]
    is_masked: bool

    @classmethod
    def read(cls, written: str, is_masked: bool) -> "FieldPath":
        """Parse a path such as `visits.*.code`. Raises ValueError, which says what is wrong with it."""
        steps = _normalise_keys(_EVERY_ITEM.sub("", written).removeprefix("$.").split("."))
        if "" in steps or not any(step.strip("*") for step in steps):
            raise ValueError("this is no path. Write keys between dots.")
        if "," in written:
            raise ValueError("a path has a comma. Put each path in quotation marks of its own.")
        if any(step.isdecimal() for step in steps) or _ONE_ITEM.search(written):
            raise ValueError("a path cannot name one item of a list. Write * for all of them.")
        return cls(written, steps, is_masked)

    @property
    def type(self) -> str:
        """The type that its masks name, which is made from its last key that has a word in it."""
        for key in reversed(self.written.split(".")):
            if words := _words_of(key):
                name = "_".join(words)[:_LONGEST_TYPE]
                return type_named(name) or name
        return "field"

    def end_in(self, keys: Sequence[str]) -> int | None:
        """The number of these keys after which the path's deepest match ends, or None if it matches nowhere."""
        return next((end for end in range(len(keys), 0, -1) if _ends_with(keys[:end], self.steps)), None)


def _ends_with(keys: Sequence[str], steps: Sequence[str]) -> bool:
    """Whether the last of these keys match a path's steps.

    The items of a list have no key, so a lone * may stand for none. A key of digits may be a place in a list.
    """
    if not steps:
        return True
    if steps[-1] == "*" and _ends_with(keys, steps[:-1]):
        return True
    if not keys:
        return False
    if fnmatch.fnmatchcase(keys[-1], steps[-1]) and _ends_with(keys[:-1], steps[:-1]):
        return True
    return keys[-1].isdecimal() and _ends_with(keys[:-1], steps)


def _normalise_keys(keys: Sequence[str]) -> tuple[str, ...]:
    """Take the separators and the capitals out of keys, so that `userId`, `user_id` and `User ID` are one."""
    return tuple(_SEPARATORS.sub("", key).lower() for key in keys)


def _words_of(key: str) -> list[str]:
    """A key's words in ASCII and in lower case, from the first that starts with a letter, as a mask's type must."""
    plain = unicodedata.normalize("NFKD", key).encode("ascii", errors="ignore").decode()
    return list(itertools.dropwhile(str.isdecimal, (word.lower() for word in _WORD.findall(plain))))


class Fields:
    """The fields of a policy. Where paths disagree, the deepest decides, then the longest, then the one that masks."""

    def __init__(self, paths: Sequence[FieldPath] = ()) -> None:
        self._paths = paths
        self._deciding_path = lru_cache(_PATHS_REMEMBERED)(self._find_deciding_path)
        self._label_patterns = [
            (path, _label_pattern(path)) for path in paths if path.is_masked and len(path.steps) == 1
        ]
        self.types = tuple(path.type for path in paths if path.is_masked)

    def __bool__(self) -> bool:
        return bool(self._paths)

    def known_to_readers(self) -> AbstractContextManager[None]:
        """A context in which the readers take any field that a path names for a label of data."""
        return policy_labels(self._is_named if self._paths else None)

    def is_exempt(self, value: Value) -> bool:
        """Whether a value is never masked."""
        path = self._deciding_path(_keys_of(value)) if self._paths else None
        return path is not None and not path.is_masked

    def candidates(self, value: Value) -> Iterator[Candidate]:
        """Yield all of a value that is always masked, or else what follows such a field's name in a line of a log."""
        path = self._deciding_path(_keys_of(value))
        # What reads as code is data too if it stands inside such a field's string.
        if value.kind == "syntax":
            is_data = bool(value.parent)
        else:
            is_data = value.kind not in ("key", "prefix")
        if path and path.is_masked and is_data:
            start = len(value.text) - len(value.text.lstrip())
            if start < len(value.text):
                yield _candidate(path, start, len(value.text.rstrip()))
        elif value.kind in ("prose", "field", "row") and not value.in_code:
            for labelled_path, pattern in self._label_patterns:
                yield from (_candidate(labelled_path, *match.span()) for match in pattern.finditer(value.text))

    def _is_named(self, keys: tuple[str, ...]) -> bool:
        """Whether a path of the policy could name the field under these keys."""
        # The readers keep only the last few keys, so the last one alone may have to tell.
        last = _normalise_keys(keys[-1:])[0]
        is_last_step = any(path.steps[-1] != "*" and fnmatch.fnmatchcase(last, path.steps[-1]) for path in self._paths)
        return is_last_step or self._deciding_path(keys) is not None

    def _find_deciding_path(self, keys: tuple[str, ...]) -> FieldPath | None:
        """The path that decides on the value under these keys, if any covers it."""
        # A key with dots, as OpenTelemetry's `user.id` has, is a path itself.
        steps = _normalise_keys([step for key in keys for step in key.split(".")])
        ranked = []
        for path in self._paths:
            if depth := path.end_in(steps):
                ranked.append((depth, len(path.steps), path.is_masked, path))
        return max(ranked)[-1] if ranked else None


def _candidate(path: FieldPath, start: int, end: int) -> Candidate:
    return Candidate(path.type, start, end, 1.0, "field", f"field:{path.written}", OWN_PRIORITY + 1)


def _keys_of(value: Value) -> tuple[str, ...]:
    """All the keys above a value, also those of the strings that it is written in."""
    keys: tuple[str, ...] = ()
    for outer in reversed(list(value.lineage())):
        keys += outer.path
        # A header or a pair's name labels a value without being a key on the way to it.
        keys += tuple(key for key in outer.keys if key not in keys)
    return keys


def _label_pattern(path: FieldPath) -> regex.Pattern:
    """The pattern of the value that follows a path's one key, as in `user_id=ada42` and `User ID: "ada 42"`."""
    label = "[ _-]?".join(r"\w{0,40}" if letter == "*" else regex.escape(letter) for letter in path.steps[0])
    pattern = rf"""
        (?<![\w-]) {label} \\*["']? [ \t]*[:=][ \t]*
        (?: \\*" \K [^"\n]*[^"\n\\] | ' \K [^'\n]+     # a string, whose quotation marks may be escaped
          | \[ (?![A-Z_]+_\w+\]) \K [^\]\n]+            # a list
          | \K [^\s"',;&)\]}}]* [^\s"',;&)\]}}.\\]      # a word
        )
    """
    return regex.compile(pattern, regex.VERBOSE | regex.IGNORECASE)
