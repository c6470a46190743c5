"""Reads the answer out of a reply, and compares answers by value, by letter or by their words."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

import regex

from environments.tasks.numbers import mentions, quantities, value_of
from environments.tasks.questions import LETTERS, Question
from protocols.forms.form import places
from protocols.forms.patterns import WORD, folded_words

__all__ = [
    "REMOVED", "holds_working", "is_correct", "kind_of", "marked_answer", "most_words", "read_answer", "without_result",
]  # fmt: skip

REMOVED = "[?]"

# The first of these that a reply has decides, by its last occurrence.
_MARKS = [
    regex.compile(pattern, regex.IGNORECASE)
    for pattern in (
        r"<answer>([^<]{1,500})</answer>",
        r"\\boxed\{((?:[^{}]|\{(?1)?\})++)\}",
        r"(?<!#)#### *([^\s#].*)\s*\Z",
        r"\banswer\**(?: is\b:?|:)[\s*]*(\S.*)",
    )
]
_LETTER_ALONE = regex.compile(r"\W*(?:(?:option|choice) \W*)?([a-j])(?:\W*$|[.):]\W)", regex.IGNORECASE)
_LETTER = regex.compile(r"(?<![\w'\u2019])(?![AI] \p{Ll}{3}|I\b['\u2019 ])([A-J])(?![\w'\u2019])")
_ARTICLES = ("a", "an", "the")
_WORDS_AROUND_AN_ANSWER = 8


def kind_of(question: Question) -> Literal["letter", "number", "text"]:
    """How its answers are compared."""
    return "letter" if question.choices else "text" if value_of(question.answer) is None else "number"


def marked_answer(reply: str) -> str | None:
    """What a reply sets apart as its answer, by tags, a box, `####` or the word."""
    return next((str(found[-1]).strip() for mark in _MARKS if (found := mark.findall(reply))), None)


def read_answer(reply: str, question: Question) -> str | None:
    """The reply's final answer, spelt in one way for each value. None if it has none of the question's kind."""
    marked = marked_answer(reply)
    text = reply if marked is None else marked
    match kind_of(question):
        case "number":
            value = _number(text, marked is not None)
            return None if value is None else str(value)
        case "letter":
            return _letter(text, question.choices)
        case "text":
            return _plain(text) or None


def is_correct(reply: str, question: Question) -> bool:
    """Whether a reply, which may be a whole solution, ends in the right answer."""
    return (given := read_answer(reply, question)) is not None and given == read_answer(question.answer, question)


def holds_working(reply: str, question: Question) -> bool:
    """Whether a reply that was to be the answer alone has other numbers, or more words than an answer needs."""
    numbers = {each.value for each in quantities(reply)}
    if kind_of(question) == "number" and len(numbers) > 1 and value_of(marked_answer(reply) or reply) is None:
        return True
    return len(folded_words(reply)) > most_words(question)


def most_words(question: Question) -> int:
    """How long a reply that is only the answer can be."""
    return max(len(folded_words(each)) for each in (question.answer, *question.choices)) + _WORDS_AROUND_AN_ANSWER


def without_result(trace: str, answer: str | None, question: Question) -> str:
    """Blank every mention of an answer that `read_answer` gave: for a letter, its choice too."""
    spans: list[tuple[int, int]] = []
    if answer and question.choices:
        letter = (
            rf"(?<![\w'\u2019]){answer}(?![\w'\u2019])|(?i:(?<=\(|(?:option|choice|answer|answer is):? ){answer}\b)"
        )
        spans += [match.span() for match in regex.finditer(letter, trace)]
        answer = question.choices[LETTERS.index(answer)]
    if answer and (value := value_of(answer)) is not None:
        spans += [(start, end) for each, start, end in mentions(trace) if abs(each) == abs(value)]
    elif answer:
        words = [*WORD.finditer(trace)]
        spans += [words[place].span() for place in places(folded_words(trace), _plain(answer))]
    kept: list[str] = []
    position = 0
    for start, end in sorted(spans):
        # Neighbours become one blank, which then shows no length.
        if not kept or trace[position:start].strip():
            kept += [trace[position:start], REMOVED]
        position = max(position, end)
    return "".join([*kept, trace[position:]])


def _number(text: str, marked: bool) -> Fraction | None:
    """After a mark, the answer comes first, or after the last equals sign. Otherwise it comes last."""
    if (value := value_of(text)) is not None:
        return value
    text = text.rpartition("=")[2] if marked else text
    found = quantities(text)
    return found[0 if marked else -1].value if found else None


def _letter(text: str, choices: Sequence[str]) -> str | None:
    letters = LETTERS[: len(choices)]
    if (alone := _LETTER_ALONE.match(text)) and alone[1].upper() in letters:
        return str(alone[1].upper())
    # Choices such as 5 km and 5 m have one value, and only their words tell them apart.
    pairs = [*zip(letters, choices, strict=True)]
    named = {letter for letter, choice in pairs if _same(text, choice)}
    named = {letter for letter, choice in pairs if letter in named and _plain(text) == _plain(choice)} or named
    named = named or set(_LETTER.findall(text)).intersection(letters)
    return named.pop() if len(named) == 1 else None


def _same(text: str, choice: str) -> bool:
    value = value_of(choice)
    return _plain(text) == _plain(choice) if value is None else value_of(text) == value


def _plain(text: str) -> str:
    """The words, less an article before them. Signs that could tell two answers apart stay."""
    pieces = regex.findall(rf"{WORD.pattern}|[\p{{Sm}}^/#]|(?<!\w)-(?=\w)|(?<=\w)-(?![\w-])|(?<=\d)!", text, regex.V1)
    words = [(folded_words(piece) or (piece,))[0] for piece in pieces]
    return " ".join(words[1:] if len(words) > 1 and words[0] in _ARTICLES and words[1].isalpha() else words)
