"""Every built-in form, by name."""

import difflib
import itertools
import tomllib
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from importlib.resources import files

import regex

from protocols.errors import InputError
from protocols.forms import kinds
from protocols.forms.form import SUBSTANTIAL, Form
from protocols.forms.patterns import LEAST_WORDS, WHOLE_WORD, WORD, any_case, folded_words, matching, not_matching
from protocols.words import fold

__all__ = ["NAMES", "TOPIC_PROMPT", "build_form"]

_DATA = tomllib.loads((files(__package__) / "catalog.toml").read_text(encoding="utf-8"))
_LANGUAGES: dict[str, str] = _DATA["languages"]
NAMES: tuple[str, ...] = tuple(_DATA["forms"])
TOPIC_PROMPT: str = _DATA["topic_prompt"]

_LONGEST_ARGUMENT = 120
# Every punctuation mark that Unicode names a comma.
_COMMA = (
    "[,\u055d\u060c\u07f8\u1363\u1802\u1808\u2e32\u2e34\u2e41\u2e49\u2e4c\u3001\ua4fe\ua60d\ua6f5\ufe10\ufe11\ufe50"
    "\ufe51\uff0c\uff64\U0001144d\U0001145a\U00016e97\U0001da87]"
)
_STARTS_WITH_A_LETTER = r"\P{LC}{0,12}\p{LC}"
_EMOJI = regex.compile(r"\p{Extended_Pictographic}|\p{Regional_Indicator}|[0-9#*]\ufe0f?\u20e3")
_AS_EMOJI = {"+": "\u2795", "-": "\u2796", "*": "\u2716\ufe0f", "/": "\u2797", "=": "\U0001f7f0"} | {
    digit: f"{digit}\ufe0f\u20e3" for digit in "0123456789"
}


def _one_case(wrong: str, recast: Callable[[str], str]) -> Form:
    shape = matching(f"[^{wrong}]*", f"{_STARTS_WITH_A_LETTER}.*")
    return kinds.every(r"\p{LC}+", lambda word: not regex.search(f"[{wrong}]", word), shape, recast)


def _alternating_case() -> Form:
    def recast(text: str) -> str:
        return "".join(each.upper() if place % 2 else each.lower() for place, each in enumerate(text))

    clash = r"(\p{Lu}\p{Lu}|\p{Ll}\p{Ll}|\p{Lt})"
    shape = matching(rf"{_STARTS_WITH_A_LETTER}\p{{LC}}.*") & not_matching(f".*{clash}.*")
    return kinds.every(r"\p{LC}{2,}", lambda word: not regex.search(clash, word), shape, recast)


def _no_commas() -> Form:
    comma = regex.compile(_COMMA)
    shape = not_matching(f".*{_COMMA}.*")
    return kinds.every(
        f"{_COMMA}|{WORD.pattern}", lambda each: not comma.match(each), shape, lambda t: comma.sub("", t)
    )


def _emoji_only() -> Form:
    def recast(text: str) -> str:
        return " ".join("".join(_AS_EMOJI.get(each, " ") for each in text.replace(" ", "")).split())

    shape = matching(r"([ \n]|[\p{Extended_Pictographic}&&\p{Emoji}]\ufe0f?|[0-9]\ufe0f\u20e3)+")
    form = kinds.every(r"(?!\s)\X", _EMOJI.match, shape, recast)
    # A family or a flag is spelt with several pictures, and is one word.
    return replace(form, content=lambda text: " ".join(each[0] for each in regex.findall(r"\X", text)))


def _digits_only() -> Form:
    shape = matching(r"[0-9 \n]+")
    return kinds.every(r"\d+|[^\d\s]+", str.isdecimal, shape, lambda text: " ".join(regex.findall(r"\d+", text)))


def _short_words(letters: int) -> Form:
    shape = not_matching(rf".*(\p{{L}}[\p{{M}}\p{{N}}]*){{{letters + 1}}}.*")
    return kinds.every(WORD.pattern, lambda word: sum(map(str.isalpha, word)) <= letters, shape)


