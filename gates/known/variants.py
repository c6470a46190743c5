"""The forms in which a value that is known from the prompt may turn up again."""

import codecs
import ipaddress
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from dateutil import parser as dates

from gates.known.common_words import is_common
from gates.known.tokens import spoken, written
from gates.text.normalise import skeleton
from protocols.words import words_of

__all__ = ["Known", "known"]

_MONTHS = "january february march april may june july august september october november december"
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth "
    "sixteenth seventeenth eighteenth nineteenth twentieth"
)
_LEGAL_FORMS = {"inc", "llc", "llp", "ltd", "plc", "corp", "gmbh", "kg", "ag", "co", "sa", "bv", "nv", "spa", "sarl"}
# Zipf frequencies: 5 is once in ten thousand words.
_RARE = 3.5
_EVERYDAY = 5.2


@dataclass(frozen=True)
class Known:
    """Skeletons of a value. A long enough piece of a `whole` gives it away, and so does all of a `part`."""

    type: str
    value: str
    score: float
    wholes: frozenset[str]
    parts: frozenset[str]


def known(kind: str, value: str, score: float) -> Known:
    """Work out the forms of a value."""
    own = skeleton(value)
    wholes, parts = {own, "".join(atom.text for atom in spoken(written(value))) or own}, set[str]()
    words = [skeleton(word) for word in words_of(value)]
    if kind == "phone":
        wholes.add(skeleton(re.split("(?i)x|ext", value.replace("(0)", ""))[0]))
    elif kind == "ip_address":
        with suppress(ValueError):
            address = ipaddress.ip_address(value)
            wholes |= {skeleton(address.exploded), skeleton(address.compressed)}
            wholes |= {"".join(word.zfill(3) for word in words)} if address.version == 4 else set()
            parts |= {each for base in ("d", "08x", "032b") if len(each := format(int(address), base)) >= 7}
    elif kind == "email":
        mailbox = value.partition("@")[0]
        parts |= {
            each for each in map(skeleton, [mailbox, *words_of(mailbox)]) if len(each) >= 4 and not is_common(each)
        }
    elif kind == "date_of_birth":
        parts |= set(_date_parts(value))
    elif kind == "name":
        parts |= {word for word in words if len(word) >= 2}
    elif kind in ("company", "job_title"):
        parts |= {
            word for word in words if len(word) >= 3 and word not in _LEGAL_FORMS and not is_common(word, _EVERYDAY)
        }
    elif kind == "address":
        lines = (skeleton(line) for line in re.split(r"[,\n]", value))
        parts |= {each for each in (*lines, *words) if len(each) >= 5 and not is_common(each, _RARE)}
    if len(own) >= 5:
        wholes |= {own[::-1], codecs.encode(own, "rot13")}
    return Known(kind, value, score, frozenset(wholes - {""}), frozenset(parts))


def _ordinal(day: int) -> str:
    words = _ORDINALS.split()
    return [*words, *(f"twenty{word}" for word in words[:9]), "thirtieth", "thirtyfirst"][day - 1]


def _date_parts(value: str) -> Iterator[str]:
    """The day in every usual order and spelling, the day with its month, and the year."""
    for day_first in (False, True):
        with suppress(ValueError, OverflowError):
            date = dates.parse(re.sub(r"(?i)\bof\b", "", value), dayfirst=day_first and not value[:4].isdecimal())
            name = _MONTHS.split()[date.month - 1]
            days = {str(date.day), f"{date.day:02}", *(f"{date.day}{ending}" for ending in ("st", "nd", "rd", "th"))}
            days.add(_ordinal(date.day))
            yield str(date.year)
            for day, month in itertools.product(days, {name, name[:3], name[:4], str(date.month), f"{date.month:02}"}):
                orders = (day + month, month + day, f"{day}of{month}")
                yield from (order for order in orders if month.isalpha())
                yield from (order + year for order in orders for year in (str(date.year), str(date.year)[2:]))
                yield from (str(date.year) + month + day, month + str(date.year))
