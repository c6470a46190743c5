"""Values that a JSON key or a table's header announces."""

from collections.abc import Iterator, Sequence

import regex

from gates.detectors.base import Candidate
from gates.detectors.rules.addresses import POSTCODE
from gates.detectors.rules.rule import PROPER, UNSPACED
from gates.detectors.rules.secrets import is_placeholder, looks_random
from gates.detectors.rules.validation import PLAUSIBLE, SURE
from gates.text.labels import field_of, type_of

__all__ = ["SHAPES", "field_candidate", "stray_candidates"]

_DATE = (
    r"\d{1,4}[./ -]\d\d?[./ -]\d{1,4}|(?:\d\d?\w{0,2}[ .-]{1,2})?\p{L}{3,12}\.?[ -]"
    r"(?:\d\d?\w{0,2},? )?\d{2,4}|\d{4}年\d\d?月\d\d?日|(?:datetime\.)?date(?:time)?\(\d{4}, \d\d?, \d\d?[\d, ]{0,20}\)"
)
_DIGITS = r"\d(?:[ .-]?\d)"
_CODE = r"(?=(?:\D{0,6}\d){4})[A-Za-z\d]{1,34}(?:[ ./-](?:(?=[A-Z]{0,4}\d)[A-Z\d]{1,24}|[A-Z]{4}(?= \d)))*+"
# What a value must hold for its key to count. Where it has no quotation marks in prose, this is also its extent.
SHAPES = {
    field: regex.compile(shape)
    for field, shape in {
        "email": r"[^\s@\"'<>,;&]{1,128}@[\w.-]{0,128}\w",
        "phone": r"\+?\(?\d(?:[ ./()-]{0,3}\d){6,16}",
        "ssn": rf"{_DIGITS}{{3,10}}",
        "credit_card": rf"{_DIGITS}{{11,18}}|\d[.,]\d+[eE]\+1[1-8]",
        "date_of_birth": rf"{_DATE}|\d{{4,8}}",
        "ip_address": r"(?!127\.|0\.0\.0\.0|::1\b)(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-fA-F]{0,4}(?::[\da-fA-F]{0,4}){2,7})",
        "mac_address": r"[\da-fA-F]{2}(?:[:.-]?[\da-fA-F]{2}){5}",
        "account_number": _CODE,
        "id_number": _CODE,
        "postcode": POSTCODE,
        "pin": r"\d{3,8}\b",
        "sex": r"(?i)(?:(?:fe)?male|(?:trans ?)?(?:wo)?man|non-?binary|intersex|transgender|[mfx])\b",
        "name": (
            rf"{PROPER}(?: (?:(?:van|von|de|der|den|da|di|del|al|bin|la|le) ){{0,2}}(?:\p{{Lu}}\.|{PROPER}"
            rf"(?!:))){{0,4}}|[{UNSPACED}ー・]{{1,12}}(?: [{UNSPACED}]{{1,8}})?"
        ),
        "username": r"[\w.\\-]{1,63}\w",
        "company": rf"{PROPER}(?: (?:& )?{PROPER}(?!:)){{0,5}}",
        "job_title": r"\p{L}[\p{L} -]{1,60}(?=[\r\n,.;]|\Z)",
        "address": (
            r"(?=[^\r\n]{0,60}\d)[\p{Lu}\p{Lo}\d](?:[^\s,|;]{0,40}+,? (?=[\p{Lu}\d#(]|\p{Ll}{2,9} [\p{Lu}\d])"
            r"(?![\w ]{1,20}:|(?:and|is|or|in|on|with|which|for|to|by|at) )){1,16}[^\s,|;]{0,40}[\w)]"
        ),
        "password": r"(?:[^\s\"'`]|'(?=\w)){1,512}?(?=[,;)]?(?:[\s\"`]|'(?!\w)|\Z)|[&;][\w ]{1,30}=)",
        "token": r"[\w+/.=~-]{7,8192}[\w=]",
    }.items()
}
_STRAY_SHAPES = {**SHAPES, "ssn": regex.compile(rf"{_DIGITS}{{7,8}}"), "date_of_birth": regex.compile(_DATE)}
_STRAY_FIELDS = ("ssn", "credit_card", "phone", "date_of_birth", "account_number", "id_number", "mac_address")
_FREE_TEXT = ("name", "username", "company", "job_title", "sex", "address")
_LONGEST = 250
_NOBODY = regex.compile(
    r"(?i)root|admin\w*|postgres|guest|anonymous|system|default|user\W?\d*|assistant|bot|test|other|org-\w+"
)
_WHOLE_NAME = regex.compile(rf"{PROPER}(?:,? (?:\p{{Lu}}\.|{PROPER})){{1,3}}")
_OTHER_SCRIPT = regex.compile(r"(?:[^\P{L}\p{Latin}]\p{M}*[ ・·]?){2,30}")
_MACHINE = regex.compile(r"[\w.:/\[\]@%-]*[\w\]/]", regex.ASCII)


def field_candidate(text: str, keys: Sequence[str], guess: bool) -> Candidate | None:
    """The whole of a value, if its keys say what it is. To `guess` is to take any two capitalised words for a name."""
    field, value = field_of(*keys), text.strip().strip('"')
    if not field or is_placeholder(value):
        return None
    if field in ("any_name", "person"):
        kind, score = (
            "name",
            PLAUSIBLE if _OTHER_SCRIPT.fullmatch(value) or (guess and _WHOLE_NAME.fullmatch(value)) else 0.0,
        )
    elif field == "date_of_birth" and keys[-1].lower() in ("month", "day"):
        kind, score = field, SURE
    else:
        kind, score = type_of(field) or "", SURE + 0.02 if _fits(field, value) else 0.0
    start = text.find(value)
    return Candidate(kind, start, start + len(value), round(score, 2), "rules") if kind and score else None


def _fits(field: str, value: str) -> bool:
    if field == "password":
        return True
    if field == "token":
        token = value.rpartition(" ")[2]
        return value.count(" ") < 2 and (looks_random(token) or (len(token) >= 8 and not _is_words(token)))
    if field not in SHAPES or len(value) > _LONGEST:
        return False
    if field == "address":
        return not _MACHINE.fullmatch(value) or value.istitle() or value.isupper()
    if field in _FREE_TEXT:
        return any(map(str.isalpha, value)) and not _NOBODY.fullmatch(value) and len(value.split()) <= 10
    # A spreadsheet may have grouped the digits in thousands.
    value = regex.sub(r"(?<=\d)[,'](?=\d{3})", "", value)
    # A remark in such a column is left to the other rules.
    return (
        bool(found := SHAPES[field].search(value)) and len(regex.findall(r"\p{L}{3,}", value.replace(found[0], ""))) < 2
    )


def _is_words(token: str) -> bool:
    return bool(regex.fullmatch(r"<.*>|[\p{L}_./:-]+\d{0,4}|\d{1,15}|[^\d]*", token))


def stray_candidates(text: str, labels: Sequence[str]) -> Iterator[Candidate]:
    """Whatever has the shape of one of these columns' values."""
    for field in dict.fromkeys(map(field_of, labels)):
        for found in _STRAY_SHAPES[field].finditer(text) if field in _STRAY_FIELDS else ():
            if sum(map(str.isdecimal, found[0])) >= 6:
                yield Candidate(field, found.start(), found.end(), PLAUSIBLE + 0.05, "rules")
