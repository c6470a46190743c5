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

_KEYWORD_COUNT = 3
_LONGEST_KEYWORD = 30
# On Zipf's scale, no word is as common as the first. A word that is not known is taken to be middling.
_COMMONEST_ZIPF = 8
_UNKNOWN_ZIPF = 4


class Question(Record):
    """A question and its answer. If it has `choices`, which `text` lists too, the answer is a letter."""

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
    """Hash the questions' content, so that a file which is saved another way resumes the same run."""
    return hashlib.sha256("".join(question.model_dump_json() for question in questions).encode()).hexdigest()


def keywords_of(question: Question) -> tuple[str, ...]:
    """A question's own keywords, or else the words of its text that are most repeated and least common in English."""
    if question.keywords:
        return question.keywords
    from wordfreq import get_frequency_dict, zipf_frequency

    counts = Counter(word for word in folded_words(question.text) if len(word) <= _LONGEST_KEYWORD)
    known_words = get_frequency_dict("en")

    def weight(word: str) -> tuple[bool, float]:
        frequency = zipf_frequency(word, "en") if word in known_words else _UNKNOWN_ZIPF
        is_real_word = word.isalpha() and len(word) > 2
        return is_real_word, counts[word] * (_COMMONEST_ZIPF - frequency)

    return tuple(sorted(counts, key=weight, reverse=True)[:_KEYWORD_COUNT])
