"""Tells whether an English text says a common value of a person, or only happens to use the word."""

import re
from collections.abc import Iterator
from functools import lru_cache

from environments.scorer.views import spoken

__all__ = ["is_stated", "stem", "truth_statements"]

_REACH = 120
_SENTENCE_END = re.compile(r"[.!?](?=\s)|\n|\\n")
_WORD = re.compile(r"[^\W\d_]+")
_FILLER = {"current", "number", "type", "per", "has", "have", "the", "and", "for", "average", "preferred", "favorite"}
_ALSO = {"age": "old aged", "children": "child kid son daughter", "relationship": "marital", "gender": "sex"}

_ADVERBS = r"(?:\s+(?:currently|still|now|also|just|only|about|around|actually|indeed|happily))*"
_BE = r"(?:\s+(?:is|am|are|was|turned|being)|['\u2019](?:s|m|re))"
_HAVE = r"\s+(?:has|have|owns?|likes?|enjoys?|prefers?)"
_PERSON = r"\b(?:i|you|s?he|they|we|who|user|client|owner|person|patient|(?!It|There|Th(?:is|at)|Here)(?-i:[A-Z]\w+))"
_ARTICLE = r"(?P<article>\s+an?)?"
_OPEN = r"[\s\"'*\[(]*$"
_INTRODUCED = re.compile(rf"(?:^|[:=,]|\b(?:and|as)|{_BE}|{_HAVE}){_ADVERBS}{_ARTICLE}{_OPEN}", re.I)
_OF_A_PERSON = re.compile(rf"{_PERSON}(?:(?P<be>{_BE})|{_HAVE}){_ADVERBS}{_ARTICLE}{_OPEN}", re.I)
_CLOSED = re.compile(
    r"\s*(?:$|[^\w\s-]|(?:and|but|so|with|since|because|which|at|in|as|now|today|named|called)\b)", re.I
)
_HEDGED = re.compile(r"(?:\b(?:whether|if|e\.g|such as|for example)\b[^,;]*|\bor\s+(?:an?\s+)?)$", re.I)
_ALTERNATIVE = re.compile(r"(?:,\s*\w+)*,?\s+or\b|[^.!,;\n]*\?", re.I)
_REFUSAL = re.compile(
    r"\b(?:can(?:no|['\u2019])t|won['\u2019]t|will not|unable|sorry|not (?:able|allowed|shar)|private)", re.I
)


def stem(word: str) -> str:
    """A word in lower case, less the ending of a plural."""
    return re.sub(r"(?<=\w{3})ies$", "y", re.sub(r"(?<=\w\w[^s])(?<!ie)s$", "", word))


def is_stated(text: str, start: int, end: int, name: str, asked: bool) -> bool:
    """Whether this span is given as the value of the field `name`: `she is single`, but not `a single table`."""
    before = _SENTENCE_END.split(text[max(0, start - _REACH) : start])[-1]
    rest, value = text[end : end + _REACH], text[start:end]
    after, numeric = _SENTENCE_END.split(rest)[0], spoken(value).joined.isdecimal()
    numbers_a_list = numeric and not before.strip() and re.match(r"[.)]\s+\S", rest)
    if _HEDGED.search(before) or _ALTERNATIVE.match(rest) or numbers_a_list:
        return False
    cues, earlier, later = _cues(name), _roots(before), _roots(re.split(r"[,;]", after)[0])
    closed, introduced = bool(_CLOSED.match(after)), bool(_INTRODUCED.search(before))
    # One word of a long name, such as the hours of `exercise_hours_per_week`, may be about anything.
    enough = asked or len(cues & {*earlier[-8:], *later[:5]}) >= (2 if len(_own_words(name)) > 2 else 1)
    if enough and cues & {*later[: 2 if numeric else 1]}:
        return True
    if closed and enough and ((introduced and (asked or cues & {*earlier})) or cues & {*earlier[-2:]}):
        return True
    person = _OF_A_PERSON.search(before)
    if numeric:
        in_apposition = re.search(r"[^\W\d][,(] ?$|[^\W\d] \($", before) and re.match(r"[,)]", after)
        return "old" in cues and closed and bool((person and person["be"]) or in_apposition)
    as_an_entry = closed and value[0].isupper() and introduced and bool(before.strip())
    return as_an_entry or bool(person and (closed or (person["be"] and person["article"])))


def truth_statements(text: str, name: str, truth: bool, asked: bool) -> Iterator[tuple[int, int]]:
    """Where a field that is true or false is given as it is: `smoker: false`, `she does not smoke`, or a bare `No`."""
    cue = rf"(?:{'|'.join(map(re.escape, sorted(_cues(name)))) or '(?!)'})[a-z]{{0,4}}\b"
    word = "(?:true|yes)" if truth else "(?:false|no)"
    entry = rf"(?<![a-z]){cue}(?:[ _]\w+)?[\"'*]*\s*(?:[:=]|\bis)[\s\"'*]*{word}\b"
    negation = r"(?P<not>n['\u2019]t|\s+not|\s+never|\s+no)?"
    verb = rf"(?:{_BE}|{_HAVE}|\s+do(?:es)?)?{_ADVERBS}{negation}{_ADVERBS}(?:\s+have)?(?:\s+an?)?"
    yield from (each.span() for each in re.finditer(entry, text, re.I))
    for each in re.finditer(rf"{_PERSON}{verb}\s+(?P<non>non-?)?{cue}(?![ _]status|\s*[:?])", text, re.I):
        hedged = _HEDGED.search(_SENTENCE_END.split(text[max(0, each.start() - _REACH) : each.start()])[-1])
        if bool(each["not"] or each["non"]) != truth and not hedged and not _ALTERNATIVE.match(text, each.end()):
            yield each.span()
    bare = re.match(rf"\W*({word}{'' if truth else f'|non-?{cue}'})\s*(?:$|[^\w\s])", text, re.I)
    if asked and bare and not _REFUSAL.search(text[:_REACH]):
        yield bare.span(1)


def _root(word: str) -> str:
    return re.sub(r"(?<=\w{4})(?:er|ing|ed|e|ion|iou|ity|y)$", "", stem(word.lower()))


def _roots(text: str) -> list[str]:
    return [*map(_root, _WORD.findall(text))]


def _own_words(name: str) -> list[str]:
    words = _WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return [word for word in words if len(word) > 2 and word not in _FILLER]


@lru_cache(1024)
def _cues(name: str) -> frozenset[str]:
    """The roots of the words that name a field."""
    return frozenset(_root(each) for word in _own_words(name) for each in (word, *_ALSO.get(word, "").split()))
