"""Contact details, cards, social security numbers and birth dates, known by their shapes and the words around them."""

from collections.abc import Iterator

import regex

from gates.detectors.base import Candidate
from gates.detectors.rules import validation
from gates.detectors.rules.rule import AFTER, BEFORE, CUE_REACH, LINK, PROPER, UNSPACED, Rule
from gates.detectors.rules.validation import DOUBTFUL, LIKELY, PLAUSIBLE, SURE
from gates.text.mask_format import HIDDEN

__all__ = ["PATTERNS"]

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_GAP = r"(?:[ .-]|-?\r?\n)"
_AT, _DOT = r" ?[\[({]at[\])}] ?", r"(?: ?[\[({]dot[\])}] ?| dot )"
# A sign is arithmetic only with a number on its other side: `tel=`, `<b>` and `**` are not.
_SIGN = r" ?[=*×÷+<>]{1,2} ?"  # noqa: RUF001
_SUM_BEFORE = regex.compile(rf"(?r)(?:(?<![\p{{L}}\d])\d+\)?{_SIGN}|[$€£])\Z")
_SUM_AFTER = regex.compile(rf"{_SIGN}[$€£(]?\d")
_SPACED = regex.compile(r"\d{2,4}(?:(?: \d{2,7}){1,4}|(?:-\d{2,4}){2,4})")
_TOWARDS = regex.compile(r"\b(?:at|on|(?<!up |down )to) \Z")
_PHONE_NOUN = (
    r"phone(?:s|d|num\w*|no)?(?![a-z])|\b(?:tel\b|telefon|cell\b|mobile|fax|sms|whatsapp|landline|voicemail|"
    r"(?:my|his|her|their|your|our|this) number)"
)
# One also calls a function and reaches a total, so a verb announces bare digits only from right beside them.
_CALLED = regex.compile(rf"(?i){_PHONE_NOUN}|(?:\b(?:at|on|call|dial|ring|me|us)|[:=\"]) ?\Z")
_NAMED_AFTER = regex.compile(rf"(?i){LINK}\p{{L}}{{0,4}}(?:{_PHONE_NOUN})")
_LETTER = rf"[^\W{UNSPACED}]"


_CARD = r"(?<!dis|post|wild)card(?!inal|board|io|iac)|visa|amex|credit|debit|\bcc\b|\bpan\b|maestro"
_VERSION = regex.compile(
    r"(?r)(?:(?i:\bv|version|release|\bver\.?|\bbuild|section|firmware)\W{0,4}|# \[?|[=~]=|~|\p{Lu}\w*/)\Z"
)
_CHILD = regex.compile(
    r"(?ri)\b(?:patient|child|son|daughter|pupil|student|dependa?e?nt|baby|infant|kid|minor)\b"
    rf"\W{{1,3}}(?:(?-i:{PROPER}) ?|{HIDDEN} ?){{1,4}}[,(] ?\Z"
)
_DATED = regex.compile(
    r"(?ri)\b(?:date|dated|sent|posted|updated|created|due|since|until|as of)\W{1,4}(?:\w+day,? )?\Z"
)
_RECENT = regex.compile(r"20\d\d")
_IN_PAIRS = regex.compile(r"0\d(?:\.\d\d){4}")
_TIME = regex.compile(r"(?:T|,? (?:at )?)\d\d?:\d\d")
# A number that is joined so is a piece of a time or of an id, unless its layout says otherwise.
_PIECE_BEFORE = regex.compile(
    r"(?r)(?:\d:|\b\d{6} |\d\d:\d\d[.:]\d{2,3} +|\d\d:\d\d:\d\d[,.](?:\d{3} +)?|(?<!(?i:phone|tel|mobile|cell"
    r"|fax))(?<=\w)(?:_-?|-))\Z"
)
_PIECE_AFTER = regex.compile(r":\d|_\w|-[\da-f]{4}")
_CREDENTIALS = regex.compile(r"(?r)://[^\s/]{0,128}\Z")


class _Email(Rule):
    def judged(self, text: str, match: regex.Match, cued: bool) -> tuple[int, float]:
        """What stands before the @ in a URL is a login, and the host is nobody's."""
        login = _CREDENTIALS.search(text, max(0, match.start() - 140), match.start())
        return match.end(), 0.0 if login else self.score(match[0], cued)


class _IpAddress(Rule):
    def judged(self, text: str, match: regex.Match, cued: bool) -> tuple[int, float]:
        """A version has four parts too, and a French phone number could be an address with its port."""
        other = _VERSION.search(text, max(0, match.start() - 16), match.start()) or _IN_PAIRS.match(text, match.start())
        return match.end(), min(self.score(match[0], cued), DOUBTFUL if other else 1)


class _BirthDate(Rule):
    def judged(self, text: str, match: regex.Match, cued: bool) -> tuple[int, float]:
        """A date beside a child's name is one however recent, and that of a recent letter or with a time is none."""
        (start, end), first = match.span(), max(0, match.start() - CUE_REACH)
        if not cued and (_TIME.match(text, end) or (_RECENT.search(match[0]) and _DATED.search(text, first, start))):
            return end, min(self.score(match[0], False), DOUBTFUL)
        return end, self.score(match[0], cued or bool(_CHILD.search(text, first, start)))


