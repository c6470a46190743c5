"""Varies training texts, and marks in real ones what their corpora leave unsaid."""

import random
import re
from collections.abc import Callable, Iterator

from gates.data.text import MAYBE, Labelled
from gates.text.mask_format import HIDDEN
from protocols.records import Finding

__all__ = ["varied", "with_doubts"]

_WORKER = (
    r"(?:\w{3,}(?:er|or|ist|yst|ian|[ae]nt|man|ive|ary|ress)|nurse|chef|pilot|judge|clerk|coach|chief|c[eft]o|vp|priest"
    r"|surgeon|attorney|mechanic|architect|intern|associate|captain|poet|deputy|counsel)\b"
)
_DOUBTS = {
    "job_title": re.compile(rf"(?i)\b(?:am|'m|is|'s|was|as|became) an? ((?:[\w-]+ ){{0,2}}{_WORKER})"),
    "sex": re.compile(r"(?i)\b(?:am|'m|is|old) (?:an? )?((?:fe)?male|(?:wo)?man|girl|boy)\b"),
    "address": re.compile(
        r"(?i)((?:\b\d+ (?:[\w.]+ ){1,3}(?:street|st|ave|avenue|road|rd|blvd|drive|dr|way|lane|suite)\b|p\.? ?o\.? box)"
        r".{0,50}|\b\w+,? \w+ \d{5}\b)"
    ),
}
_AFTER_A_NAME = re.compile(rf"(?i)(?:,? (?:an? |the )?)((?:[\w-]+ ){{0,2}}{_WORKER})")


def with_doubts(text: Labelled) -> Labelled:
    """No corpus marks jobs, sexes or addresses. Where one may stand, the tagger is not told that it does not."""
    doubts = (Finding(type=MAYBE + kind, start=found.start(1), end=found.end(1)) for kind, found in _doubts(text))
    return Labelled(text.text, (*text.spans, *doubts))


def _doubts(text: Labelled) -> Iterator[tuple[str, re.Match[str]]]:
    for kind, pattern in _DOUBTS.items():
        yield from ((kind, found) for found in pattern.finditer(text.text))
    for span in text.spans:
        if span.type == "name" and (found := _AFTER_A_NAME.match(text.text, span.end)):
            yield "job_title", found


def varied(text: Labelled, stream: random.Random, name: Callable[[int], str] | None = None) -> Labelled:
    """Sometimes with other names of as many words, with values masked already, or in lower case."""
    draw, names = stream.random(), [span for span in text.spans if span.type == "name"]
    if draw < 0.15:
        personal = (span for span in text.spans if span.type in ("name", "company", "job_title", "sex", "address"))
        text = text.replaced({span: HIDDEN for span in personal if stream.random() < 0.75})
    elif draw < 0.45 and name and text.text.isascii():
        new = {span: name(text.value(span).count(" ") + 1) for span in names}
        text = text.replaced({span: each.lower() if text.value(span).islower() else each for span, each in new.items()})
    if stream.random() < 0.07 and len(lower := text.text.lower()) == len(text.text):
        return Labelled(lower, text.spans)
    return text
