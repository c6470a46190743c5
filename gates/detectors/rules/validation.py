"""Scores a candidate that has the shape of a value, by its checksum, its layout and whether a word announces it."""

import datetime
import ipaddress
import re
from functools import lru_cache

from stdnum import luhn
from stdnum.us import ssn

__all__ = [
    "DOUBTFUL", "LIKELY", "PLAUSIBLE", "SURE", "birth_date", "card", "email", "ip_address", "login", "phone",
    "social_security",
]  # fmt: skip

SURE, LIKELY, PLAUSIBLE, DOUBTFUL = 0.95, 0.75, 0.55, 0.25

_REGIONS = ("US", "GB", "DE", "FR", "ES", "IT", "NL", "IN", "BR", "AU")
# A date with no word of birth near it counts as a birth date only if an adult could have it.
_BIRTH_YEARS = range(1900, 2011)
_NO_DIGIT = re.compile(r"\D")
_ISSUED = re.compile(r"[2-6]\d{12,18}|1800\d{11}|(?:50|5[6-9]|6\d)\d{10}")
_DATE_STAMP = re.compile(r"20[0-4]\d(?:0\d|1[0-2])[0-3]\d[0-2]\d[0-5]\d\d*")
_NO_DOMAIN = re.compile(
    r"(?i)^(?:git|hg|svn)@|\.(?:png|jpe?g|gif|svg|webp|service|socket|timer|mount|slice|scope|device)$"
)
_NO_HOST = re.compile(
    r"(?i)@(?:latest|next|main|master|head|stable|beta|alpha|canary|dev|develop|sha\d*|v\d.*)$|^(?:root|self)\b"
)
_EXTENSION = re.compile(r"(?i)\s?(?:x|ext).*")
_NO_PHONE = re.compile(
    r"\d+\.\d+|\d{4}-\d\d-\d\d(?: \d\d?)?|\d\d?[./-]\d\d?[./-]\d{4}|\d{3}-\d\d-\d{4}|(?:19|20)\d\d-(?:19|20)\d\d"
    r"|\d{1,3}(?:[. ]\d{3})*[. ]000|.* (?:19|20)\d\d-\d\d-\d\d.*|\d\d[01]\d[0-3]\d [0-2]\d[0-5]\d[0-5]\d(?: \d+)?"
)
_AMERICAN = re.compile(r"(?:(?:00)?1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}")
# Groups that neither a quantity nor a sum is written in: an area code, or three or more of two to four digits.
_DIALLED = re.compile(r"(?:\(\d{2,5}\) ?|0\d{1,4}[ .-])\d{2,8}(?:[ .-]\d{2,6}){0,4}")
_GROUPED = re.compile(r"\d{2,4}([ .-])\d{2,4}(?:\1\d{2,4}){1,3}")


def _digits(value: str) -> str:
    return _NO_DIGIT.sub("", value)


def card(value: str, cued: bool) -> float:
    """A number that fails its checksum is still a card if it is called one or laid out as one."""
    issued = _ISSUED.fullmatch(digits := _digits(value)) and not _DATE_STAMP.fullmatch(value)
    if (issued or cued) and luhn.is_valid(digits):
        return SURE
    if cued:
        return LIKELY
    return PLAUSIBLE if issued and re.fullmatch(r"\d{4}([ -])\d{4}\1\d{4}\1\d{4}", value) else DOUBTFUL


def email(value: str, cued: bool) -> float:
    """`icon@2x.png` is a file, `getty@tty1.service` a unit of systemd, and `git@` the start of a remote."""
    return DOUBTFUL if _NO_DOMAIN.search(value) else 0.99


def login(value: str, cued: bool) -> float:
    """An address on a host without a dot, unless it is a package and its version."""
    return DOUBTFUL if _NO_HOST.search(value) else LIKELY


def social_security(value: str, cued: bool) -> float:
    """The usual layout is enough, even for a number that was never issued."""
    if cued or value.count("-") == 2:
        return SURE if ssn.is_valid(_digits(value)) else LIKELY
    return PLAUSIBLE if value.count(" ") == 2 and ssn.is_valid(_digits(value)) else DOUBTFUL


def ip_address(value: str, cued: bool) -> float:
    """Short hexadecimal words around `::` are more often code, and a loopback address or a netmask is nobody's."""
    value = value.replace("[.]", ".")
    try:
        address = ipaddress.ip_address(re.sub(r"(?<![^.])0+(?=\d)", "", value) if ":" not in value else value)
    except ValueError:
        return 0.0
    doubtful = address.is_loopback or address.is_unspecified or value.startswith("255.") or len(_digits(value)) < 3
    return DOUBTFUL if doubtful else SURE if cued else LIKELY


@lru_cache(4096)
def phone(value: str, cued: bool) -> float:
    """Asking phonenumbers about every region is slow, so that is left for what the layout does not settle."""
    digits = _digits(number := _EXTENSION.sub("", value))
    if not 7 <= len(digits) <= 15 or _NO_PHONE.fullmatch(number):
        return 0.0
    if number.lstrip("(").startswith(("+", "00")) and (score := _dialled("+" + digits.removeprefix("00"), None)):
        return score
    if _AMERICAN.fullmatch(number):
        return SURE - 0.05
    if cued:
        return LIKELY - 0.05
    if len(digits) >= 8 and (_DIALLED.fullmatch(number) or number != value or re.match(r"\+\d{1,3}[ (-]", number)):
        return PLAUSIBLE
    if 9 <= len(digits) <= 13 and number[0] == "0":
        return PLAUSIBLE if any(_dialled(number, region) == SURE for region in _REGIONS) else DOUBTFUL
    return DOUBTFUL + 0.15 if _GROUPED.fullmatch(number) else DOUBTFUL


def birth_date(value: str, cued: bool) -> float:
    """Any full date is one after a word of birth."""
    numbers = [int(number) for number in re.findall(r"\d+", value)]
    year, *rest = numbers if numbers[0] > 999 else numbers[::-1]
    # With a month's name there is only the day to check.
    if not any(_is_day(year, *order) for order in ([rest, rest[::-1]] if len(rest) == 2 else [[1, *rest]])):
        return PLAUSIBLE if cued else 0.0
    return SURE if cued else PLAUSIBLE if year in _BIRTH_YEARS else DOUBTFUL


def _is_day(year: int, month: int, day: int) -> bool:
    try:
        return bool(datetime.date(year or 2000, month, day))
    except ValueError:
        return False


def _dialled(number: str, region: str | None) -> float:
    import phonenumbers

    try:
        parsed = phonenumbers.parse(number, region)
    except phonenumbers.NumberParseException:
        return 0.0
    return SURE if phonenumbers.is_valid_number(parsed) else LIKELY if phonenumbers.is_possible_number(parsed) else 0.0
