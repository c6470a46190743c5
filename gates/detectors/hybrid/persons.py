"""Keeps those of a tagger's spans that say something of a person, and not of code, a product or a model."""

import re
from collections.abc import Sequence

import regex

from gates.detectors.base import Candidate
from gates.text.mask_format import HIDDEN
from protocols.pii import tier

__all__ = ["is_about_a_person"]

_REACH = 60
_CALL_FOLLOWS = re.compile(r"\((?!s\))|\.[a-z_]\w*[(.]|::\w|://|_\w")
_CODE_PRECEDES = regex.compile(r"(?r)(?:\b(?:self|this)\.|\)\.|::|\w_|^(?:import|from|class|def) (?:[\w.]+\.)?)\Z")
_ID_PRECEDES = re.compile(r"(?i)\b(?:id|code|ref|reference)\W{1,5}\Z")
# What the tagger is shown in place of a hash or another id.
_STUB = re.compile(r"^0a0$")
# A hash or a date, as the tagger is shown it.
_NO_HOUSE_NUMBER = re.compile(r"\d{7}|0a0 |\d\d? [A-Z][a-z]{2,8} \d{4}$")
_SEX_WORD = re.compile(r"(?i)male|man\b|men\b|girl|boy|lady|binary|sex|gender|trans|femin|mascul|^[mfx]$")
_MODELS_ROLE = re.compile(
    r"(?i)\b(?:you(?: are|['\u2019]re| will be)|act(?:ing)? as|role of|pretend to be|as an AI)"
    r"\b[^.;]{0,60}\Z"
)
_AFFILIATION = re.compile(
    r"""(?i) \b (?:
      (?:work|job)\w*\ (?:\w+\ ){0,4}(?:at|for)\b
    | employ | career | hire | intern\b | staff | colleague | boss | join | quit | resign | retire | fired
    | found(?:er|ed) | ceo | cto | cfo | president | director | manager | partner | own(?:s|er|ed) | member
    | compan | firm | business | organi[sz]ation | affiliat | vendor | client | supplier | insurer | agency
    | address | office | located | headquarter | \w+(?:inc|llc|ltd)\b | inc\b | llc | ltd | corp | gmbh
    )""",
    re.VERBOSE,
)


def is_about_a_person(candidate: Candidate, sentence: str, others: Sequence[Candidate]) -> bool:
    """`others` are all the tagger's spans in the sentence."""
    span = sentence[candidate.start : candidate.end]
    first = max(0, candidate.start - _REACH)
    if candidate.type == "address":
        # A booking's code looks like a postcode, and the rules know those.
        return not (span.isalnum() and span.isascii()) and not _NO_HOUSE_NUMBER.match(span)
    if tier(candidate.type) != "A":
        return True
    is_code = _CALL_FOLLOWS.match(sentence, candidate.end) or _CODE_PRECEDES.search(sentence, first, candidate.start)
    if is_code and " " not in span:
        return False
    if (
        span.isupper()
        and span.isalnum()
        and (not span.isalpha() or _ID_PRECEDES.search(sentence, first, candidate.start))
    ):
        return False
    if candidate.type == "name":
        return not _STUB.search(span)
    if _MODELS_ROLE.search(sentence, first, candidate.start):
        return False
    if candidate.type == "sex":
        return bool(_SEX_WORD.search(span))
    return candidate.type != "company" or _is_somebodys_firm(span, sentence, others)


def _is_somebodys_firm(span: str, sentence: str, others: Sequence[Candidate]) -> bool:
    """A firm is tied to a person by a word of work, by a person in its sentence, or by a line of its own."""
    has_person = HIDDEN in sentence or any(other.type != "company" and other.score >= 0.5 for other in others)
    stands_alone = len(sentence.strip(" .*>-")) == len(span.strip(" .")) and " " in span
    return has_person or stands_alone or bool(_AFFILIATION.search(sentence))
