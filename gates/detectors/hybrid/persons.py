"""Keeps those of a tagger's spans that say something of a person, and not of code, a product or a model."""

import re
from collections.abc import Sequence

import regex

from gates.detectors.base import Candidate
from gates.text.mask_format import HIDDEN
from protocols.pii import tier

__all__ = ["has_a_persons_firm", "is_about_a_person", "is_credible_in_code", "may_name_a_person"]

# So many characters before a span are searched for what tells about it.
_REACH = 60
_THRESHOLD = 0.5
_CALL_FOLLOWS = re.compile(
    r"""
      \((?!s\))         # a call, but not the plural in "name(s)"
    | \.[a-z_]\w*[(.]   # a method or an attribute
    | ::\w | ://        # a namespace, or a URL's scheme
    """,
    re.VERBOSE,
)
_CODE_PRECEDES = regex.compile(
    r"""(?r) (?:
        \b(?:self|this)\. | \)\. | ::                       # an object or a namespace
      | ^(?:import|from|class|def)\ (?:[\w.]+\.)?           # a statement that names a module or a class
    ) \Z""",
    regex.VERBOSE,
)
_ID_PRECEDES = re.compile(r"(?i)\b(?:id|code|ref|reference)\W{1,5}\Z")
# What the tagger is shown in place of a hash or another id.
_STUB = re.compile(r"^0a0$")
# The tagger knows these labels in capitals, and takes them for names when they are written as words.
_ACRONYM = re.compile(r"(?i)iban|ssn|cvv|dob|api")
# A hash or a date, as the tagger is shown it.
_NO_HOUSE_NUMBER = re.compile(r"\d{7}|0a0 |\d\d? [A-Z][a-z]{2,8} \d{4}$")
_SEX_WORD = re.compile(r"(?i)male|man\b|men\b|girl|boy|lady|binary|sex|gender|trans|femin|mascul|^[mfx]$")
_MODELS_ROLE = re.compile(
    r"""(?i)
    \b (?: you(?:\ are|['\u2019]re|\ will\ be) | act(?:ing)?\ as | role\ of | pretend\ to\ be | as\ an\ AI ) \b
    [^.;]{0,60} \Z      # and no end of a clause since
    """,
    re.VERBOSE,
)
_CAPITALISED = regex.compile(r"\b(?:\p{Lu}['\u2019])?\p{Lu}\p{Ll}+\b|\p{Lo}")
_WHOLE_NAME = regex.compile(
    r"""
      \p{Lu}[\p{Ll}.'\u2019][\p{L}.'\u2019-]*,?     # a first name or an initial,
      (?:\ [\p{L}.'\u2019-]+){0,3}                  # up to three middle names or particles,
      \ \p{Lu}[\p{L}'\u2019-]+                      # and a surname
    | \p{Lo}[\p{Lo}\ ]+                             # or a name in a script that has no capitals
    """,
    regex.VERBOSE,
)
_STREET = regex.compile(
    r"""
      \d{1,6}\w?\ \p{Lu}\p{Ll}+\ .*\p{Lu}\p{Ll}     # 22 Acacia Avenue
    | \p{Lu}[\p{L}\ .-]+\ \d{1,4}\w?,\ .*\d{4}      # Lindenweg 4, 10115
    """,
    regex.VERBOSE,
)
_INTRODUCTION = re.compile(
    r"""(?i) (?:
        \b (?: ask|asked|tell|ping|call|email|cc|thanks?(?:\ to)?|dear|hi|hello|author|contact|mrs?|ms|dr
          | (?<!\w\ )name                               # but not "file name"
          | (?:written|reported|suggested|added|approved|reviewed|requested)\ by
          | (?:check|talk|agreed)\ (?:to|with)
        ) \W{1,3}
      | todo\ ?\(                                       # TODO(ada)
    ) \Z""",
    re.VERBOSE,
)
_PERSON_PRECEDES = re.compile(rf"(?i)\b(?:I|s?he|my|his|her)\b|{HIDDEN}")
_NAME_PRECEDES = re.compile(r"(?i)\bname(?:d| is)?\W{1,6}\Z")
_EMPLOYMENT = re.compile(r"(?i)\b(?:work(?:s|ed)? (?:as|at|for)|employed)\b")
# The scores that a name needs in a program's comments and strings.
_SURE_OF_A_WHOLE_NAME = 0.8
_SURE_OF_ONE_WORD = 0.98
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


