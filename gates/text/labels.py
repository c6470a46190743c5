"""Says what kind of value a JSON key, a table's header or a label in prose announces."""

import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from importlib.resources import files

import regex

from gates.text.mask_format import MASK
from gates.text.normalise import skeleton
from protocols.pii import TIERS

__all__ = [
    "field_of", "is_about", "is_known_label", "is_named_by_policy", "is_of_a_person", "is_personal", "is_sentence",
    "label_words", "policy_labels", "type_of",
]  # fmt: skip

_NAMED_BY_POLICY: ContextVar[Callable[[tuple[str, ...]], bool] | None] = ContextVar("named_by_policy", default=None)
_LISTS = tomllib.loads((files(__package__) / "labels.toml").read_text(encoding="utf-8"))


def _fields_by_label(table: str) -> dict[str, str]:
    """Invert a table of labels.toml, so that it maps the skeleton of each label to its kind of field."""
    fields = {}
    for field, labels in _LISTS[table].items():
        for label in labels.split():
            fields[skeleton(label)] = field
    return fields


def _word_list(name: str) -> frozenset[str]:
    return frozenset(_LISTS["words"][name].split())


# labels.toml says what each of these lists means.
_ANYWHERE = _fields_by_label("anywhere")
_LAST = _fields_by_label("last")
_FILLERS = _word_list("fillers")
_PARTS = _word_list("parts")
_ABOUT = _word_list("about")
_REFERENCES = _word_list("references")
_GRAMMAR = _word_list("grammar")
# Each other kind of field that is personal has the name of its type.
_TYPE_OF_FIELD = {
    "username": "name",
    "postcode": "address",
    "password": "secret",
    "login_pair": "secret",
    "pin": "secret",
    "token": "secret",
    "last_digits": "credit_card",
}
# An object under one of these usually lists a thing's properties, such as a firm's industry.
_HAVE_PROPERTIES = ("company", "job_title", "username", "sex", "any_name", "person")
# A table with one of these may list machines.
_OF_MACHINES = ("ip_address", "mac_address", "secret")
# A key that names one row of a column: a number, an email address or a name.
_ROW_INDEX = re.compile(r".*[\d@ ].*|[A-Z][a-z]+")
_WORD = regex.compile(
    r"""
      \p{Lu}{2,}s\b                          # a plural acronym, such as SSNs
    | \p{Lu}+(?!\p{Ll})                      # an acronym
    | \p{Lu}?[\p{Ll}\p{Lo}\p{Lm}\p{M}]+      # a word
    """,
    regex.VERBOSE,
)
_ASIDE = re.compile(r"\([^()]*\)|\[[^][]*\]")
# Only this much of a label is read, which bounds the time.
_LONGEST_LABEL = 300
# A label of labels.toml is looked for in runs of up to this many words.
_MAX_LABEL_WORDS = 4


def type_of(field: str) -> str | None:
    """The type of personal data in a kind of field, if it surely holds any."""
    return field if field in TIERS else _TYPE_OF_FIELD.get(field)


def is_personal(*keys: str) -> bool:
    """Whether a value under these keys is personal data."""
    return type_of(field_of(*keys)) is not None or is_named_by_policy(*keys)


def is_named_by_policy(*keys: str) -> bool:
    """Whether the policy of the gate that is reading names a field under these keys."""
    is_named = _NAMED_BY_POLICY.get()
    return bool(is_named and keys and is_named(keys))


@contextmanager
def policy_labels(is_named: Callable[[tuple[str, ...]], bool] | None) -> Iterator[None]:
    """Within this context, keys for which `is_named` is true count as personal too.

    The readers need this, since they know a table or an element by its personal labels.
    """
    token = _NAMED_BY_POLICY.set(is_named)
    try:
        yield
    finally:
        _NAMED_BY_POLICY.reset(token)


def is_of_a_person(label: str) -> bool:
    """Whether a record with this label is about a person, so that its `name` is a person's too."""
    return type_of(field_of(label)) not in (None, *_OF_MACHINES)


def is_known_label(text: str) -> bool:
    """Whether all of a text is one of the labels that labels.toml lists."""
    return skeleton(text) in _ANYWHERE or skeleton(text) in _LAST


def is_about(word: str) -> bool:
    """Whether a word heads facts about data, as `count` and `strength` do."""
    return word.lower() in _ABOUT


def is_sentence(text: str) -> bool:
    """Whether a text has the small words of a sentence, so that it describes a value and is not one."""
    words = text.split()
    if len(words) < 2 or is_known_label(text):
        return False
    if len(words) > 2 and words[0].istitle() and words[1].islower() and text.endswith("."):
        return True
    return words[0].lower() in _GRAMMAR - {"a", "an", "will"} or not _GRAMMAR.isdisjoint(words)


