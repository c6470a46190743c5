"""The forms in which a value that is known from the prompt may turn up again."""

import codecs
import ipaddress
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from dateutil import parser as dates

from gates.known.common_words import is_common
from gates.known.tokens import spoken_atoms, written_atoms
from gates.text.normalise import skeleton
from protocols.words import words_of

__all__ = ["ValueForms", "value_forms"]

_MONTHS = "january february march april may june july august september october november december"
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth "
    "sixteenth seventeenth eighteenth nineteenth twentieth"
)
_LEGAL_FORMS = {"inc", "llc", "llp", "ltd", "plc", "corp", "gmbh", "kg", "ag", "co", "sa", "bv", "nv", "spa", "sarl"}
# Zipf frequencies: 5 is once in ten thousand words.
_RARE = 3.5
_EVERYDAY = 5.2
# A shorter value, written backwards or in ROT13, would turn up by chance.
_SHORTEST_SCRAMBLED = 5
# So would a shorter part of a value, for each type.
_SHORTEST_PART = {"name": 2, "company": 3, "job_title": 3, "email": 4, "address": 5, "ip_address": 7}


@dataclass(frozen=True)
class ValueForms:
    """A value, and the forms that would give it away. Each form is a skeleton: only letters and digits, in one case."""

    type: str
    value: str
    score: float
    wholes: frozenset[str]
    """Forms of the whole value. A long enough piece of one gives it away."""
    parts: frozenset[str]
    """Forms of its parts, such as a surname. Only all of one gives it away."""


def value_forms(kind: str, value: str, score: float) -> ValueForms:
    """Work out the forms of a value of this type."""
    wholes = _whole_forms(kind, value) - {""}
    shortest = _SHORTEST_PART.get(kind, 0)
    parts = {part for part in _part_forms(kind, value) if len(part) >= shortest}
    return ValueForms(kind, value, score, frozenset(wholes), frozenset(parts))


def _whole_forms(kind: str, value: str) -> set[str]:
    """A value as it is written, with number words as digits, scrambled, and in the other notations of its type."""
    plain = skeleton(value)
    forms = {plain, "".join(atom.text for atom in spoken_atoms(written_atoms(value)))}
    if len(plain) >= _SHORTEST_SCRAMBLED:
        forms.add(plain[::-1])
        forms.add(codecs.encode(plain, "rot13"))
    if kind == "phone":
        without_trunk_prefix = value.replace("(0)", "")
        without_extension = re.split("(?i)x|ext", without_trunk_prefix)[0]
        forms.add(skeleton(without_extension))
    elif kind == "ip_address":
        with suppress(ValueError):
            address = ipaddress.ip_address(value)
            forms.add(skeleton(address.exploded))
            forms.add(skeleton(address.compressed))
            if address.version == 4:
                forms.add("".join(octet.zfill(3) for octet in _word_forms(value)))
    return forms


def _part_forms(kind: str, value: str) -> list[str]:
    """The parts of a value that are telling by themselves, whatever their length."""
    if kind == "name":
        return _word_forms(value)
    if kind in ("company", "job_title"):
        return [word for word in _word_forms(value) if word not in _LEGAL_FORMS and not is_common(word, _EVERYDAY)]
    if kind == "email":
        mailbox = value.partition("@")[0]
        return [part for part in (skeleton(mailbox), *_word_forms(mailbox)) if not is_common(part)]
    if kind == "address":
        lines = [skeleton(line) for line in re.split(r"[,\n]", value)]
        return [part for part in (*lines, *_word_forms(value)) if not is_common(part, _RARE)]
    if kind == "date_of_birth":
        return list(_date_forms(value))
    if kind == "ip_address":
        with suppress(ValueError):
            number = int(ipaddress.ip_address(value))
            return [f"{number:d}", f"{number:08x}", f"{number:032b}"]
    return []


def _word_forms(text: str) -> list[str]:
    """The skeleton of each word of a text."""
    return [skeleton(word) for word in words_of(text)]


def _ordinal(day: int) -> str:
    """A day of the month as one English word, such as `twentyfirst`."""
    up_to_twenty = _ORDINALS.split()
    twenties = [f"twenty{word}" for word in up_to_twenty[:9]]
    return [*up_to_twenty, *twenties, "thirtieth", "thirtyfirst"][day - 1]


def _date_forms(value: str) -> Iterator[str]:
    """Yield the forms of a written date. One such as 03/04/2015 has those of both its meanings."""
    starts_with_year = value[:4].isdecimal()
    without_of = re.sub(r"(?i)\bof\b", "", value)
    for day_first in (False, True):
        with suppress(ValueError, OverflowError):
            yield from _spellings_of(dates.parse(without_of, dayfirst=day_first and not starts_with_year))


def _spellings_of(date: datetime) -> Iterator[str]:
    """Yield a date in every usual order and spelling, and also its year alone, and its month with its day or year."""
    year = str(date.year)
    month_name = _MONTHS.split()[date.month - 1]
    months = {month_name, month_name[:3], month_name[:4], str(date.month), f"{date.month:02}"}
    days = {str(date.day), f"{date.day:02}", _ordinal(date.day)}
    days.update(f"{date.day}{ending}" for ending in ("st", "nd", "rd", "th"))
    yield year
    for day, month in itertools.product(days, months):
        yield year + month + day
        yield month + year
        for day_and_month in (day + month, month + day, f"{day}of{month}"):
            yield day_and_month + year
            yield day_and_month + year[2:]
            if month.isalpha():
                yield day_and_month
