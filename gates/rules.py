"""Patterns with validation. A candidate's score rises with its checksum, its layout and the words before it."""

import ipaddress
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import phonenumbers
import regex
from dateutil import parser as dates
from stdnum import luhn
from stdnum.us import ssn

from gates.gate import TextDetector
from protocols.records import Finding

__all__ = ["Rules"]

_SURE, _LIKELY, _PLAUSIBLE, _DOUBTFUL = 0.95, 0.75, 0.55, 0.25
_CUE_REACH = 60
_REGIONS = ("US", "GB", "DE", "FR", "ES", "IT", "NL", "IN", "BR", "AU")
# A date with no word of birth near it counts as a birth date only if an adult could have it.
_BIRTH_YEARS = range(1900, 2011)

# A terminal's colours, JSON's escapes, and all characters that may be invisible or have a plainer form.
_ODD = regex.compile(r"(?:\x1b|\\u001[bB])\[[\d;]{0,40}[A-Za-z]|\\u[0-9a-fA-F]{4}|\\[nrt]|[^\x01-\x7f]")
# A number stands alone if it is no piece of a word, of a decimal or of a longer chain of digits.
_BEFORE, _AFTER = r"(?<![\p{Latin}\d]|\d[.-])", r"(?![\p{Latin}\d]|[.-]\d)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_PROPER = r"\p{Lu}[\p{L}'’-]{1,30}"  # noqa: RUF001


def _card(value: str, cued: bool) -> float:
    digits = _digits(value)
    issued = digits[0] in "23456" and len(digits) >= 13
    if luhn.is_valid(digits) and (issued or cued):
        return _SURE
    if cued:
        return _LIKELY
    return _PLAUSIBLE if issued and regex.fullmatch(r"\d{4}([ -])\d{4}\1\d{4}\1\d{4}", value) else _DOUBTFUL


def _ssn(value: str, cued: bool) -> float:
    if cued or value.count("-") == 2:
        return _SURE if ssn.is_valid(_digits(value)) else _LIKELY
    return _PLAUSIBLE if value.count(" ") == 2 and ssn.is_valid(_digits(value)) else _DOUBTFUL


def _ip(value: str, cued: bool) -> float:
    try:
        address = ipaddress.ip_address(regex.sub(r"(?<![^.])0+(?=\d)", "", value) if ":" not in value else value)
    except ValueError:
        return 0.0
    # Short hexadecimal words around `::` are more often code, and a loopback address is nobody's.
    doubtful = address.is_loopback or address.is_unspecified or len(_digits(value)) < 3
    return _DOUBTFUL if doubtful else _SURE if cued else _LIKELY


@lru_cache(4096)
def _phone(value: str, cued: bool) -> float:
    number = regex.sub(r"(?i)\s?(?:x|ext).*", "", value)
    digits = _digits(number)
    if not 7 <= len(digits) <= 15 or regex.fullmatch(
        r"\d+\.\d+|\d{4}-\d\d-\d\d|\d\d?[./-]\d\d?[./-]\d{4}|\d{3}-\d\d-\d{4}", number
    ):
        return 0.0
    if number.lstrip("(").startswith(("+", "00")):
        dialled = _parsed("+" + digits.removeprefix("00"), None)
        if dialled and phonenumbers.is_possible_number(dialled):
            return _SURE if phonenumbers.is_valid_number(dialled) else _LIKELY
    american = regex.fullmatch(r"(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}", number)
    if not (cued or american or number[0] in "0("):
        return _DOUBTFUL
    valid = any((parsed := _parsed(number, region)) and phonenumbers.is_valid_number(parsed) for region in _REGIONS)
    if cued or american:
        return _SURE - 0.05 if valid else _LIKELY - 0.05
    return _PLAUSIBLE if valid and len(digits) >= 9 else _DOUBTFUL


def _birth_date(value: str, cued: bool) -> float:
    try:
        year = dates.parse(regex.sub(r"(?i)\bof\b", "", value)).year
    except (ValueError, OverflowError):
        return _PLAUSIBLE if cued else 0.0
    return _SURE if cued else _PLAUSIBLE if year in _BIRTH_YEARS and str(year) in value else _DOUBTFUL


def _parsed(number: str, region: str | None) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(number, region)
    except phonenumbers.NumberParseException:
        return None


def _digits(value: str) -> str:
    return "".join(filter(str.isdecimal, value))


@dataclass(frozen=True)
class _Rule:
    """Every repetition in `shape` is bounded, so that time is linear. `cue` is looked for before a match."""

    type: str
    shape: str
    score: Callable[[str, bool], float]
    cue: str = "(?!)"


_RULES = (
    _Rule(
        "email",
        r"(?<![\w.%+-])[\w.%+-][\w.%+'-]{0,127}+@(?:[\w-]{1,63}+\.){1,8}\p{L}{2,24}",
        lambda *_: _SURE + 0.04,
    ),
    # Each length is a candidate of its own, so that a security code after a number does not spoil its checksum.
    *(
        _Rule("credit_card", _BEFORE + layout + _AFTER, _card, r"card|visa|amex|credit|debit|\bcc\b|\bpan\b|maestro")
        for layout in (
            r"\d{12,19}",
            r"\d{4}([ .-])\d{6}\1\d{4,5}",
            r"\d{4}([ .-])\d{4}\1\d{4}(?:\1\d{1,4})?",
            r"\d{4}([ .-])\d{4}\1\d{4}\1\d{4}\1\d{3}",
        )
    ),
    _Rule("ssn", r"(?<!\d|\d-)\d{3}-\d\d-\d{4}(?!-?\d)", _ssn),
    _Rule("ssn", _BEFORE + r"\d{3}([ .]?)\d\d\1\d{4}" + _AFTER, _ssn, r"\bss[n#]|social|tax"),
    _Rule("ip_address", r"(?<![\p{Latin}\d]|\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\d|\.\d)", _ip, r"\bip|address|host"),
    _Rule(
        "ip_address",
        r"(?i)(?<![\p{Latin}\d])(?:[\da-f]{1,4}|(?=::))(?:::?[\da-f]{1,4}){1,7}(?:(?:\.\d{1,3}){3}|::)?(?![\p{Latin}\d])",
        _ip,
        r"\bip|address|host",
    ),
    _Rule(
        "mac_address",
        r"(?i)(?<![\p{Latin}\d])(?:[\da-f]{2}([:-])[\da-f]{2}(?:\1[\da-f]{2}){4}|[\da-f]{4}(?:\.[\da-f]{4}){2})(?![\p{Latin}\d])",
        lambda *_: _SURE,
    ),
    _Rule("mac_address", r"(?i)\b[\da-f]{12}\b", lambda _, cued: _LIKELY * cued, r"\bmac\b|hardware|bssid"),
    _Rule(
        "phone",
        _BEFORE
        + r"(?i)(?:\(?\+ ?|\()?\d{1,15}+(?:(?:[ .-]|\)[ .-]?| ?\()\d{1,12}+){0,7}(?: ?(?:x|ext\.?) ?\d{1,6})?"
        + _AFTER,
        _phone,
        r"phone|\b(?:call|tel\b|cell|mobile|fax|dial|ring|rang|sms|texted|reach|contact|whatsapp|landline)",
    ),
    _Rule(
        "date_of_birth",
        _BEFORE
        + r"(?i)(?:\d{4}([./-])\d\d?\1\d\d?|\d\d?([./-])\d\d?\2(?:\d{4}|\d\d)"
        + rf"|{_DAY}[ -](?:of )?{_MONTH},?[ -]\d{{4}}|{_MONTH} {_DAY},? \d{{4}})(?!\d|[./]\d)",
        _birth_date,
        r"\bborn|birth|\bd\.?o\.?b",
    ),
    _Rule(
        "name",
        rf"\b(?:[Nn]ame(?: is|d|\"?:)|(?:Mrs?|Ms|Dr|Prof)\.?) \"?\K{_PROPER}(?: {_PROPER}){{0,3}}",
        lambda *_: _PLAUSIBLE,
    ),
    _Rule(
        "company",
        rf"\b{_PROPER}(?:,? (?:& |and )?{_PROPER}){{0,4}},? (?:Inc|LLC|Ltd|PLC|GmbH|Corp|AG|KG|[BN]\.V|S\.[AL])\b",
        lambda *_: _PLAUSIBLE,
    ),
    _Rule(
        "sex",
        r"(?i)\b(?:(?:fe)?male|(?:wo)?man|non-?binary|intersex|transgender)\b",
        lambda _, cued: _LIKELY if cued else _DOUBTFUL,
        r"\bsex\b|gender|identif",
    ),
)


class Rules(TextDetector):
    """Finds tiers B and C by their shapes, and names, companies and sex only beside a telling word."""

    def __init__(self) -> None:
        self._rules = [(rule, regex.compile(rule.shape), regex.compile(rule.cue, regex.I)) for rule in _RULES]

    def find(self, texts: Sequence[str]) -> list[list[Finding]]:
        return [list(self._in(text)) for text in texts]

    def _in(self, original: str) -> Iterator[Finding]:
        text, origins = _plain(original)
        for rule, shape, cue in self._rules:
            reached = 0
            # Matches overlap, since a number beside a value can look like its start.
            for match in shape.finditer(text, overlapped=rule.type in ("phone", "credit_card")):
                start, value = match.start(), match[0]
                if match.end() <= reached:
                    continue
                cued = cue.search(text, max(0, start - _CUE_REACH), start) is not None
                score = rule.score(value, cued)
                while rule.type == "phone" and score < _PLAUSIBLE and " " in value:
                    value = value.rpartition(" ")[0]
                    score = rule.score(value, cued)
                if score:
                    end = start + len(value)
                    reached = end if score >= _PLAUSIBLE else reached
                    last = _ODD.match(original, origins[end - 1])
                    end = last.end() if last else origins[end - 1] + 1
                    yield Finding(type=rule.type, start=origins[start], end=end, score=round(score, 2))


def _plain(text: str) -> tuple[str, Sequence[int]]:
    """The text without what hides a value from a pattern, and where each character was."""
    pieces: list[str] = []
    origins: list[int] = []
    position = 0
    for odd in _ODD.finditer(text):
        if (plain := _plainer(odd[0])) != odd[0]:
            pieces += [text[position : odd.start()], plain]
            origins += range(position, odd.start() + len(plain))
            position = odd.end()
    if not pieces:
        return text, range(len(text))
    return "".join([*pieces, text[position:]]), [*origins, *range(position, len(text))]


@lru_cache(4096)
def _plainer(odd: str) -> str:
    """At most one character."""
    if "[" in odd or odd == "\0":
        return ""
    if len(odd) == 2:
        return "\n"
    character = chr(int(odd[2:], 16)) if len(odd) > 1 else odd
    category = unicodedata.category(character)
    if category in ("Cf", "Cs"):
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category == "Pd" or character == "\N{MINUS SIGN}":
        return "-"
    return plain if len(plain := unicodedata.normalize("NFKC", character)) == 1 else character
