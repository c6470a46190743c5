"""Values that a key, a header or a label announces: in JSON and tables, and in prose as `Name: ...` or `token=...`."""

from collections.abc import Iterator, Sequence

import regex

from gates.detectors.base import Candidate
from gates.detectors.rules.addresses import POSTCODE
from gates.detectors.rules.rule import PROPER, UNSPACED
from gates.detectors.rules.secrets import is_placeholder, looks_random
from gates.detectors.rules.validation import LIKELY, PLAUSIBLE, SURE
from gates.text.labels import field_of, type_of
from gates.text.mask_format import HIDDEN

__all__ = ["field_candidate", "pair_candidates", "stray_candidates"]

_DATE = (
    r"\d{1,4}[./ -]\d\d?[./ -]\d{1,4}|(?:\d\d?\w{0,2}[ .-]{1,2})?\p{L}{3,12}\.?[ -]"
    r"(?:\d\d?\w{0,2},? )?\d{2,4}|\d{4}年\d\d?月\d\d?日"
)
_DIGITS = r"\d(?:[ .-]?\d)"
_CODE = r"(?=(?:\D{0,6}\d){4})[A-Za-z\d]{1,34}(?:[ ./-](?:(?=[A-Z]{0,4}\d)[A-Z\d]{1,24}|[A-Z]{4}(?= \d)))*+"
# What a value must hold for its key to count. Where it has no quotation marks in prose, this is also its extent.
_SHAPES = {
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
        "password": r"[^\s\"'`]{1,512}?(?=[,;)]?(?:[\s\"'`]|\Z)|[&;][\w ]{1,30}=)",
        "token": r"[\w+/.=~-]{7,8192}[\w=]",
    }.items()
}
_STRAY_SHAPES = {**_SHAPES, "ssn": regex.compile(rf"{_DIGITS}{{7,8}}"), "date_of_birth": regex.compile(_DATE)}
_STRAY_FIELDS = ("ssn", "credit_card", "phone", "date_of_birth", "account_number", "id_number", "mac_address")
_FREE_TEXT = ("name", "username", "company", "job_title", "sex", "address")
_LONGEST = 250
_NOBODY = regex.compile(
    r"(?i)root|admin\w*|postgres|guest|anonymous|system|default|user\W?\d*|assistant|bot|test|other|org-\w+"
)
_WHOLE_NAME = regex.compile(rf"{PROPER}(?:,? (?:\p{{Lu}}\.|{PROPER})){{1,3}}")
_OTHER_SCRIPT = regex.compile(r"(?:[^\P{L}\p{Latin}]\p{M}*[ ・·]?){2,30}")
_MACHINE = regex.compile(r"[\w.:/\[\]@%-]*[\w\]/]", regex.ASCII)
_SEPARATOR = regex.compile(r"""["'*`\]]{0,3}[ \t]{0,8}(?::=|=>|[:=：>])[*`]{0,2}[ \t]{0,16}(?P<quote>["'`]?)""")  # noqa: RUF001
_LABEL = regex.compile(r"(?r)(?:\p{L}[\p{L}'’]{0,20} ){0,3}\p{L}[\w.-]{0,63}(?: #| \([^()\n]{1,30}\))?\Z")  # noqa: RUF001
_CODE_WORD = regex.compile(
    r"[\w.]+[(\[].*|(?:self|this|os|env|config|settings|args|process|req|request)\.[\w.]+|[A-Z]+(?:_[A-Z]+)+"
    r"|(?i:\w*(?:password|passwd|pwd|secret|key|token))"
)


def field_candidate(text: str, keys: Sequence[str], guess: bool) -> Candidate | None:
    """The whole of a value, if its keys say what it is. To `guess` is to take any two capitalised words for a name."""
    field, value = field_of(*keys), text.strip().strip('"')
    if not field or is_placeholder(value):
        return None
    if field in ("any_name", "person"):
        kind, score = (
            "name",
            PLAUSIBLE * bool(_OTHER_SCRIPT.fullmatch(value) or (guess and _WHOLE_NAME.fullmatch(value))),
        )
    else:
        kind, score = type_of(field) or "", SURE + 0.02 if _fits(field, value) else 0.0
    start = text.find(value)
    return Candidate(kind, start, start + len(value), round(score, 2), "rules") if kind and score else None


