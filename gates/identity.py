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
# A date's missing parts are taken from these. Stored pseudonyms depend on the first. The second is no first of
# January, so that a year alone differs from that day.
_DEFAULTS_FOR_IDENTITY = datetime.datetime(4, 1, 1)
_DEFAULTS_FOR_COMPARING = datetime.datetime(8, 3, 3)
_NUMBER_TYPES = ("ssn", "credit_card", "account_number", "id_number", "mac_address", "ip_address")
_AMERICAN_COUNTRY_CODE = 1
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
            return _iso_date(value, _DEFAULTS_FOR_IDENTITY)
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
    first = normalised(first).text
    second = normalised(second).text
    if kind == "secret":
        return first == second
    if kind == "phone":
        return _may_share_a_country(first, second, loosely)
    if kind == "date_of_birth":
        first_readings = _date_readings(first)
        second_readings = _date_readings(second)
        return first_readings == second_readings or (loosely and first_readings[0] == second_readings[0])
    if kind in _NUMBER_TYPES or (kind == "email" and "@" in first):
        return True
    return _words(first, ignores_case=loosely) == _words(second, ignores_case=loosely)


def _iso_date(value: str, default: datetime.datetime, day_first: bool = False) -> str:
    """Read a date in any layout, and write it as YYYY-MM-DD. Its missing parts are those of `default`."""
    from dateutil import parser as dates

    return str(dates.parse(value, default=default, dayfirst=day_first, ignoretz=True).date())


def _date_readings(value: str) -> tuple[str, str]:
    """A date as it is read in America and in Europe. For what is no date, its letters and digits stand in."""
    is_year_first = value[:4].isdecimal()
    with suppress(ValueError, OverflowError):
        return _iso_date(value, _DEFAULTS_FOR_COMPARING), _iso_date(
            value, _DEFAULTS_FOR_COMPARING, day_first=not is_year_first
        )
    return skeleton(value), ""


def _parse_phone(phone: str) -> tuple[int, str] | None:
    """Split a phone number into its country's code and the rest. None if it is not written with such a code."""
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
    """A phone number's digits, without the country's code and without what is dialled first within the country."""
    if parsed := _parse_phone(phone):
        return parsed[1]
    if len(digits) == 11 and digits[0] == "1":
        return digits[1:]
    return digits.lstrip("0")


def _may_share_a_country(first: str, second: str, loosely: bool) -> bool:
    """Whether two phone numbers with the same national digits can be in the same country."""
    countries = [parsed[0] for parsed in map(_parse_phone, (first, second)) if parsed]
    if len(countries) == 2:
        return countries[0] == countries[1]
    if _is_american(first) != _is_american(second):
        return False
    # A number that starts with a zero could be that of any country but America.
    return loosely or not countries or _is_american(first)


def _is_american(phone: str) -> bool:
    """Whether a phone number is American. One with no country's code is, unless it starts with a zero."""
    parsed = _parse_phone(phone)
    return parsed[0] == _AMERICAN_COUNTRY_CODE if parsed else not re.match(r"\D*0", phone)


def _words(value: str, ignores_case: bool) -> list[str]:
    composed = unicodedata.normalize("NFC", value)
    return list(WORD.findall(composed.casefold() if ignores_case else composed))
