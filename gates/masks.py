"""Typed masks: one number for one value in a conversation or, with a key, one pseudonym for it everywhere."""

import datetime
import hmac
import ipaddress
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from gates.text.edits import edited
from gates.text.mask_format import MASK, PSEUDONYM_LENGTH, PSEUDONYM_LETTERS
from gates.text.normalise import normalised, skeleton
from protocols.errors import InputError
from protocols.records import Finding
from protocols.words import words_of

__all__ = ["KEY_VARIABLE", "Masks", "mask_key", "masked"]

KEY_VARIABLE = "SOTTOVOCE_MASK_KEY"

# Past this many values of a type, new ones are numbered and not remembered, so that memory is bounded.
_MOST_REMEMBERED = 100_000
_SHORTEST_KEY = 16
_LONGEST_DATE, _NO_DATE = 40, datetime.datetime(4, 1, 1)


def mask_key() -> bytes | None:
    """The key for pseudonyms, if the environment has one."""
    if (key := os.environ.get(KEY_VARIABLE)) is None:
        return None
    if len(key) < _SHORTEST_KEY:
        raise InputError(
            f"{KEY_VARIABLE} has fewer than {_SHORTEST_KEY} characters, so it could be guessed. "
            "Make one with: openssl rand -hex 32"
        )
    return os.fsencode(key)


class Masks:
    """The masks that one conversation has given out."""

    def __init__(self, key: bytes | None = None, exact: bool = False) -> None:
        """Where masks are `exact`, each spelling has its own, so that any text can be restored to the letter."""
        self._key, self._counts, self.exact = key, Counter[str](), exact
        self._labels: dict[tuple[str, str], str] = {}
        self._taken: set[str] = set()
        self.spellings: dict[str, str] = {}
        """What each mask stands for, as it was first written."""

    def reserve(self, text: str) -> None:
        """Give no value a mask that this text holds."""
        self._taken.update(each[0] for each in MASK.finditer(text))

    def adopt(self, label: str, kind: str, spelling: str) -> None:
        """Go on with a mask that an earlier conversation gave out."""
        own = f"\0{spelling}" if self.exact else _identity(kind, normalised(spelling).text)
        self._labels[kind, own], self.spellings[label] = label, spelling
        self._taken.add(label)

    def label(self, kind: str, spelling: str, identity: str = "", apart: bool = False) -> str:
        """A value's mask, however it is laid out. One word of a name has the mask of the first name that had it.

        `identity` names the value where its spelling does not. One that is kept `apart` shares no mask.
        """
        identity, apart = "" if self.exact else identity, apart or self.exact
        value = normalised(identity or spelling).text
        own = f"\0{spelling}" if apart else _identity(kind, value)
        if not (label := self._labels.get((kind, own))):
            label = self._new(kind, own)
            self._counts[f"{kind} values"] += 1
            if self._counts[f"{kind} values"] <= _MOST_REMEMBERED:
                words = words_of(value) if kind == "name" and not (self._key or apart) else ()
                for each in (own, *map(skeleton, words)):
                    self._labels.setdefault((kind, each), label)
                self.spellings[label] = identity or spelling
        return label

    def _new(self, kind: str, identity: str) -> str:
        if self._key:
            number = int.from_bytes(
                hmac.digest(self._key, f"{kind}\0{identity}".encode(errors="surrogatepass"), "sha256")
            )
            letters = (
                PSEUDONYM_LETTERS[number // len(PSEUDONYM_LETTERS) ** place % len(PSEUDONYM_LETTERS)]
                for place in range(PSEUDONYM_LENGTH)
            )
            return f"[{kind.upper()}_{''.join(letters)}]"
        while True:
            self._counts[kind] += 1
            if (label := f"[{kind.upper()}_{self._counts[kind]}]") not in self._taken:
                return label


def _identity(kind: str, value: str) -> str:
    """Punctuation is only layout, except in an email address and in a secret."""
    with suppress(ValueError, OverflowError):
        if kind == "ip_address":
            return ipaddress.ip_address(value.replace("[.]", ".").replace("-", ".")).compressed
        if kind == "date_of_birth" and len(value) <= _LONGEST_DATE:
            from dateutil import parser as dates

            return str(dates.parse(value, default=_NO_DATE, ignoretz=True).date())
    if kind == "secret" or (kind == "email" and "@" in value):
        return value if kind == "secret" else value.casefold()
    key = skeleton(value.removesuffix(".0")) or value
    return _national(value, key) if kind == "phone" else key


def _national(phone: str, digits: str) -> str:
    """Without the country's code, and without what is dialled first within the country."""
    if phone.lstrip("(").startswith(("+", "00")):
        import phonenumbers

        with suppress(phonenumbers.NumberParseException):
            number = phonenumbers.parse("+" + phone.lstrip("(+").removeprefix("00"))
            return f"{number.national_number}{f'x{number.extension}' if number.extension else ''}"
    return digits[1:] if len(digits) == 11 and digits[0] == "1" else digits.lstrip("0")


def masked(text: str, findings: Sequence[Finding], mask: str) -> str:
    """Replace each of these ordered, separate spans with the same mask."""
    return edited(text, ((each.start, each.end, mask) for each in findings))
