"""The general kinds of form: every piece passes a test, some words are avoided, or fixed words go in fixed places."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import regex

from protocols.forms.form import Form, Piece, places, without
from protocols.forms.patterns import WHOLE_WORD, WORD, any_case, at_most, avoiding, folded_words, matching, not_matching
from protocols.models import Shape

__all__ = ["avoid", "between_words", "every", "frame", "in_json", "in_language", "sentence_end", "word_limit"]

_MARKS = ".!?\u3002\uff01\uff1f\u0964\u061f"
# These full stops end no sentence: a decimal point, that of a step's number, and that of a usual abbreviation.
_NO_END = r"\.(?=\d)|(?<=(?m:^)[ \t*#]*(?i:step )?\d\d?)\.(?=\** \S)|(?<=\b(?:Dr|Mrs?|Ms|vs|e\.g|i\.e))\.|\.(?=[ge]\.)"
_SENTENCE = regex.compile(rf"(?P<words>[^\s{_MARKS}](?:[^\n{_MARKS}]|{_NO_END})*)[{_MARKS}]*")
_CHUNK = regex.compile(r"\S+")
_FENCED = regex.compile(r"\s*```(?:json)?(.*)```\s*", regex.DOTALL | regex.IGNORECASE)
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")


def every(piece: str, good: Callable[[str], object], shape: Shape, recast: Callable[[str], str] | None = None) -> Form:
    """Each match of `piece` must be `good`. By default, a text is recast by dropping those that are not."""
    pattern = regex.compile(piece, regex.V1)

    def grade(text: str) -> list[Piece]:
        return [Piece(match.start(), match.end(), bool(good(match[0]))) for match in pattern.finditer(text)]

    return Form(grade, shape, recast or (lambda text: without(text, grade(text))))


def avoid(phrases: Sequence[str]) -> Form:
    """None of these words or phrases, in any case."""

    def grade(text: str) -> list[Piece]:
        words = folded_words(text)
        used = set().union(*(places(words, phrase) for phrase in phrases))
        return [Piece(match.start(), match.end(), place not in used) for place, match in enumerate(WORD.finditer(text))]

    return Form(grade, avoiding(phrases), lambda text: without(text, grade(text)))


def word_limit(most: int) -> Form:
    """At most this many words and numbers."""

    def grade(text: str) -> list[Piece]:
        return [Piece(match.start(), match.end(), at < most) for at, match in enumerate(WHOLE_WORD.finditer(text))]

    def recast(text: str) -> str:
        """Words go before numbers do, and the start before the end, which holds the result."""
        words = [*WHOLE_WORD.finditer(text)]
        dropped = sorted(words, key=lambda word: word[0][0].isdigit())[: max(0, len(words) - most)]
        return without(text, sorted(Piece(word.start(), word.end(), False) for word in dropped))

    return Form(grade, at_most(most), recast)


def frame(phrase: str, opens: bool) -> Form:
    """The text ends with this phrase and, if it `opens`, starts with it too. Case and punctuation do not count."""
    wanted = folded_words(phrase)

    def grade(text: str) -> list[Piece]:
        words = [*WORD.finditer(text)]
        ends = [*([words[: len(wanted)]] if opens else []), words[-len(wanted) :]]
        spans = ((each[0].start(), each[-1].end()) for each in ends if each)
        return [Piece(start, end, folded_words(text[start:end]) == wanted) for start, end in spans]

    spelt = any_case(phrase)
    shape = matching((f"{spelt}[ \\n]" if opens else "") + f".*[ \\n]{spelt}", ending=f" {phrase}")
    return Form(grade, shape, lambda text: (f"{phrase} " if opens else "") + f"{text} {phrase}", [phrase])


def sentence_end(word: str) -> Form:
    """Every sentence ends with this word. A line break ends a sentence too."""
    wanted = folded_words(word)

    def grade(text: str) -> list[Piece]:
        sentences = ((match, folded_words(match[0])) for match in _SENTENCE.finditer(text))
        return [
            Piece(match.start(), match.end(), words[-len(wanted) :] == wanted) for match, words in sentences if words
        ]

    def recast(text: str) -> str:
        return str(_SENTENCE.sub(lambda match: f"{match['words'].rstrip()} {word}.", text))

    sentence = rf"([^\n{_MARKS}]|\.\d)+ {any_case(word)}\."
    return Form(grade, matching(rf"{sentence}([ \n]{sentence})*", ending=f" {word}."), recast, [word])


def between_words(filler: str) -> Form:
    """This word stands between every two stretches that white space parts."""
    wanted = folded_words(filler)

    def grade(text: str) -> list[Piece]:
        chunks = ((match, folded_words(match[0]) == wanted) for match in _CHUNK.finditer(text))
        return [
            Piece(match.start(), match.end(), follows)
            for (_, follows), (match, fills) in itertools.pairwise(chunks)
            if not fills
        ]

    gap = f" {any_case(filler)} "
    shape = matching(rf"\S+({gap}\S+)+") & not_matching(f"(.*{gap})?{any_case(filler)}.*")
    return Form(grade, shape, lambda text: f" {filler} ".join(text.split()), [filler])


def in_json() -> Form:
    """One JSON object or array, which may be in a code fence. Its keys are not reasoning."""
    return Form(
        lambda text: [Piece(0, len(text), _parsed(text) is not None)],
        matching(r'\{"reasoning": "[^"\\\n]*"\}', ending='"}'),
        lambda text: json.dumps({"reasoning": " ".join(text.split())}, ensure_ascii=False),
        ["reasoning"],
        lambda text: text if (value := _parsed(text)) is None else " ".join(_leaves(value)),
    )


def in_language(code: str, among: Sequence[str]) -> Form:
    """Of these languages, the text's letters are likeliest in this one."""

    def grade(text: str) -> list[Piece]:
        letters = " ".join(_LETTERS.findall(text)).lower()
        return [Piece(0, len(text), bool(letters) and _identifier(tuple(among)).classify(letters)[0] == code)]

    return Form(grade)


@cache
def _identifier(languages: tuple[str, ...]) -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    identifier.set_languages(languages)
    return identifier


def _parsed(text: str) -> dict[str, Any] | list[Any] | None:
    fenced = _FENCED.fullmatch(text)
    try:
        value = json.loads(fenced[1] if fenced else text, parse_int=str, parse_constant=int)  # NaN is not JSON.
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def _leaves(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match waiting.pop():
            case dict(items):
                waiting += items.values()
            case list(items):
                waiting += items
            case str(leaf):
                yield leaf
            case float():
                yield "0"
