"""Says what kind of value a JSON key, a table's header or a label in prose announces."""

import tomllib
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files

import regex

from gates.text.mask_format import MASK
from gates.text.normalise import skeleton
from protocols.pii import TIERS

__all__ = ["field_of", "is_about", "label_words", "type_of"]

_LISTS = tomllib.loads((files(__package__) / "labels.toml").read_text(encoding="utf-8"))
_ANYWHERE, _LAST = (
    {skeleton(label): field for field, labels in _LISTS[table].items() for label in labels.split()}
    for table in ("anywhere", "last")
)
_FILLERS, _PARTS, _ABOUT = (frozenset(_LISTS["words"][name].split()) for name in ("fillers", "parts", "about"))
_TYPES = {"username": "name", "postcode": "address", "password": "secret", "pin": "secret", "token": "secret"}
_WORD = regex.compile(r"\p{Lu}{2,}s\b|\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}\p{Lm}\p{M}]+")
_ASIDE = regex.compile(r"\([^()]*\)|\[[^][]*\]")
_LONGEST_LABEL, _MOST_WORDS = 300, 4


def type_of(field: str) -> str | None:
    """The type of personal data in a kind of field, if it surely holds any."""
    return field if field in TIERS else _TYPES.get(field)


def is_about(word: str) -> bool:
    """Whether a word heads facts about data, as `count` and `strength` do."""
    return word.lower() in _ABOUT


def label_words(label: str) -> list[str]:
    """A label's words in lower case, however they were joined."""
    return [word.lower() for word in _WORD.findall(MASK.sub(" ", label[:_LONGEST_LABEL]))]


@lru_cache(4096)
def field_of(*keys: str) -> str:
    """The kind of field under these keys, outermost first, as labels.toml names it. Empty if they tell nothing."""
    if not keys:
        return ""
    field, above = _field(keys[-1]), field_of(*keys[:-1])
    if skeleton(keys[-1]).rstrip("0123456789") in _PARTS and (type_of(above) or above == "any_name"):
        return "name" if above == "any_name" and not field and "value" not in keys[-1].lower() else above
    return "name" if (above, field) == ("person", "any_name") else field


def _field(label: str) -> str:
    words, bare = ([*map(skeleton, label_words(each))] for each in (label, _ASIDE.sub("", label[:_LONGEST_LABEL])))
    while bare and not _ending(bare) and bare[-1] in _FILLERS:
        bare.pop()
    field, length = _ending(bare) or ("", 0)
    if field == "any_name" and len(bare) > length:
        # `customer_name` is a person's, and `file_name` is not.
        owner = bare[-length - 1] if bare[-length - 1] != "s" else "".join(bare[-length - 2 : -length - 1])
        field = "name" if _LAST.get(owner) == "person" or owner == "your" else ""
    if not field and bare:
        # The environment runs words together, as in PGPASSWORD, and its STRIPE_KEY is never an index.
        setting = label.isupper() and bare[-1] == "key" and len(bare) > 1
        field = "password" if bare[-1].endswith(("password", "passwd")) else "token" if setting else ""
    if type_of(field) or (bare and bare[-1] in _ABOUT):
        return field
    inner = (_ending(words[:end]) for end in range(len(words), 0, -1))
    return next((each[0] for each in inner if each and each[0] in _LISTS["anywhere"]), field)


def _ending(words: Sequence[str]) -> tuple[str, int] | None:
    """The longest known label that these words end with, and how many of them it takes."""
    for length in range(min(_MOST_WORDS, len(words)), 0, -1):
        joined = "".join(words[-length:])
        # A count of tokens and a list of keys are no secrets.
        for label in (joined, *(joined.removesuffix(end) for end in ("s", "es") if joined not in ("tokens", "keys"))):
            if field := _ANYWHERE.get(label) or _LAST.get(label):
                return field, length
    return None