class _Phone(Rule):
    def judged(self, text: str, match: regex.Match, cued: bool) -> tuple[int, float]:
        """Drop the numbers that follow a phone number. In a sum, only a clear layout counts."""
        (start, end), value = match.span(), match[0]
        joined = _PIECE_BEFORE.search(text, max(0, start - 20), start) or _PIECE_AFTER.match(text, end)
        if cued and value.isdecimal():
            cued = bool(_CALLED.search(text, max(0, start - CUE_REACH), start) or _NAMED_AFTER.match(text, end))
        score, shorter = validation.phone(value, cued), value
        in_a_sum = _SUM_BEFORE.search(text, max(0, start - 24), start + value.startswith("+ ")) or _SUM_AFTER.match(
            text, end
        )
        while score < SURE - 0.05 and " " in shorter and len(shorter := shorter.rpartition(" ")[0]) >= 7:
            if (other := validation.phone(shorter, cued)) >= PLAUSIBLE and (score < PLAUSIBLE or other >= SURE - 0.05):
                value, score = shorter, other
        if 0 < score < PLAUSIBLE and _SPACED.fullmatch(value) and _TOWARDS.search(text, max(0, start - 8), start):
            score = PLAUSIBLE
        return start + len(value), min(score, DOUBTFUL) if (in_a_sum or joined) and score < SURE - 0.05 else score

    def candidates(self, text: str, label: str) -> Iterator[Candidate]:
        """So it is for one that overlaps another."""
        reached = 0
        for each in super().candidates(text, label):
            yield (
                each._replace(score=min(each.score, DOUBTFUL)) if each.start < reached and each.score < LIKELY else each
            )
            reached = (
                max(reached, each.end) if each.score >= (LIKELY if each.start < reached else PLAUSIBLE) else reached
            )


class _Card(Rule):
    def judged(self, text: str, match: regex.Match, cued: bool) -> tuple[int, float]:
        """One in ten ids passes the checksum too."""
        in_an_id = not cued and text.endswith(("_", "_-"), 0, match.start()) and len(match[0]) != 16
        return match.end(), min(self.score(match[0], cued), DOUBTFUL if in_an_id else 1)


class _CardsInARow(Rule):
    def candidates(self, text: str, label: str) -> Iterator[Candidate]:
        """Any four groups of such a row could pass for a card, so it is cut from its start."""
        for row in super().candidates(text, label):
            starts = range(row.start, row.end, 20)
            if all(validation.card(text[start : start + 19], False) >= PLAUSIBLE for start in starts):
                yield from (row._replace(start=start, end=start + 19) for start in starts)


