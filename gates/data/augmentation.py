"""Varies training texts, and marks in real ones what their corpora leave unsaid."""

import random
import re
from collections.abc import Callable, Iterator

from wordfreq import zipf_frequency

from gates.data.layouts import BLANK_NAME
from gates.data.text import MAYBE, Labelled
from gates.text.mask_format import HIDDEN
from protocols.records import Finding

__all__ = ["vary", "with_blanks_filled", "with_doubts", "without_links"]

# A word for a worker, known by its ending or from a list.
_WORKER = (
    r"(?:\w{3,}(?:er|or|ist|yst|ian|[ae]nt|man|ive|ary|ress)|nurse|chef|pilot|judge|clerk|coach|chief|c[eft]o|vp|priest"
    r"|surgeon|attorney|mechanic|architect|intern|associate|captain|poet|deputy|counsel)\b"
)
# In each pattern, the first group is the stretch that may have the type.
_DOUBTS = {
    "job_title": re.compile(rf"(?i)\b(?:am|'m|is|'s|was|as|became) an? ((?:[\w-]+ ){{0,2}}{_WORKER})"),
    "sex": re.compile(r"(?i)\b(?:am|'m|is|old) (?:an? )?((?:fe)?male|(?:wo)?man|girl|boy)\b"),
    "address": re.compile(
        r"(?i)((?:\b\d+ (?:[\w.]+ ){1,3}(?:street|st|ave|avenue|road|rd|blvd|drive|dr|way|lane|suite)\b|p\.? ?o\.? box)"
        r".{0,50}|\b\w+,? \w+ \d{5}\b)"
    ),
}
_AFTER_A_NAME = re.compile(rf"(?i)(?:,? (?:an? |the )?)((?:[\w-]+ ){{0,2}}{_WORKER})")
_CAPITALISED = re.compile(r"\b[A-Z][A-Za-z]+")
_SENTENCE_START = re.compile(r"(?:^|[.!?] )\W*$")
_LINKS_AT_THE_END = re.compile(r"(?:\s+https?://\S+)+\s*$")

_HIDDEN_TYPES = ("name", "company", "job_title", "sex", "address")
# The chances that a text is shown as if partly masked already, and that each of its values is then hidden.
_MASKED_TEXT = 0.1
_MASKED_VALUE = 0.75
# The chance that a text gets other names, so that the tagger learns where names stand and not only which they are.
_RENAMED_TEXT = 0.4
_LOWER_CASE_TEXT = 0.06
# Writers of posts leave out capitals, above all those who start without one.
_LOWER_CASE_NAME = 0.08
_LOWER_CASE_NAME_AFTER_NO_CAPITAL = 0.5
_WHOLE_NAME = 0.3
# A link costs a dozen tokens and teaches little, so few are kept.
_LINK_KEPT = 0.2
# A word is common if it occurs 10 times in a million, which is 4 on the Zipf scale.
_COMMON_ZIPF = 4


def with_doubts(text: Labelled) -> Labelled:
    """Mark as doubtful each place where a job, a sex or an address may stand.

    No corpus marks those, and the tagger must not be taught that they are harmless.
    """
    doubts = (
        Finding(type=MAYBE + kind, start=match.start(1), end=match.end(1)) for kind, match in _doubtful_matches(text)
    )
    return Labelled(text.text, (*text.spans, *doubts))


def _doubtful_matches(text: Labelled) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield each type that a stretch may have, with the match whose first group is that stretch."""
    for kind, pattern in _DOUBTS.items():
        yield from ((kind, match) for match in pattern.finditer(text.text))
    for span in text.spans:
        if span.type == "name" and (match := _AFTER_A_NAME.match(text.text, span.end)):
            yield "job_title", match


def with_blanks_filled(
    text: Labelled, stream: random.Random, name: Callable[[int], str], is_name: Callable[[str], bool]
) -> Labelled:
    """Put names in the blanks of a text in which nothing else is marked, and doubt its other capitalised words."""
    lower_case_chance = _LOWER_CASE_NAME_AFTER_NO_CAPITAL if text.text[:1].islower() else _LOWER_CASE_NAME
    lower_case = stream.random() < lower_case_chance
    doubts = _doubts_of_capitals(text.text, is_name)
    names = {}
    for span in text.spans:
        words = 2 if stream.random() < _WHOLE_NAME else 1
        names[span] = name(words).lower() if lower_case else name(words)
    spans = sorted([*text.spans, *doubts], key=lambda span: span.start)
    return Labelled(text.text, tuple(spans)).replaced(names)


def _doubts_of_capitals(text: str, is_name: Callable[[str], bool]) -> Iterator[Finding]:
    """Mark each capitalised word as maybe a firm, and if it is rare or a known name, as maybe a name.

    Firms were not blanked in such a text, and nor were the names of characters in fiction.
    """
    for word in _CAPITALISED.finditer(text):
        if text.startswith(BLANK_NAME, word.start() - 1):
            continue
        common = zipf_frequency(word[0], "en") >= _COMMON_ZIPF
        if common and _SENTENCE_START.search(text, 0, word.start()):
            continue
        yield Finding(type=f"{MAYBE}company", start=word.start(), end=word.end())
        if word[0].istitle() and (not common or is_name(word[0])):
            yield Finding(type=f"{MAYBE}name", start=word.start(), end=word.end())


def without_links(text: Labelled, stream: random.Random) -> Labelled:
    """Usually drop the links that end a post."""
    links = _LINKS_AT_THE_END.search(text.text)
    if not links or stream.random() < _LINK_KEPT:
        return text
    return Labelled(text.text[: links.start()], tuple(span for span in text.spans if span.end <= links.start()))


def vary(text: Labelled, stream: random.Random, name: Callable[[int], str] | None = None) -> Labelled:
    """Sometimes give a text other names, hide its values as if they were masked already, or put it in lower case.

    `name` makes a name with a given number of words.
    """
    draw = stream.random()
    if draw < _MASKED_TEXT:
        personal = (span for span in text.spans if span.type in _HIDDEN_TYPES)
        text = text.replaced({span: HIDDEN for span in personal if stream.random() < _MASKED_VALUE})
    elif draw < _MASKED_TEXT + _RENAMED_TEXT and name and text.text.isascii():
        text = _replace_names(text, name)
    lower = text.text.lower()
    if stream.random() < _LOWER_CASE_TEXT and len(lower) == len(text.text):
        return Labelled(lower, text.spans)
    return text


def _replace_names(text: Labelled, name: Callable[[int], str]) -> Labelled:
    """Replace each name with another of as many words, in the same case."""
    names = {}
    for span in text.spans:
        if span.type != "name":
            continue
        old = text.value(span)
        new = name(old.count(" ") + 1)
        if old.islower():
            new = new.lower()
        elif old.isupper():
            new = new.upper()
        names[span] = new
    return text.replaced(names)
