"""A profile: what is known of one person, under field names of any kind."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from protocols.errors import InputError
from protocols.words import words_of

__all__ = ["Profile", "facts_in", "facts_of", "is_date", "name_words"]

Profile: TypeAlias = Mapping[str, Any]
"""A value is text, a number, a date, true or false, or a list or a table of those."""

_EMPTY_VALUES = {"", "none", "null", "n/a", "na", "unknown", "-"}
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_DATE = re.compile(
    r"""
      \d{4} [-/.] \d\d? [-/.] \d\d?                               # 1985-03-04
    | \d\d? [-/.] \d\d? [-/.] \d{4}                               # 4/3/1985
    | (?: \d\d?\w{0,2}[ ] )?                                      # a day such as 4th, before
      (?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec) \w* \.?   # the month's name
      (?: [ ]\d\d?\w{0,2} )?                                      # or after it,
      ,? [ ]\d{4}                                                 # and the year
    """,
    re.IGNORECASE | re.VERBOSE,
)


def facts_of(profile: Profile) -> list[tuple[str, str | bool]]:
    """List the single values of all a profile's fields, each with its name.

    Raises InputError for what is no profile.
    """
    if not isinstance(profile, Mapping):
        raise InputError('A profile\'s fields must be a table of names and values, as in {"diet": "vegan"}.')
    return [fact for field, value in profile.items() for fact in facts_in(str(field), value)]


def name_words(name: str) -> tuple[str, ...]:
    """The words of a field's name, whether it is written `Phone Number`, `phoneNumber` or `phone_number`."""
    return words_of(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def facts_in(name: str, value: object) -> Iterator[tuple[str, str | bool]]:
    """Yield each single value of a field, as text or a boolean, with the innermost name that it has.

    A value such as `None` or `n/a` says nothing, and is left out.
    """
    if isinstance(value, Mapping):
        for inner_name, inner_value in value.items():
            yield from facts_in(str(inner_name), inner_value)
        return
    if isinstance(value, list | tuple | set):
        for item in value:
            yield from facts_in(name, item)
        return
    text = str(value).strip()
    if isinstance(value, float):
        text = text.removesuffix(".0")
    if text.lower() not in _EMPTY_VALUES:
        yield name, _BOOLEANS.get(text.lower(), text)


def is_date(value: str) -> bool:
    """Whether a value is laid out as a date, whatever its field is called."""
    return bool(_DATE.fullmatch(value))