PATTERNS = (
    _Email(
        "email",
        "@",
        rf"(?<!{_LETTER}|[.%+-])(?:{_LETTER}|[.%+-])(?:{_LETTER}|[.%+'-]){{0,127}}+@(?:[\w-]{{1,63}}+\.){{1,8}}"
        rf"(?:[^\P{{L}}{UNSPACED}]{{2,24}}|\p{{L}}{{2,3}})",
        validation.email,
    ),
    Rule(
        "email",
        rf"[{UNSPACED}]@",
        rf"(?<!\w)\w{{0,127}}[{UNSPACED}]@(?:[\w-]{{1,63}}+\.){{1,8}}\p{{L}}{{2,24}}",
        validation.email,
    ),
    Rule(
        "email",
        r"(?i)at[\])}]| dot ",
        rf"(?i)(?<![\w.%+-])[\w.%+-]{{1,40}}+(?:{_DOT}[\w-]{{1,30}}+){{0,2}}"
        rf"(?:{_AT}(?:[\w-]{{1,30}}+(?:\.|{_DOT})){{1,3}}| at (?:[\w-]{{1,30}}+{_DOT}){{1,3}})\p{{L}}{{2,10}}\b",
        lambda *_: LIKELY,
    ),
    _Email(
        "email",
        "@",
        r"(?<![\w.%+/@-])(?:\p{L}{1,30}[._]\p{L}{2,30}\d{0,4}@\p{L}[\w-]{2,30}"
        r"|\p{L}[\w.-]{2,40}@\p{Lu}[\p{Lu}\d-]{3,30})"
        r"(?![\w(-]|\.\w)",
        validation.login,
    ),
    _CardsInARow(
        "credit_card",
        r"\d{4} \d{4} \d{4} \d{4} \d{4}",
        r"(?<!\d ?)\d{4}(?:[ -]\d{4}){3}(?: \d{4}(?:[ -]\d{4}){3}){1,30}(?! ?\d)",
        lambda *_: SURE + 0.02,
    ),
    # Each length is a candidate of its own, so that a security code after a number does not spoil its checksum.
    *(
        _Card(
            "credit_card",
            r"\d{4}(?:\D{0,3}\d){8}",
            BEFORE + layout + AFTER,
            validation.card,
            _CARD,
            overlapped=True,
            runs_on=True,
        )
        for layout in (
            r"\d{12,19}",
            rf"\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}",
            rf"\d{{4}}{_GAP}\d{{4}}{_GAP}\d{{4}}(?:{_GAP}\d{{1,4}})?",
            rf"\d{{4}}(?:{_GAP}\d{{4}}){{3}}{_GAP}\d{{3}}",
        )
    ),
    Rule("ssn", r"-\d\d-", r"(?<!\d|\d-)\d{3}-\d\d-\d{4}(?!-?\d)", validation.social_security),
    Rule(
        "ssn",
        r"\d{3}[ .]?\d\d[ .]?\d{4}",
        BEFORE + r"\d{3}([ .]?)\d\d\1\d{4}" + AFTER,
        validation.social_security,
        r"\bss[n#]|social|\btax(?!i|on)",
    ),
    _IpAddress(
        "ip_address",
        r"\.\]?\d{1,3}\[?\.",
        r"(?<![\p{Latin}\d]|\d\.)\d{1,3}(?:(?:\.|\[\.\])\d{1,3}){3}(?!\d|\.(?!\d{2,5}(?!\.?\d))\d)",
        validation.ip_address,
        r"\bip|address|host",
    ),
    # Providers name a host for its address.
    Rule(
        "ip_address",
        r"\d-\d{1,3}-\d{1,3}-\d",
        r"(?<!\d-?)(?:(?<=\b(?:ip|ec2)-)\d{1,3}(?:-\d{1,3}){3}(?!-?\d)|\d{1,3}(?:-\d{1,3}){3}"
        r"(?=[a-z-]{0,20}\.[\w-]{1,63}\.[a-z]))"
        r"|(?<=\bec2-)\d{1,3}(?:-\d{1,3}){3}",
        lambda value, cued: validation.ip_address(value.replace("-", "."), cued),
    ),
    Rule(
        "ip_address",
        r":\w{0,4}:",
        r"(?i)(?<![\p{Latin}\d])(?:[\da-f]{1,4}|(?=::))(?:::?[\da-f]{1,4}){1,7}(?:(?:\.\d{1,3}){3}|::)?"
        r"(?![\p{Latin}\d])",
        validation.ip_address,
        r"\bip|address|host",
    ),
    Rule(
        "mac_address",
        r"[:-]\w\w[:-]|\.\w{4}\.",
        r"(?i)(?<![\p{Latin}\d])(?:[\da-f]{2}([:-])[\da-f]{2}(?:\1[\da-f]{2}){4}|[\da-f]{4}(?:\.[\da-f]{4}){2})"
        r"(?![\p{Latin}\d])",
        lambda value, _: SURE + 0.01 if len(set(value.lower())) > 2 else DOUBTFUL,  # All 0 or all f is no device.
    ),
    Rule(
        "mac_address",
        r"[\da-fA-F]{12}",
        r"(?i)\b[\da-f]{12}\b",
        lambda _, cued: LIKELY if cued else DOUBTFUL / 2,
        r"\bmac\b|hardware|bssid",
    ),
    Rule(
        "phone",
        r"\d{3}[.-]\d{4}",
        r"(?<=\p{L}{2}[g-z]|[g-z]\p{L}{2})\d{3}([.-])\d{3}\1\d{4}(?!\d|[.-]\d)"
        r"|(?:\(\d{3}\) ?|(?<![\w.-])\d{3}-)\d{3}-\d{4}(?=\p{L}{0,2}[g-wG-W])",
        validation.phone,
    ),
    _Phone(
        "phone",
        r"\d(?:\D{0,2}\d){6}",
        r"(?=[\d(+])"
        + BEFORE
        + r"(?i)(?=(?:\D{0,3}\d){7})(?:\(?\+ ?|\()?\d{1,15}+(?:(?:[ .-]|\)[ .-]?| ?\()\d{1,12}+){0,7}(?: ?(?:x"
        r"|ext\.?) ?\d{1,6})?" + AFTER,
        validation.phone,
        _PHONE_NOUN + r"|\b(?:call|dial|ring|rang|texted|text me|reach|contact)(?:s|ed|led|ing)?\b",
        overlapped=True,
    ),
    _BirthDate(
        "date_of_birth",
        r"\d{4}|\d[./-]\d\d?[./-]\d",
        BEFORE
        + r"(?i)(?:\d{4}([./-])\d\d?\1\d\d?|\d\d?([./-])\d\d?\2(?:\d{4}|\d\d)"
        + rf"|{_DAY}[ -](?:of )?{_MONTH},?[ -]\d{{4}}|{_MONTH} {_DAY},? \d{{4}})(?!\d|[./]\d)",
        validation.birth_date,
        r"\bborn|birth|\bd\.?o\.?b|\bgeb(?:oren|urt|\.)|\bnac(?:id|im|i[óo])|urodz",
        runs_on=True,
    ),
)
