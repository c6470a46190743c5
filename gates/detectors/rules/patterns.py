"""Patterns with validation. A candidate's score rises with its checksum, its layout and the words around it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import regex

from gates.detectors.base import Candidate, Detection, Query, QueryDetector, detection_of
from gates.detectors.rules import validation
from gates.detectors.rules.columns import column_candidates, rows
from gates.detectors.rules.validation import DOUBTFUL, LIKELY, PLAUSIBLE, SURE
from gates.text.normalise import Plain

__all__ = ["Rules"]

_CUE_REACH, _LATE_CUE_REACH = 60, 32
# No match is longer than this, so nothing further back can still grow into one.
_LONGEST = 256

# A number stands alone if it is no piece of a word, of a decimal or of a longer chain of digits.
_BEFORE, _AFTER = r"(?<![\p{Latin}\d]|\d[.-])", r"(?![\p{Latin}\d]|[.-]\d)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_PROPER = r"\p{Lu}[\p{L}'’-]{1,30}"  # noqa: RUF001
_GAP = r"(?:[ .-]|-?\r?\n)"
_AT, _DOT = r" ?[\[({]at[\])}] ?", r"(?: ?[\[({]dot[\])}] ?| dot )"
# What may stand between a value and a word that announces it afterwards, as in "... is her card".
_LINK = r"[ \t]{0,2}[(,-]?[ \t]?(?:(?:is|was|as) (?:\p{L}{1,10}(?:'s)? ){0,2})?"
# A sign is arithmetic only with a number on its other side: `tel=`, `<b>` and `**` are not.
_SIGN = r" ?[=*×÷+<>]{1,2} ?"  # noqa: RUF001
_SUM_BEFORE = regex.compile(rf"(?r)(?:(?<![\p{{L}}\d])\d+\)?{_SIGN}|[$€£])\Z")
_SUM_AFTER = regex.compile(rf"{_SIGN}[$€£(]?\d")
_SPACED = regex.compile(r"\d{2,4}(?:(?: \d{2,7}){1,4}|(?:-\d{2,4}){2,4})")
_TOWARDS = regex.compile(r"\b(?:at|on|(?<!up |down )to) \Z")
_PHONE_NOUN = (
    r"phone|\b(?:tel\b|cell\b|mobile|fax|sms|whatsapp|landline|voicemail|(?:my|his|her|their|your|our|this) number)"
)
# One also calls a function and reaches a total, so a verb announces bare digits only from right beside them.
_CALLED = regex.compile(rf"(?i){_PHONE_NOUN}|(?:\b(?:at|on|call|dial|ring|me|us)|[:=\"]) ?\Z")
_NAMED_AFTER = regex.compile(rf"(?i){_LINK}\p{{L}}{{0,4}}(?:{_PHONE_NOUN})")
# These scripts have no spaces to show where an address starts or ends.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}"
_LETTER = rf"[^\W{_UNSPACED}]"
_WORD_TAIL = regex.compile(r"(?r)[\w.%+'/=@\\-]*\Z")


@dataclass(frozen=True)
class _Rule:
    """Every repetition in `shape` is bounded, so that time is linear. A text without `sign` is not searched."""

    type: str
    sign: str
    shape: str
    score: Callable[[str, bool], float]
    cue: str = "(?!)"


_RULES = (
    _Rule(
        "email",
        "@",
        rf"(?<!{_LETTER}|[.%+-])(?:{_LETTER}|[.%+-])(?:{_LETTER}|[.%+'-]){{0,127}}+@(?:[\w-]{{1,63}}+\.){{1,8}}"
        rf"(?:[^\P{{L}}{_UNSPACED}]{{2,24}}|\p{{L}}{{2,3}})",
        validation.email,
    ),
    _Rule(
        "email",
        rf"[{_UNSPACED}]@",
        rf"(?<!\w)\w{{0,127}}[{_UNSPACED}]@(?:[\w-]{{1,63}}+\.){{1,8}}\p{{L}}{{2,24}}",
        validation.email,
    ),
    _Rule(
        "email",
        r"(?i)at[\])}]| dot ",
        rf"(?i)(?<![\w.%+-])[\w.%+-]{{1,40}}+(?:{_DOT}[\w-]{{1,30}}+){{0,2}}"
        rf"(?:{_AT}(?:[\w-]{{1,30}}+(?:\.|{_DOT})){{1,3}}| at (?:[\w-]{{1,30}}+{_DOT}){{1,3}})\p{{L}}{{2,10}}\b",
        lambda *_: LIKELY,
    ),
    # Each length is a candidate of its own, so that a security code after a number does not spoil its checksum.
    *(
        _Rule(
            "credit_card",
            r"\d{4}(?:\D{0,3}\d){8}",
            _BEFORE + layout + _AFTER,
            validation.card,
            r"(?<!dis|post|wild)card(?!inal|board|io|iac)|visa|amex|credit|debit|\bcc\b|\bpan\b|maestro",
        )
        for layout in (
            r"\d{12,19}",
            rf"\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}",
            rf"\d{{4}}{_GAP}\d{{4}}{_GAP}\d{{4}}(?:{_GAP}\d{{1,4}})?",
            rf"\d{{4}}(?:{_GAP}\d{{4}}){{3}}{_GAP}\d{{3}}",
        )
    ),
    _Rule("ssn", r"-\d\d-", r"(?<!\d|\d-)\d{3}-\d\d-\d{4}(?!-?\d)", validation.social_security),
    _Rule(
        "ssn",
        r"\d{3}[ .]?\d\d[ .]?\d{4}",
        _BEFORE + r"\d{3}([ .]?)\d\d\1\d{4}" + _AFTER,
        validation.social_security,
        r"\bss[n#]|social|\btax(?!i|on)",
    ),
    _Rule(
        "ip_address",
        r"\.\]?\d{1,3}\[?\.",
        r"(?<![\p{Latin}\d]|\d\.)\d{1,3}(?:(?:\.|\[\.\])\d{1,3}){3}(?!\d|\.\d)",
        validation.ip_address,
        r"\bip|address|host",
    ),
    _Rule(
        "ip_address",
        r":\w{0,4}:",
        r"(?i)(?<![\p{Latin}\d])(?:[\da-f]{1,4}|(?=::))(?:::?[\da-f]{1,4}){1,7}(?:(?:\.\d{1,3}){3}|::)?(?![\p{Latin}\d])",
        validation.ip_address,
        r"\bip|address|host",
    ),
    _Rule(
        "mac_address",
        r"[:-]\w\w[:-]|\.\w{4}\.",
        r"(?i)(?<![\p{Latin}\d])(?:[\da-f]{2}([:-])[\da-f]{2}(?:\1[\da-f]{2}){4}|[\da-f]{4}(?:\.[\da-f]{4}){2})(?![\p{Latin}\d])",
        lambda value, _: SURE + 0.01 if len(set(value.lower())) > 2 else DOUBTFUL,  # All 0 or all f is no device.
    ),
    _Rule(
        "mac_address",
        r"[\da-fA-F]{12}",
        r"(?i)\b[\da-f]{12}\b",
        lambda _, cued: LIKELY if cued else DOUBTFUL / 2,
        r"\bmac\b|hardware|bssid",
    ),
    _Rule(
        "phone",
        r"\d(?:\D{0,2}\d){6}",
        r"(?=[\d(+])"
        + _BEFORE
        + r"(?i)(?:\(?\+ ?|\()?\d{1,15}+(?:(?:[ .-]|\)[ .-]?| ?\()\d{1,12}+){0,7}(?: ?(?:x|ext\.?) ?\d{1,6})?"
        + _AFTER,
        validation.phone,
        _PHONE_NOUN + r"|\b(?:call|dial|ring|rang|texted|text me|reach|contact)",
    ),
    _Rule(
        "date_of_birth",
        r"\d{4}|\d[./-]\d\d?[./-]\d",
        _BEFORE
        + r"(?i)(?:\d{4}([./-])\d\d?\1\d\d?|\d\d?([./-])\d\d?\2(?:\d{4}|\d\d)"
        + rf"|{_DAY}[ -](?:of )?{_MONTH},?[ -]\d{{4}}|{_MONTH} {_DAY},? \d{{4}})(?!\d|[./]\d)",
        validation.birth_date,
        r"\bborn|birth|\bd\.?o\.?b",
    ),
)
_BESIDE_A_WORD = (
    _Rule(
        "name",
        r"ame|[MD]r|Ms|Prof",
        rf"\b(?:[Nn]ame(?: is|d|\"?:)|(?:Mrs?|Ms|Dr|Prof)\.?) \"?\K{_PROPER}(?: {_PROPER}){{0,3}}",
        lambda *_: PLAUSIBLE,
    ),
    _Rule(
        "company",
        r" (?:Inc|L[Lt]|PLC|Gm|Corp|[AK]G|[BNS]\.)",
        rf"\b{_PROPER}(?:,? (?:& |and )?{_PROPER}){{0,4}},? (?:Inc|LLC|Ltd|PLC|GmbH|Corp|AG|KG|[BN]\.V|S\.[AL])\b",
        lambda *_: PLAUSIBLE,
    ),
    _Rule(
        "sex",
        r"(?i)ma(?:le|n\b)|binary|sex|gender",
        r"(?i)\b(?:(?:fe)?male|(?:wo)?man|non-?binary|intersex|transgender)\b",
        lambda _, cued: LIKELY if cued else DOUBTFUL,
        r"\bsex\b|gender|identif",
    ),
)


class _Compiled:
    def __init__(self, rule: _Rule) -> None:
        self.type, self.score = rule.type, rule.score
        self.sign, self.shape = regex.compile(rule.sign), regex.compile(rule.shape)
        self.cue = regex.compile(rule.cue, regex.I)
        self.late_cue = regex.compile(rf"{_LINK}(?:\p{{L}}{{0,4}})(?:{rule.cue})", regex.I)
        # Matches only where more text could make, change or spoil a match.
        self.tail = regex.compile("(?:" + rule.shape.replace(r"\K", "") + r")[.-]?\Z")


class Rules(QueryDetector):
    """Finds tiers B and C by their shapes, and tier A only beside a telling word or under a table's header."""

    def __init__(self) -> None:
        self._rules = [*map(_Compiled, _RULES + _BESIDE_A_WORD)]

    def look(self, queries: Sequence[Query]) -> list[Detection]:
        plains = [Plain(query.text, query.growing) for query in queries]
        return [
            detection_of(
                plain, self.candidates(plain.text, query.growing), self.open_from(plain.text) if query.growing else None
            )
            for query, plain in zip(queries, plains, strict=True)
        ]

    def candidates(self, text: str, growing: bool = False) -> Iterator[Candidate]:
        """All candidates in a plain text."""
        yield from column_candidates(text, growing)
        for rule in self._rules:
            if rule.sign.search(text):
                yield from _matches(rule, text)

    def open_from(self, text: str) -> int:
        """Where the tail of a plain text starts that more text could turn into a finding."""
        first = max(0, len(text) - _LONGEST)
        starts = [_WORD_TAIL.search(text, first).start()]
        starts += [row.start for row in rows(text, growing=True) if row.end == len(text)]
        for rule in self._rules:
            starts += [found.start() for found in [rule.tail.search(text, first, partial=True)] if found]
            # A candidate waits for as long as a word after it could still announce it.
            waiting = (each for each in _candidates(rule, text, first) if each.end() > len(text) - _LATE_CUE_REACH)
            starts += [each.start() for each in waiting if rule.late_cue.match(text, each.end(), partial=True)]
        return int(min(starts))


