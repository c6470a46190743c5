"""A profile: what is known of one person, under field names of any kind."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from protocols.errors import InputError
from protocols.words import words_of

__all__ = ["Profile", "facts_in", "facts_of", "is_date", "name_words"]

Profile: TypeAlias = Mapping[str, Any]
"""A value is text, a number, a date, true or false, or a list or a table of those."""

_NOTHING = {"", "none", "null", "n/a", "na", "unknown", "-"}
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|(?:\d\d?\w{0,2} )?(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\w*\.?(?: \d\d?\w{0,2})?,? \d{4}",
    re.IGNORECASE,
)


def facts_of(profile: Profile) -> list[tuple[str, str | bool]]:
    """Each single value of every field. Raises InputError for what is no profile."""
    if not isinstance(profile, Mapping):
        raise InputError('A profile\'s fields must be a table of names and values, as in {"diet": "vegan"}.')
    return [fact for field, value in profile.items() for fact in facts_in(str(field), value)]


def name_words(name: str) -> tuple[str, ...]:
    """The words of a field's name, whether it is written `Phone Number`, `phoneNumber` or `phone_number`."""
    return words_of(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def facts_in(name: str, value: object) -> Iterator[tuple[str, str | bool]]:
    """Each single value of a field, with the innermost name that it has. One such as `None` says nothing."""
    if isinstance(value, Mapping):
        for inner, each in value.items():
            yield from facts_in(str(inner), each)
    elif isinstance(value, list | tuple | set):
        for each in value:
            yield from facts_in(name, each)
    elif (text := str(value).strip()).lower() not in _NOTHING:
        yield name, _TRUTHS.get(text.lower(), text.removesuffix(".0") if isinstance(value, float) else text)


def is_date(value: str) -> bool:
    """Whether a value is laid out as a date, whatever its field is called."""
    return bool(_DATE.fullmatch(value))
