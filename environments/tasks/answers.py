"""Finds the answer in a reply, and compares it by letter, by its words, or as mathematics."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Literal

import regex

from environments.tasks.mathematics import same_value, simplest
from environments.tasks.numbers import mentions, quantities, value_of
from environments.tasks.questions import LETTERS, Question
from protocols.forms.form import phrase_indexes
from protocols.forms.patterns import WORD, folded_words

__all__ = [
    "REMOVED", "holds_working", "is_correct", "kind_of", "marked_answer", "most_words", "read_answer", "without_result",
]  # fmt: skip

REMOVED = "[?]"
"""What stands in a trace where its result has been removed."""

# The first of these that a reply has decides, by its last occurrence.
_ANSWER_MARKS = [
    regex.compile(pattern, regex.IGNORECASE)
    for pattern in (
        r"<answer>([^<]{1,500})</answer>",
        r"\\boxed\{((?:[^{}]|\{(?1)?\})++)\}",
        r"(?<!#)#### *([^\s#].*)\s*\Z",
        r"\banswer\**(?: is\b:?|:)[\s*]*(\S.*)",
    )
]
# As in `B`, `(b)` or `Option B: Paris`.
_LEADING_LETTER = regex.compile(r"\W*(?:(?:option|choice) \W*)?([a-j])(?:\W*$|[.):]\W)", regex.IGNORECASE)
_LETTER_IN_PROSE = regex.compile(
    r"""(?x)
    (?<![\w'\u2019])
    (?! [AI][ ]\p{Ll}{3} | I\b['\u2019 ] )  # not the article or the pronoun
    ([A-J]) (?![\w'\u2019])
    """
)
_NOTATION = regex.compile(
    r"""(?x)
      \\ (?!text|math|boxed|left\b|right\b) [a-zA-Z]{2,}          # a LaTeX command that is more than formatting
    | [\w)}] \^                                                   # a power
    | [\u221a\u03c0] | \bsqrt\b                                   # a root, or pi
    | [\[(] [ ]* -?[\d.]+ [ ]* , [ ]* -?[\d.]+ [ ]* [\])]         # an interval or a point
    """
)
_ALGEBRA = regex.compile(
    r"""(?x)
    (?! .* \p{L}{2} )                                     # no word
    (?= .* [a-z] )                                        # a variable
    (?= .* [\w)] [ ]* [-+*/=] [ ]* [\w(] | \d+[a-z]$ )    # an operator, or a term such as 2x
    [\w +*/=().-]+
    """
)
_LATEX_TEXT = regex.compile(r"\\(?:text\w*|math(?:rm|bf|it)|mbox)\{([^{}]*)\}")
_INLINE_MATHEMATICS = regex.compile(r"\$\$?([^$]+)\$|\\\((.+?)\\\)|\\\[(.+?)\\\]", regex.DOTALL)
_WORDS_BEFORE = regex.compile(r"^(?:(?!pi\b|sqrt\b)[\p{L}']{2,}[ ,:]+|[*\s])*")
_WORDS_AFTER = regex.compile(r"(?<=[\w)}\]]) (?!\w*illion|thousand|hundred)(?:of|\p{L}{4,})(?:,? [\p{L}']+)*$")
_POWER_OF_A_UNIT = regex.compile(
    r"""(?x)
    (?<= [\d}] (?:
        (?:[ ]|~|\\[ ,;])++ (?:\p{L}+/)? (?:[mcdknµ]?m|s|ft|in|yd|mi|\p{L}{4,})  # a unit after a space
      | [mcdk]m                                                                  # a length after none
      | (?:[ ]|~|\\[ ,;])* \\(?:text|mathrm) \{ [\p{L} /]+ \}?                   # a unit as LaTeX's text
    ))
    \^ (?: \{-?\d\} | -?\d\b )
    """
)
_LATEX_TERM = regex.compile(
    r"""(?x) (?:
        (?: (?<![\d.]) [\d.]++ )?                          # a factor
        (?: \\[dt]?frac | \\sqrt | \\pi | \u221a | \u03c0 )
        (?: ( \{ (?:[^{}]|(?1))*+ \} ) | \d )*+            # its arguments, whose braces may be nested
    )++"""
)
_SENTENCE_END = regex.compile(r"(?<=[.!?])\s+|\n")
_WORD_OR_SIGN = regex.compile(
    "|".join(
        (
            WORD.pattern,
            r"[\p{Sm}^/#]",  # A mathematical sign.
            r"(?<!\w)-(?=\w)|(?<=\w)-(?![\w-])",  # A minus before or after a word, but no hyphen.
            r"(?<=\d)!",  # A factorial.
        )
    ),
    regex.V1,
)
# A longer text is a piece of working, which would keep math-verify busy for long.
_LONGEST_EXPRESSION = 400
_ARTICLES = ("a", "an", "the")
# Enough for a sentence such as "The answer is ...", and too few for any working.
_WORDS_AROUND_AN_ANSWER = 8


def kind_of(question: Question) -> Literal["letter", "number", "text"]:
    """Tell whether a question's answers are compared as the letter of a choice, as a number, or as text."""
    if question.choices:
        return "letter"
    if value_of(_POWER_OF_A_UNIT.sub("", question.answer)) is None:
        return "text"
    return "number"


def marked_answer(reply: str) -> str | None:
    """Find what a reply sets apart as its answer: by tags, a box, `####` or the word "answer"."""
    for mark in _ANSWER_MARKS:
        if answers := mark.findall(reply):
            return str(answers[-1]).strip()
    return None


def read_answer(reply: str, question: Question) -> str | None:
    """Find a reply's final answer, and spell it in one way for each value. None if it has none of the right kind."""
    marked = marked_answer(reply)
    is_marked = marked is not None
    text = reply if marked is None else marked
    match kind_of(question):
        case "number":
            text = _POWER_OF_A_UNIT.sub("", text)
            if expression := _find_expression(text, is_marked):
                return simplest(expression) or expression
            value = _find_number(_unwrap_latex_text(text), is_marked)
            return None if value is None else str(value)
        case "letter":
            return _find_letter(_unwrap_latex_text(text), question.choices)
        case "text" if _is_mathematics(question.answer):
            value = value_of(text)
            if value is not None:
                return str(value)
            return _find_expression(text, is_marked, expects_expression=True)
        case "text":
            return _normalise_words(_unwrap_latex_text(text)) or None


def is_correct(reply: str, question: Question) -> bool:
    """Whether a reply, which may be a whole solution, ends in the right answer."""
    answer = read_answer(reply, question)
    key = read_answer(question.answer, question)
    if answer is None or key is None:
        return False
    if answer == key:
        return True
    kind = kind_of(question)
    if kind == "letter" or (kind == "text" and not _is_mathematics(question.answer)):
        return False
    # Two whole numbers that differ need no algebra, which spares training from it.
    if key.removeprefix("-").isdecimal() and answer.removeprefix("-").isdecimal():
        return False
    return same_value(_to_latex(key), _to_latex(answer))


def holds_working(reply: str, question: Question) -> bool:
    """Whether a reply that was to be the answer alone has other numbers, or more words than an answer needs."""
    values = {number.value for number in quantities(reply)}
    answer = marked_answer(reply) or reply
    # An expression such as a root is one answer, however many numbers it has.
    is_one_answer = value_of(answer) is not None or (_NOTATION.search(answer) and "=" not in reply)
    if kind_of(question) == "number" and len(values) > 1 and not is_one_answer:
        return True
    return len(folded_words(reply)) > most_words(question)


def most_words(question: Question) -> int:
    """How many words a reply that is only the answer can have."""
    longest = max(len(folded_words(answer)) for answer in (question.answer, *question.choices))
    return longest + _WORDS_AROUND_AN_ANSWER


def without_result(trace: str, answer: str | None, question: Question) -> str:
    """Put `REMOVED` in place of every mention of an answer that `read_answer` gave: for a letter, of its choice too."""
    spans: list[tuple[int, int]] = []
    if answer and question.choices:
        spans += _find_mentions_of_letter(trace, answer)
        answer = question.choices[LETTERS.index(answer)]
    if answer:
        spans += _find_mentions(trace, answer)
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        # Neighbours become one blank, which then shows no length.
        if not pieces or trace[position:start].strip():
            pieces += [trace[position:start], REMOVED]
        position = max(position, end)
    return "".join([*pieces, trace[position:]])


def _find_mentions_of_letter(trace: str, letter: str) -> list[tuple[int, int]]:
    """Find a choice's letter: as a capital by itself, and in either case after a bracket or a word such as `option`."""
    alone = rf"(?<![\w'\u2019]){letter}(?![\w'\u2019])"
    introduced = rf"(?i:(?<=\(|(?:option|choice|answer|answer is):? ){letter}\b)"
    return [match.span() for match in regex.finditer(f"{alone}|{introduced}", trace)]


def _find_mentions(trace: str, answer: str) -> Iterator[tuple[int, int]]:
    """Find an answer in a trace: a number by its size, a text by its words, and either as a term of LaTeX."""
    value = value_of(answer)
    if value is None:
        words = list(WORD.finditer(trace))
        for index in phrase_indexes(folded_words(trace), _normalise_words(answer)):
            yield words[index].span()
    else:
        for number in mentions(trace):
            if abs(number.value) == abs(value):
                yield number.start, number.end
    if value is not None or _is_mathematics(answer):
        for term in _LATEX_TERM.finditer(trace):
            if same_value(_to_latex(answer.removeprefix("-")), _to_latex(term[0])):
                yield term.span()


def _is_mathematics(key: str) -> bool:
    return bool(_NOTATION.search(key) or _ALGEBRA.fullmatch(key))


def _unwrap_latex_text(text: str) -> str:
    """Take LaTeX's commands for plain text off what they wrap."""
    return str(_LATEX_TEXT.sub(r"\1", text))


def _find_expression(text: str, is_marked: bool, expects_expression: bool = False) -> str | None:
    """Find the answer in a text if it is a mathematical expression, and no plain number.

    It must be in mathematical notation, unless the question `expects_expression`. If the text `is_marked` as the
    answer, its first sentence with any mathematics is read, and otherwise its last.
    """
    if value_of(text) is not None:
        return None
    sentences = [sentence for sentence in _SENTENCE_END.split(text) if regex.search(r"[\d\\$]", sentence)] or [text]
    sentence = sentences[0] if is_marked else sentences[-1]
    formulas = list(_INLINE_MATHEMATICS.finditer(sentence))
    if formulas and not regex.search(r"\d", sentence[formulas[-1].end() :]):
        sentence = next(filter(None, formulas[-1].groups()))
    expression = _WORDS_BEFORE.sub("", sentence, count=1).strip().rstrip(".* ")
    if len(expression) <= _LONGEST_EXPRESSION:
        expression = _WORDS_AFTER.sub("", expression)
    # A key that is a number is held to the result of a calculation, and any other may be an equation itself.
    if not expects_expression:
        expression = expression.rpartition("=")[2].strip()
        if not _NOTATION.search(expression):
            return None
    return expression if 0 < len(expression) <= _LONGEST_EXPRESSION else None


def _to_latex(answer: str) -> str:
    """Write an answer as math-verify reads it.

    A fraction that has a finite decimal becomes that, since math-verify rounds decimals but takes a fraction as exact.
    """
    if regex.fullmatch(r"-?\d{1,30}/\d{1,30}", answer):
        fraction = Fraction(answer)
        if 10**30 % fraction.denominator == 0:
            return f"{Decimal(fraction.numerator) / fraction.denominator:f}"
    answer = re.sub(r"(?<![\\a-zA-Z])pi\b", r"\\pi", answer)
    return re.sub(r"\u221a(\w+)|(?<!\\)sqrt\(([^()]*)\)", lambda root: rf"\sqrt{{{root[1] or root[2]}}}", answer)


def _find_number(text: str, is_marked: bool) -> Fraction | None:
    """Find the number that a text gives as its answer.

    That is its last. If the text `is_marked` as the answer, it is its first, or the first after the last equals sign.
    """
    value = value_of(text)
    if value is not None:
        return value
    if is_marked:
        text = text.rpartition("=")[2]
    numbers = quantities(text)
    if not numbers:
        return None
    return numbers[0].value if is_marked else numbers[-1].value


def _find_letter(text: str, choices: Sequence[str]) -> str | None:
    """Find the one choice that a text names, by its letter or by its content. Return its letter, or None."""
    letters = LETTERS[: len(choices)]
    leading = _LEADING_LETTER.match(text)
    if leading and leading[1].upper() in letters:
        return str(leading[1].upper())
    choice_by_letter = dict(zip(letters, choices, strict=True))
    same_in_value = {letter for letter, choice in choice_by_letter.items() if _is_choice(text, choice)}
    # Choices such as 5 km and 5 m have one value, and only their words tell them apart.
    same_in_words = {
        letter for letter in same_in_value if _normalise_words(text) == _normalise_words(choice_by_letter[letter])
    }
    candidates = same_in_words or same_in_value or set(_LETTER_IN_PROSE.findall(text)).intersection(letters)
    return candidates.pop() if len(candidates) == 1 else None


def _is_choice(text: str, choice: str) -> bool:
    """Whether a text is this choice: by its value if the choice is a number, and otherwise by its words."""
    value = value_of(choice)
    if value is None:
        return _normalise_words(text) == _normalise_words(choice)
    return value_of(text) == value


def _normalise_words(text: str) -> str:
    """Reduce a text to its words in lower case, without a first article. Signs that could tell answers apart stay."""
    words = []
    for piece in _WORD_OR_SIGN.findall(text):
        folded = folded_words(piece)
        words.append(folded[0] if folded else piece)
    if len(words) > 1 and words[0] in _ARTICLES and words[1].isalpha():
        words = words[1:]
    return " ".join(words)
