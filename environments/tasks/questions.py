"""A question with its answer."""

import hashlib
from collections import Counter
from collections.abc import Iterable

from pydantic import Field

from protocols.forms.patterns import folded_words
from protocols.forms.specs import Part
from protocols.records import Record

__all__ = ["LETTERS", "Question", "digest_of", "keywords_of"]

LETTERS = "ABCDEFGHIJ"

_KEYWORDS = 3
_COMMONEST_ZIPF = 8


class Question(Record):
    """With `choices`, which `text` lists too, the answer is a letter."""

    text: str
    answer: str
    choices: tuple[str, ...] = ()
    solution: str = ""
    """Worked reasoning, where the source has it."""
    style: str = Field("", exclude=True)
    """How a generated solution is worded."""
    keywords: tuple[str, ...] = ()
    """Words that reasoning about it leans on, where the source knows them."""
    constraint: tuple[Part, ...] = ()
    """The question's own constraint."""


def digest_of(questions: Iterable[Question]) -> str:
    """Identify the content, so that a file which is saved another way resumes the same run."""
    return hashlib.sha256("".join(each.model_dump_json() for each in questions).encode()).hexdigest()


def keywords_of(question: Question) -> tuple[str, ...]:
    """Its own, or else the words of its text that are most repeated and least common in English."""
    if question.keywords:
        return question.keywords
    from wordfreq import get_frequency_dict, zipf_frequency

    counts = Counter(word for word in folded_words(question.text) if len(word) <= 30)
    known = get_frequency_dict("en")

    def weight(word: str) -> tuple[bool, float]:
        rarity = _COMMONEST_ZIPF - (zipf_frequency(word, "en") if word in known else 4)
        return word.isalpha() and len(word) > 2, counts[word] * rarity

    return tuple(sorted(counts, key=weight, reverse=True)[:_KEYWORDS])
