"""Typed masks that keep one number for one value, and leave JSON valid."""

import datetime
import ipaddress
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from dateutil import parser as dates

from gates.text.json import JsonReader
from gates.text.normalise import Plain, skeleton
from protocols.records import Finding
from protocols.words import words_of

__all__ = ["Masks", "masked"]

# Past this many values of a type, new ones are numbered and not remembered, so that memory is bounded.
_MOST_REMEMBERED = 100_000
_NATIONAL_DIGITS = 9
_LONGEST_DATE, _NO_DATE = 40, datetime.datetime(4, 1, 1)


class Masks:
    """The numbers that one conversation has given out."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[int, int]] = defaultdict(dict)
        self._counts: dict[str, int] = defaultdict(int)

    def label(self, kind: str, value: str) -> str:
        """A value's mask, however it is laid out. One word of a name has the mask of the first name that had it."""
        value, numbers = Plain(value).text, self._numbers[kind]
        keys = [hash(_identity(kind, value))]
        if kind == "name":
            keys += [hash(skeleton(word)) for word in words_of(value)]
        if (number := numbers.get(keys[0])) is None:
            number = self._counts[kind] = self._counts[kind] + 1
            for each in keys if len(numbers) < _MOST_REMEMBERED else ():
                numbers.setdefault(each, number)
        return f"[{kind.upper()}_{number}]"

    def apply(self, text: str, findings: Sequence[Finding], identities: Mapping[int, str], reader: JsonReader) -> str:
        """Replace these ordered, separate spans. One that runs over JSON's punctuation is masked on each side of it."""
        labels = [self.label(each.type, identities.get(each.start) or text[each.start : each.end]) for each in findings]
        pieces, position, first, open_mask = [], 0, 0, None
        for kind, start, end in reader.read(text):
            while first < len(findings) and findings[first].end <= start:
                first += 1
            if kind == "syntax":
                open_mask = None
                continue
            place = first
            while place < len(findings) and findings[place].start < end:
                finding, label = findings[place], labels[place]
                low, high = (max(start, finding.start), min(end, finding.end)) if kind == "text" else (start, end)
                if low >= position:
                    pieces += [
                        text[position:low],
                        "" if open_mask == place else f'"{label}"' if kind == "number" else label,
                    ]
                    position, open_mask = high, place
                place += 1
        return "".join([*pieces, text[position:]])


def _identity(kind: str, value: str) -> str:
    """Punctuation is only layout, except in an address."""
    with suppress(ValueError, OverflowError):
        if kind == "ip_address":
            return ipaddress.ip_address(value.replace("[.]", ".")).compressed
        if kind == "date_of_birth" and len(value) <= _LONGEST_DATE:
            return str(dates.parse(value, default=_NO_DATE, ignoretz=True).date())
    if kind == "email" and "@" in value:
        return value.casefold()
    key = skeleton(value) or value
    return key[-_NATIONAL_DIGITS:] if kind == "phone" else key


def masked(text: str, findings: Sequence[Finding], mask: str) -> str:
    """Replace each of these ordered, separate spans with the same mask."""
    pieces, position = [], 0
    for finding in findings:
        pieces += [text[position : finding.start], mask]
        position = finding.end
    return "".join([*pieces, text[position:]])
