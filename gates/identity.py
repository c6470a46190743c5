"""Says when two spellings are one value, such as a phone number with and without its brackets."""

import datetime
import ipaddress
import re
import unicodedata
from contextlib import suppress

from gates.text.normalise import normalised, skeleton
from protocols.words import WORD

__all__ = ["are_one_value", "identity_of"]

_LONGEST_DATE = 40
# What a date's missing parts are taken from.
_NO_DATE = datetime.datetime(4, 1, 1)
_ANOTHER_DATE = datetime.datetime(8, 3, 3)
_NUMBERS = ("ssn", "credit_card", "account_number", "id_number", "mac_address", "ip_address")
_AMERICA = 1
_ESCAPE = re.compile(r"[%&\\<]|=\?")


def identity_of(kind: str, spelling: str) -> str:
    """What all spellings of a value have in common, though a few other values may have it too.

    Pseudonyms are made from this, and users have stored them, so it must never change.
    """
    value = normalised(spelling).text
    with suppress(ValueError, OverflowError):
        if kind == "ip_address":
            return ipaddress.ip_address(value.replace("[.]", ".").replace("-", ".")).compressed
        if kind == "date_of_birth" and len(value) <= _LONGEST_DATE:
            return _date(value, _NO_DATE)
    if kind == "secret":
        return value
    if kind == "email" and "@" in value:
        return value.casefold()
    letters = skeleton(value.removesuffix(".0")) or value
    return _national_number(value, letters) if kind == "phone" else letters


def are_one_value(kind: str, first: str, second: str, loosely: bool) -> bool:
    """Whether two spellings that have one identity are one value.

    Unless they are compared `loosely`, escapes count and so does the case of words, since one could not be restored
    in the other's place.
    """
    if not loosely and any(_ESCAPE.search(spelling) for spelling in (first, second)):
        return first == second
    first, second = normalised(first).text, normalised(second).text
    if kind == "secret":
        return first == second
    if kind == "phone":
        return _may_share_a_country(first, second, loosely)
    if kind == "date_of_birth":
        return _readings(first) == _readings(second) or (loosely and _readings(first)[0] == _readings(second)[0])
    if kind in _NUMBERS or (kind == "email" and "@" in first):
        return True
    return _words(first, ignores_case=loosely) == _words(second, ignores_case=loosely)


def _date(value: str, default: datetime.datetime, day_first: bool = False) -> str:
    from dateutil import parser as dates

    return str(dates.parse(value, default=default, dayfirst=day_first, ignoretz=True).date())


def _readings(value: str) -> tuple[str, str]:
    """A date as it is read in America and in Europe. A year alone is not the first of January here."""
    is_year_first = value[:4].isdecimal()
    with suppress(ValueError, OverflowError):
        return _date(value, _ANOTHER_DATE), _date(value, _ANOTHER_DATE, day_first=not is_year_first)
    return skeleton(value), ""


def _parsed_phone(phone: str) -> tuple[int, str] | None:
    """The country's code and the rest, if the number has such a code."""
    if not phone.lstrip("(").startswith(("+", "00")):
        return None
    import phonenumbers

    try:
        number = phonenumbers.parse("+" + phone.lstrip("(+").removeprefix("00"))
    except phonenumbers.NumberParseException:
        return None
    extension = f"x{number.extension}" if number.extension else ""
    return number.country_code or 0, f"{number.national_number}{extension}"


def _national_number(phone: str, digits: str) -> str:
    """Without the country's code, and without what is dialled first within the country."""
    if parsed := _parsed_phone(phone):
        return parsed[1]
    if len(digits) == 11 and digits[0] == "1":
        return digits[1:]
    return digits.lstrip("0")


def _may_share_a_country(first: str, second: str, loosely: bool) -> bool:
    countries = [parsed[0] for parsed in map(_parsed_phone, (first, second)) if parsed]
    if len(countries) == 2:
        return countries[0] == countries[1]
    # A number that starts with a zero could be any other country's.
    return _is_american(first) == _is_american(second) and (loosely or not countries or _is_american(first))


def _is_american(phone: str) -> bool:
    """A number without a country's code is taken for American unless it starts with a zero, as none there does."""
    parsed = _parsed_phone(phone)
    return parsed[0] == _AMERICA if parsed else not re.match(r"\D*0", phone)


def _words(value: str, ignores_case: bool) -> list[str]:
    composed = unicodedata.normalize("NFC", value)
    return list(WORD.findall(composed.casefold() if ignores_case else composed))
