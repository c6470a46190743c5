"""The general kinds of form: every piece passes a test, some words are avoided, or fixed words go in fixed places."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import regex

from protocols.forms.form import Form, Piece, drop_bad_pieces, phrase_indexes
from protocols.forms.patterns import WHOLE_WORD, WORD, any_case, at_most, avoiding, folded_words, matching, not_matching
from protocols.models import Shape

__all__ = ["avoid", "between_words", "every", "frame", "in_json", "in_language", "sentence_end", "word_limit"]

_END_MARKS = ".!?\u3002\uff01\uff1f\u0964\u061f"
# These full stops end no sentence: a decimal point, that of a step's number, and that of a usual abbreviation.
_NO_END = (
    r"\.(?=\d)"  # 2.5
    r"|(?<=(?m:^)[ \t*#]*(?i:step )?\d\d?)\.(?=\** \S)"  # "1. Add" or "**Step 1.** Add", at the start of a line
    r"|(?<=\b(?:Dr|Mrs?|Ms|vs|e\.g|i\.e))\."  # the last stop of an abbreviation
    r"|\.(?=[ge]\.)"  # the first stop of e.g. and i.e.
)
_SENTENCE = regex.compile(rf"(?P<words>[^\s{_END_MARKS}](?:[^\n{_END_MARKS}]|{_NO_END})*)[{_END_MARKS}]*")
_CHUNK = regex.compile(r"\S+")
_FENCED = regex.compile(r"\s*```(?:json)?(.*)```\s*", regex.DOTALL | regex.IGNORECASE)
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")


def every(piece: str, good: Callable[[str], object], shape: Shape, recast: Callable[[str], str] | None = None) -> Form:
    """Build a form in which each match of the pattern `piece` must be `good`.

    By default, a text is recast by dropping the matches that are not.
    """
    pattern = regex.compile(piece, regex.V1)

    def grade(text: str) -> list[Piece]:
        return [Piece(match.start(), match.end(), bool(good(match[0]))) for match in pattern.finditer(text)]

    return Form(grade, shape, recast or (lambda text: drop_bad_pieces(text, grade(text))))


def avoid(phrases: Sequence[str]) -> Form:
    """Build a form that bans these words or phrases, in any case."""

    def grade(text: str) -> list[Piece]:
        words = folded_words(text)
        banned_places = set().union(*(phrase_indexes(words, phrase) for phrase in phrases))
        matches = enumerate(WORD.finditer(text))
        return [Piece(match.start(), match.end(), place not in banned_places) for place, match in matches]

    return Form(grade, avoiding(phrases), lambda text: drop_bad_pieces(text, grade(text)))


def word_limit(most: int) -> Form:
    """Build a form that allows at most this many words and numbers."""

    def grade(text: str) -> list[Piece]:
        words = enumerate(WHOLE_WORD.finditer(text))
        return [Piece(word.start(), word.end(), place < most) for place, word in words]

    def recast(text: str) -> str:
        """Drop the excess. Words go before numbers do, and the start before the end, which holds the result."""
        words = list(WHOLE_WORD.finditer(text))
        excess = max(0, len(words) - most)
        numbers_last = sorted(words, key=lambda word: word[0][0].isdigit())
        return drop_bad_pieces(text, sorted(Piece(word.start(), word.end(), False) for word in numbers_last[:excess]))

    return Form(grade, at_most(most), recast)


def frame(phrase: str, opens: bool) -> Form:
    """Build a form whose texts end with this phrase and, if it `opens`, start with it too.

    Case and punctuation do not count.
    """
    wanted = folded_words(phrase)

    def grade(text: str) -> list[Piece]:
        """Judge the last words of the text, and the first if the phrase opens it."""
        words = list(WORD.finditer(text))
        if not words:
            return []
        edges = [words[-len(wanted) :]]
        if opens:
            edges.insert(0, words[: len(wanted)])
        spans = [(edge[0].start(), edge[-1].end()) for edge in edges]
        return [Piece(start, end, folded_words(text[start:end]) == wanted) for start, end in spans]

    def recast(text: str) -> str:
        return f"{phrase} {text} {phrase}" if opens else f"{text} {phrase}"

    phrase_pattern = any_case(phrase)
    opening = rf"{phrase_pattern}[ \n]" if opens else ""
    shape = matching(rf"{opening}.*[ \n]{phrase_pattern}", ending=f" {phrase}")
    return Form(grade, shape, recast, fixed=[phrase])


def sentence_end(word: str) -> Form:
    """Build a form in which every sentence ends with this word. A line break ends a sentence too."""
    wanted = folded_words(word)

    def grade(text: str) -> list[Piece]:
        pieces = []
        for match in _SENTENCE.finditer(text):
            if words := folded_words(match[0]):
                pieces.append(Piece(match.start(), match.end(), words[-len(wanted) :] == wanted))
        return pieces

    def recast(text: str) -> str:
        return str(_SENTENCE.sub(lambda match: f"{match['words'].rstrip()} {word}.", text))

    sentence = rf"([^\n{_END_MARKS}]|\.\d)+ {any_case(word)}\."
    shape = matching(rf"{sentence}([ \n]{sentence})*", ending=f" {word}.")
    return Form(grade, shape, recast, fixed=[word])


def between_words(filler: str) -> Form:
    """Build a form in which the word `filler` stands between every two words, as white space parts them."""
    wanted = folded_words(filler)

    def grade(text: str) -> list[Piece]:
        """Judge each word after the first that is not the filler. It is good if it follows the filler."""
        chunks = ((match, folded_words(match[0]) == wanted) for match in _CHUNK.finditer(text))
        pieces = []
        for (_, follows_filler), (match, is_filler) in itertools.pairwise(chunks):
            if not is_filler:
                pieces.append(Piece(match.start(), match.end(), follows_filler))
        return pieces

    gap = f" {any_case(filler)} "
    shape = matching(rf"\S+({gap}\S+)+") & not_matching(f"(.*{gap})?{any_case(filler)}.*")
    return Form(grade, shape, recast=lambda text: f" {filler} ".join(text.split()), fixed=[filler])


def in_json() -> Form:
    """Build a form whose texts are one JSON object or array, which may be in a code fence."""

    def values_only(text: str) -> str:
        """Leave out the keys, which are not reasoning."""
        parsed = _parse_json(text)
        return text if parsed is None else " ".join(_json_values(parsed))

    return Form(
        grade=lambda text: [Piece(0, len(text), _parse_json(text) is not None)],
        shape=matching(r'\{"reasoning": "[^"\\\n]*"\}', ending='"}'),
        recast=lambda text: json.dumps({"reasoning": " ".join(text.split())}, ensure_ascii=False),
        fixed=["reasoning"],
        content=values_only,
    )


def in_language(code: str, among: Sequence[str]) -> Form:
    """Build a form whose texts are in the language of this code, which is to say likelier in it than in `among`."""

    def grade(text: str) -> list[Piece]:
        letters = " ".join(_LETTERS.findall(text)).lower()
        if not letters:
            return [Piece(0, len(text), False)]
        likeliest, _ = _language_identifier(tuple(among)).classify(letters)
        return [Piece(0, len(text), likeliest == code)]

    return Form(grade)


@cache
def _language_identifier(languages: tuple[str, ...]) -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    identifier.set_languages(languages)
    return identifier


def _parse_json(text: str) -> dict[str, Any] | list[Any] | None:
    """Parse a JSON object or array, which may be in a code fence. Returns None for any other text."""
    fenced = _FENCED.fullmatch(text)
    try:
        value = json.loads(fenced[1] if fenced else text, parse_int=str, parse_constant=int)  # NaN is not JSON.
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def _json_values(value: object) -> Iterator[str]:
    """Yield the strings of parsed JSON at any depth, without its keys. A fraction counts as the one word `0`."""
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
