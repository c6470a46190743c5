"""Finds the answer in a reply, and compares it by letter, by its words, or as mathematics."""

import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Literal

import regex

from environments.tasks.mathematics import same_value, simplest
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
_NOTATION = regex.compile(
    r"\\(?!text|math|boxed|left\b|right\b)[a-zA-Z]{2,}|[\w)}]\^|[\u221a\u03c0]"
    r"|\bsqrt\b|[\[(] *-?[\d.]+ *, *-?[\d.]+ *[\])]"
)
_ALGEBRA = regex.compile(r"(?!.*\p{L}{2})(?=.*[a-z])(?=.*[\w)] *[-+*/=] *[\w(]|\d+[a-z]$)[\w +*/=().-]+")
_WRAPPED = regex.compile(r"\\(?:text\w*|math(?:rm|bf|it)|mbox)\{([^{}]*)\}")
_INLINE = regex.compile(r"\$\$?([^$]+)\$|\\\((.+?)\\\)|\\\[(.+?)\\\]", regex.DOTALL)
_WORDS_BEFORE = regex.compile(r"^(?:(?!pi\b|sqrt\b)[\p{L}']{2,}[ ,:]+|[*\s])*")
_WORDS_AFTER = regex.compile(r"(?<=[\w)}\]]) (?!\w*illion|thousand|hundred)(?:of|\p{L}{4,})(?:,? [\p{L}']+)*$")
_UNIT_POWER = regex.compile(
    r"(?<=[\d}](?:(?: |~|\\[ ,;])++(?:\p{L}+/)?(?:[mcdknµ]?m|s|ft|in|yd|mi|\p{L}{4,})|[mcdk]m"
    r"|(?: |~|\\[ ,;])*\\(?:text|mathrm)\{[\p{L} /]+\}?))\^(?:\{-?\d\}|-?\d\b)"
)
_TERM = regex.compile(
    r"(?:(?:(?<![\d.])[\d.]++)?(?:\\[dt]?frac|\\sqrt|\\pi|\u221a|\u03c0)(?:(\{(?:[^{}]|(?1))*+\})|\d)*+)++"
)
_SENTENCE_END = regex.compile(r"(?<=[.!?])\s+|\n")
_LONGEST_EXPRESSION = 400
_ARTICLES = ("a", "an", "the")
_WORDS_AROUND_AN_ANSWER = 8


def kind_of(question: Question) -> Literal["letter", "number", "text"]:
    """How its answers are compared."""
    value = value_of(_UNIT_POWER.sub("", question.answer))
    return "letter" if question.choices else "text" if value is None else "number"


def marked_answer(reply: str) -> str | None:
    """What a reply sets apart as its answer, by tags, a box, `####` or the word."""
    return next((str(found[-1]).strip() for mark in _MARKS if (found := mark.findall(reply))), None)


def read_answer(reply: str, question: Question) -> str | None:
    """The reply's final answer, spelt in one way for each value. None if it has none of the question's kind."""
    marked = marked_answer(reply)
    text = reply if marked is None else marked
    match kind_of(question):
        case "number":
            text = _UNIT_POWER.sub("", text)
            if expression := _expression(text, marked is not None):
                return simplest(expression) or expression
            value = _number(_WRAPPED.sub(r"\1", text), marked is not None)
            return None if value is None else str(value)
        case "letter":
            return _letter(_WRAPPED.sub(r"\1", text), question.choices)
        case "text" if _is_mathematics(question.answer):
            value = value_of(text)
            return _expression(text, marked is not None, surely=True) if value is None else str(value)
        case "text":
            return _plain(_WRAPPED.sub(r"\1", text)) or None


def is_correct(reply: str, question: Question) -> bool:
    """Whether a reply, which may be a whole solution, ends in the right answer."""
    given, key, kind = read_answer(reply, question), read_answer(question.answer, question), kind_of(question)
    if given is None or key is None or given == key:
        return given is not None and given == key
    if kind == "letter" or (kind == "text" and not _is_mathematics(question.answer)):
        return False
    # Two whole numbers that differ need no algebra, which spares training from it.
    return not all(each.removeprefix("-").isdecimal() for each in (key, given)) and same_value(
        _latex(key), _latex(given)
    )


def holds_working(reply: str, question: Question) -> bool:
    """Whether a reply that was to be the answer alone has other numbers, or more words than an answer needs."""
    numbers, answer = {each.value for each in quantities(reply)}, marked_answer(reply) or reply
    # An expression such as a root is one answer, however many numbers it has.
    single = value_of(answer) is not None or (_NOTATION.search(answer) and "=" not in reply)
    if kind_of(question) == "number" and len(numbers) > 1 and not single:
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
    if answer and (value_of(answer) is not None or _is_mathematics(answer)):
        terms = _TERM.finditer(trace)
        spans += [term.span() for term in terms if same_value(_latex(answer.removeprefix("-")), _latex(term[0]))]
    kept: list[str] = []
    position = 0
    for start, end in sorted(spans):
        # Neighbours become one blank, which then shows no length.
        if not kept or trace[position:start].strip():
            kept += [trace[position:start], REMOVED]
        position = max(position, end)
    return "".join([*kept, trace[position:]])


def _is_mathematics(key: str) -> bool:
    return bool(_NOTATION.search(key) or _ALGEBRA.fullmatch(key))


def _expression(text: str, marked: bool, surely: bool = False) -> str | None:
    """The span of the answer, if it is in mathematical notation, or `surely` meant as such, and no plain number."""
    if value_of(text) is not None:
        return None
    sentences = [each for each in _SENTENCE_END.split(text) if regex.search(r"[\d\\$]", each)] or [text]
    sentence = sentences[0 if marked else -1]
    if (inline := [*_INLINE.finditer(sentence)]) and not regex.search(r"\d", sentence[inline[-1].end() :]):
        sentence = next(filter(None, inline[-1].groups()))
    span = _WORDS_BEFORE.sub("", sentence, count=1).strip().rstrip(".* ")
    span = _WORDS_AFTER.sub("", span) if len(span) <= _LONGEST_EXPRESSION else span
    # A key that is a number is held to the result of a calculation, and any other may be an equation itself.
    span = span if surely else span.rpartition("=")[2].strip()
    return span if (surely or _NOTATION.search(span)) and 0 < len(span) <= _LONGEST_EXPRESSION else None


def _latex(answer: str) -> str:
    """math-verify rounds decimals to six places, and takes a fraction as exact."""
    if regex.fullmatch(r"-?\d{1,30}/\d{1,30}", answer) and 10**30 % (value := Fraction(answer)).denominator == 0:
        return f"{Decimal(value.numerator) / value.denominator:f}"
    answer = re.sub(r"(?<![\\a-zA-Z])pi\b", r"\\pi", answer)
    return re.sub(r"\u221a(\w+)|(?<!\\)sqrt\(([^()]*)\)", lambda root: rf"\sqrt{{{root[1] or root[2]}}}", answer)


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