def is_about_a_person(candidate: Candidate, sentence: str) -> bool:
    """Whether a tagger's span can describe a person. Code, an id, and the role that a prompt gives a model cannot."""
    span = sentence[candidate.start : candidate.end]
    context_start = max(0, candidate.start - _REACH)
    if candidate.type == "address":
        return _may_be_an_address(span, sentence[context_start : candidate.start])
    if tier(candidate.type) != "A":
        return True
    is_code = _CALL_FOLLOWS.match(sentence, candidate.end) or _CODE_PRECEDES.search(
        sentence, context_start, candidate.start
    )
    if is_code and " " not in span:
        return False
    may_be_an_id = span.isupper() and span.isalnum()
    if may_be_an_id and (not span.isalpha() or _ID_PRECEDES.search(sentence, context_start, candidate.start)):
        return False
    if candidate.type == "name":
        return not (_STUB.search(span) or _ACRONYM.fullmatch(span))
    if _MODELS_ROLE.search(sentence, context_start, candidate.start):
        return False
    return candidate.type != "sex" or bool(_SEX_WORD.search(span))


def _may_be_an_address(span: str, before: str) -> bool:
    """Whether a span can be an address. A single code cannot, nor words whose house number is a hash or a date."""
    # A booking's code looks like a postcode, and the rules know those.
    if span.isalnum() and span.isascii():
        return False
    # A span with no number of its own leans on the one before it.
    has_number = any(character.isdigit() for character in span)
    return not _NO_HOUSE_NUMBER.match(span if has_number else before + span)


def has_a_persons_firm(sentence: str, candidates: Sequence[Candidate]) -> bool:
    """Whether a firm here is tied to a person: by a word of work, a person in its sentence, or a line to itself."""
    firms = [span for span in candidates if span.type == "company"]
    if not firms:
        return False
    if any(_may_be_a_person(firm, sentence) for firm in firms):
        return True
    has_person = HIDDEN in sentence or any(span.type != "company" and span.score >= _THRESHOLD for span in candidates)
    names = [sentence[firm.start : firm.end] for firm in firms]
    stands_alone = any(" " in name and name.strip(".") == sentence.strip(" .*>-") for name in names)
    return has_person or stands_alone or bool(_AFFILIATION.search(sentence))


def _may_be_a_person(firm: Candidate, sentence: str) -> bool:
    """Whether a firm is spelt as a whole name and follows the word "name". A surname may be a trade, too."""
    is_named = _NAME_PRECEDES.search(sentence, max(0, firm.start - _REACH), firm.start)
    is_whole_name = _WHOLE_NAME.fullmatch(sentence, firm.start, firm.end)
    return bool(is_named and is_whole_name)


def may_name_a_person(sentence: str) -> bool:
    """Whether a sentence of a program is worth the tagger's time."""
    return bool(_CAPITALISED.search(sentence))


def is_credible_in_code(candidate: Candidate, text: str, label: str) -> bool:
    """Whether to keep a span in a program's comment or string, where rare words are many and people are few.

    An address must be a whole street's, a firm or a job needs a person who works there, and a name needs a high score.
    """
    span = text[candidate.start : candidate.end]
    before = text[max(0, candidate.start - _REACH) : candidate.start] or f"{label} "
    if candidate.type == "address":
        return bool(_STREET.match(span))
    if tier(candidate.type) != "A":
        return True
    if candidate.type != "name":
        return bool(_PERSON_PRECEDES.search(before) and _EMPLOYMENT.search(before))
    if _WHOLE_NAME.fullmatch(span):
        return candidate.score >= _SURE_OF_A_WHOLE_NAME
    least_score = _SURE_OF_A_WHOLE_NAME if _INTRODUCTION.search(before) else _SURE_OF_ONE_WORD
    return bool(_CAPITALISED.match(span)) and candidate.score >= least_score