def _fits(field: str, value: str) -> bool:
    if field == "password":
        return True
    if field == "token":
        token = value.rpartition(" ")[2]
        return value.count(" ") < 2 and (looks_random(token) or (len(token) >= 16 and not _is_words(token)))
    if field not in _SHAPES or len(value) > _LONGEST:
        return False
    if field == "address":
        return not _MACHINE.fullmatch(value) or value.istitle() or value.isupper()
    if field in _FREE_TEXT:
        return any(map(str.isalpha, value)) and not _NOBODY.fullmatch(value) and len(value.split()) <= 10
    # A remark in such a column is left to the other rules.
    return (
        bool(found := _SHAPES[field].search(value))
        and len(regex.findall(r"\p{L}{3,}", value.replace(found[0], ""))) < 2
    )


def _is_words(token: str) -> bool:
    return bool(regex.fullmatch(r"<.*>|[\p{L}_./:-]+\d{0,4}", token))


def stray_candidates(text: str, labels: Sequence[str]) -> Iterator[Candidate]:
    """Whatever has the shape of one of these columns' values."""
    for field in dict.fromkeys(map(field_of, labels)):
        for found in _STRAY_SHAPES[field].finditer(text) if field in _STRAY_FIELDS else ():
            if sum(map(str.isdecimal, found[0])) >= 6:
                yield Candidate(field, found.start(), found.end(), PLAUSIBLE + 0.05, "rules")


def pair_candidates(text: str, guess: bool) -> Iterator[Candidate]:
    """Each value that follows its label in prose, in a log's line, in a URL, or in a file of settings."""
    for separator in _SEPARATOR.finditer(text) if regex.search("[:=：>]", text) else ():  # noqa: RUF001
        label = _LABEL.search(text, max(0, separator.start() - 100), separator.start())
        if not label or (separator[0][0] == ">" and not text.endswith("<", 0, label.start())):
            continue
        # A setting's name is one word, and a logger's, as in `apache.hadoop.hdfs.Client: ...`, is no label.
        words = label[0].rpartition(" ")[2] if "=" in separator[0] and " " not in separator[0] else label[0]
        field = field_of(words) if words.count(".") <= 2 or "=" in separator[0] else ""
        given = field not in ("", "technical") and not text.startswith(("=", "//", HIDDEN), separator.end())
        if given and (found := _after(text, separator, words, field, guess)):
            yield found


def _after(text: str, separator: regex.Match, label: str, field: str, guess: bool) -> Candidate | None:
    start, closer = separator.end(), separator["quote"] or ("<" if separator[0].startswith(">") else "")
    end = text.find(closer, start, start + 8192) if closer else -1
    if end < 0 or "\n" in text[start:end]:
        shape = _SHAPES.get("name" if field in ("any_name", "person") else field)
        if not (found := shape and shape.match(text, start)):
            return None
        end = found.end()
        if field in ("password", "token", "username") and _is_no_value(text, separator, end):
            return None
    if not (whole := field_candidate(text[start:end], (label,), guess)):
        return None
    return whole._replace(start=start + whole.start, end=start + whole.end, score=min(whole.score, LIKELY + 0.05))


def _is_no_value(text: str, separator: regex.Match, end: int) -> bool:
    """It may be a variable, or the first word of a sentence about the value."""
    value = text[separator.end() : end]
    sentence = (
        ":" in separator[0]
        and value.rstrip(".").isalpha()
        and value[1:].islower()
        and regex.match(r" \p{L}+\b(?![:=])|(?<=\.)", text, pos=end)
    )
    return bool(
        sentence
        or (
            _CODE_WORD.fullmatch(value) and (separator[0] != "=" or not value.islower() or "." in value or "(" in value)
        )
    )