def _candidates(rule: _Compiled, text: str, first: int = 0) -> Iterator[regex.Match]:
    # Matches overlap, since a number beside a value can look like its start.
    matches = rule.shape.finditer(text, first, overlapped=rule.type in ("phone", "credit_card"))
    return (match for match in matches if rule.type != "phone" or len(match[0]) >= 7)


def _matches(rule: _Compiled, text: str) -> Iterator[Candidate]:
    reached = 0
    for match in _candidates(rule, text):
        (start, end), value = match.span(), match[0]
        if end <= reached:
            continue
        cued = bool(
            rule.cue.search(text, max(0, start - _CUE_REACH), start)
            or rule.late_cue.match(text, end, end + _LATE_CUE_REACH)
        )
        score = rule.score(value, cued)
        if rule.type == "phone":
            value, score = _phone_in(text, start, value, cued, start < reached)
        if score:
            reached = start + len(value) if score >= PLAUSIBLE else reached
            yield Candidate(rule.type, start, start + len(value), round(score, 2), "rules")


def _phone_in(text: str, start: int, value: str, cued: bool, overlapping: bool) -> tuple[str, float]:
    """Drop the numbers that follow a phone number. In a sum, or overlapping another, only a clear layout counts."""
    end, signed = start + len(value), value.startswith("+ ")
    if cued and value.isdecimal():
        cued = bool(_CALLED.search(text, max(0, start - _CUE_REACH), start) or _NAMED_AFTER.match(text, end))
    score, shorter = validation.phone(value, cued), value
    in_a_sum = _SUM_BEFORE.search(text, max(0, start - 24), start + signed) or _SUM_AFTER.match(text, end)
    while score < SURE - 0.05 and " " in shorter and len(shorter := shorter.rpartition(" ")[0]) >= 7:
        if (other := validation.phone(shorter, cued)) >= PLAUSIBLE and (score < PLAUSIBLE or other >= SURE - 0.05):
            value, score = shorter, other
    if 0 < score < PLAUSIBLE and _SPACED.fullmatch(value) and _TOWARDS.search(text, max(0, start - 8), start):
        score = PLAUSIBLE
    return value, min(score, DOUBTFUL) if score < (SURE - 0.05 if in_a_sum else LIKELY if overlapping else 0) else score