def label_words(label: str) -> list[str]:
    """A label's words in lower case, however they were joined."""
    return [word.lower() for word in _WORD.findall(MASK.sub(" ", label[:_LONGEST_LABEL]))]


@lru_cache(8192)
def field_of(*keys: str) -> str:
    """Return the kind of field under these keys, outermost first, as labels.toml names it, or "" if they tell nothing.

    The innermost key decides. If that is not personal, it may inherit the kind of the keys above it.
    """
    if not keys:
        return ""
    field = _field_of_label(keys[-1])
    outer_field = field_of(*keys[:-1])
    if outer_field == "person" and field == "any_name":
        return "name"
    if type_of(field):
        return field
    if not type_of(outer_field) and outer_field not in ("any_name", "person"):
        return field
    return _inherited_field(keys, field, outer_field)


def _inherited_field(keys: Sequence[str], field: str, outer_field: str) -> str:
    """Choose between the `field` of the last key, which is not personal, and the `outer_field` of those above it."""
    key = keys[-1]
    # A part of a value, such as the `city` of an `address`, is of the same kind.
    if skeleton(key).rstrip("0123456789") in _PARTS and outer_field != "person":
        is_part_of_a_name = outer_field == "any_name" and not field and "value" not in key.lower()
        return "name" if is_part_of_a_name else outer_field
    if field not in ("", "person"):
        return field
    is_two_below = len(keys) > 2 and not _field_of_label(keys[-2]) and skeleton(keys[-2]) not in _PARTS
    if is_two_below or not _is_row_key(key, outer_field):
        return field
    return outer_field


def _is_row_key(key: str, outer_field: str) -> bool:
    """Whether a key only says which row a value is in, as in {"ssn": {"0": ...}}, so that the key above counts."""
    if outer_field in _HAVE_PROPERTIES:
        return bool(_ROW_INDEX.fullmatch(key))
    return _ABOUT.isdisjoint(label_words(key))


@lru_cache(8192)
def _field_of_label(label: str) -> str:
    """Return the kind of field that one label names: by its last words, or else by telling words within it."""
    label = re.sub(r"(?i)(?<=last)[ _-]?4", " four", label)
    words = [skeleton(word) for word in label_words(_ASIDE.sub("", label[:_LONGEST_LABEL]))]
    while words and not _known_ending(words) and words[-1] in _FILLERS:
        words.pop()
    field = _field_at_end(words, label)
    # Such a key says where a secret is kept, as `existingSecret` does.
    if type_of(field) == "secret" and " " not in label and not _REFERENCES.isdisjoint(words[:-1]):
        return "technical"
    if type_of(field) or (words and words[-1] in _ABOUT):
        return field
    return _field_within(label) or field


def _field_at_end(words: Sequence[str], label: str) -> str:
    """Return the kind of field that the last of a label's words name."""
    field, length = _known_ending(words) or ("", 0)
    before = [word for word in words[: len(words) - length] if word != "s"]
    if field == "any_name" and before:
        # `customer_name` is a person's, and `file_name` is not.
        is_of_person = _LAST.get(before[-1]) == "person" or before[-1] == "your"
        return "name" if is_of_person else ""
    if field or not words:
        return field
    # The environment runs words together, as in PGPASSWORD, and its STRIPE_KEY is never an index.
    if words[-1].endswith(("password", "passwd")):
        return "password"
    if label.isupper() and words[-1] == "key" and len(words) > 1:
        return "token"
    return ""


def _field_within(label: str) -> str:
    """Return the kind of field of the last words in a label that count wherever they stand, as `ssn` does."""
    words = [skeleton(word) for word in label_words(label)]
    for end in range(len(words), 0, -1):
        ending = _known_ending(words[:end])
        if ending and ending[0] in _LISTS["anywhere"]:
            return ending[0]
    return ""


def _known_ending(words: Sequence[str]) -> tuple[str, int] | None:
    """The field of the longest known label that these words end with, and how many of them it takes."""
    for length in range(min(_MAX_LABEL_WORDS, len(words)), 0, -1):
        joined = "".join(words[-length:])
        spellings = [joined]
        # A count of tokens and a list of keys are no secrets, and a notebook's cells are no phones.
        if joined not in ("tokens", "keys", "passes", "cells"):
            spellings += [joined.removesuffix("s"), joined.removesuffix("es")]
        for spelling in spellings:
            if field := _ANYWHERE.get(spelling) or _LAST.get(spelling):
                return field, length
    return None