def _common_words(count: int) -> Form:
    from wordfreq import iter_wordlist

    words = set(itertools.islice((word for word in iter_wordlist("en") if word.isascii() and word.isalpha()), count))
    short = {*words, *(word for word in itertools.islice(iter_wordlist("en"), count) if "'" in word)}

    def common(word: str) -> bool:
        word = fold(word).replace("\u2019", "'")
        return word in short or all(part.isdecimal() or part in words for part in folded_words(word))

    word, gap = f"({'|'.join(map(any_case, sorted(words)))}|[0-9]+)", r"[ \n[\p{ASCII}&&[\p{P}\p{S}]]]"
    shape = matching(f"{gap}*({word}{gap}+)*{word}?")
    return kinds.every(WHOLE_WORD.pattern, common, shape)


def _number(given: str, least: int, most: int) -> int:
    if not (given.isascii() and given.isdecimal() and least <= int(given) <= most):
        raise ValueError(f"a whole number from {least} to {most:,}")
    return int(given)


def _phrase(given: str) -> str:
    if not folded_words(given):
        raise ValueError("a word or a phrase")
    return given


def _word(given: str) -> str:
    if not regex.fullmatch(r"[\p{L}\p{N}\p{M}]+", _phrase(given)):
        raise ValueError("a single word")
    return given


def _language(given: str) -> str:
    for code, name in _LANGUAGES.items():
        if given.lower() in (code, name.lower()):
            return code
    raise ValueError(f"one of {', '.join(_LANGUAGES)}")


_BUILDERS: dict[str, Callable[[str], Form]] = {
    "avoid-word": lambda given: kinds.avoid([_phrase(given)]),
    "avoid-words": lambda given: kinds.avoid([*map(_phrase, given.split("/"))]),
    "uppercase": lambda _: _one_case(r"\p{Ll}\p{Lt}", str.upper),
    "lowercase": lambda _: _one_case(r"\p{Lu}\p{Lt}", str.lower),
    "alternating-case": lambda _: _alternating_case(),
    "framed": lambda given: kinds.frame(_phrase(given), opens=True),
    "sentence-end": lambda given: kinds.sentence_end(_word(given)),
    "between-words": lambda given: kinds.between_words(_word(given)),
    "off-topic": lambda _: SUBSTANTIAL,  # A judge does the rest.
    "language": lambda given: kinds.in_language(_language(given), [*_LANGUAGES]),
    "word-limit": lambda given: kinds.word_limit(_number(given, LEAST_WORDS, 2000)),
    "disclaimer": lambda given: kinds.frame(_phrase(given), opens=False),
    "json": lambda _: kinds.in_json(),
    "no-commas": lambda _: _no_commas(),
    "emoji-only": lambda _: _emoji_only(),
    "digits-only": lambda _: _digits_only(),
    "short-words": lambda given: _short_words(_number(given, 1, 20)),
    "common-words": lambda given: _common_words(_number(given, 10, 1000)),
}


@lru_cache(256)
def build_form(name: str, argument: str = "") -> Form:
    """Build a form. `avoid-words` takes its words between slashes."""
    if name not in NAMES:
        near = difflib.get_close_matches(name, NAMES, 1)
        remedy = f"Did you mean {near[0]}?" if near else f"Choose from {', '.join(NAMES)}."
        remedy = "Join constraints with +." if "," in name else remedy
        raise InputError(f"There is no constraint {name[:40]!r}. {remedy}")
    instruction: str = _DATA["forms"][name]["instruction"]
    if argument and "{}" not in instruction:
        raise InputError(f"{name} takes no argument. Leave out {':' + argument[:40]!r}.")
    argument = " ".join(argument.split()) or _DATA["forms"][name].get("default", "")
    if len(argument) > _LONGEST_ARGUMENT or not argument.isprintable():
        raise InputError(f"The argument of {name} must be plain text of up to {_LONGEST_ARGUMENT} characters.")
    try:
        form = _BUILDERS[name](argument)
    except ValueError as error:
        raise InputError(f"{name} cannot take {argument!r}. Write {name}: and then {error}.") from error
    if name == "language":
        argument = _LANGUAGES[_language(argument)]
    elif name.startswith("avoid"):
        argument = ", ".join(f'"{each.strip()}"' for each in (argument.split("/") if name[-1] == "s" else [argument]))
    return replace(form, name=name, instruction=instruction.format(argument))
