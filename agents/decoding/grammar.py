"""Compiles choices and rules into a grammar, in the notation that both xgrammar (in vLLM) and llama.cpp read."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, lru_cache

import numpy as np

from agents.decoding.automata import DEAD, START, compile_shape
from protocols.errors import InputError
from protocols.models import Options, Rules, Shape
from protocols.words import WORD, fold, words_of

__all__ = ["grammar_for"]

_MAX_CHARACTERS = 4_000_000
# Conjoining Hangul letters fold together with their neighbours, not one by one.
_JAMO = range(0x1100, 0x1200)
# What may stand between two words: `space` starts another word for the length cap, and `joint` does not.
_SENTENCE = ['space ::= [,;:]? " "', "joint ::= ['\\u002d]", "end ::= [.!?]"]
_FREE_TEXT = [
    "mark ::= [!-/:-@\\u005b-`{-~]",
    'space ::= mark{0,3} (" " | "\\n" | "\\n\\n") mark{0,3}',
    "joint ::= mark{1,3}",
    "end ::= mark{0,3}",
]

_Phrase = tuple[str, ...]


def grammar_for(options: Options) -> str | None:
    """Every text of the grammar meets the rules. A shape stands for all the other rules.

    Without one, a text has no combining marks, and no punctuation beyond ASCII.
    """
    if options.choices:
        return f"root ::= {' | '.join(map(_literal, options.choices))}\n"
    if options.rules.shape:
        return _from_shape(options.rules.shape)
    return None if options.rules == Rules() else _compile(options.rules, options.sentence is not None)


@lru_cache(8)
def _compile(rules: Rules, sentence: bool) -> str:
    """A state is the start of a banned phrase that the text ends in, and how many more words there is room for."""
    phrases = {words_of(phrase) for phrase in rules.banned} - {()}
    starts = {phrase[:length] for phrase in phrases for length in range(len(phrase))} | {()}
    watched = {word for phrase in phrases for word in phrase}
    spellings = _spellings(rules.vocabulary, watched)
    lines = [*(_SENTENCE if sentence else _FREE_TEXT)]
    if rules.vocabulary is None:
        lines += _any_word_but(watched)
    lines += [f"w{number} ::= {rule}" for number, rule in enumerate(spellings.values())]
    steps = {start: _steps(start, spellings, phrases, starts) for start in sorted(starts)}
    numbers = {start: number for number, start in enumerate(steps)}
    for start, choices in steps.items():
        lines += [f"g{numbers[start]}-{numbers[to]} ::= {' | '.join(words)}" for to, words in choices.items()]
    for start, left in itertools.product(steps, range(1, (rules.max_words or 1) + 1)):
        name, ends = f"{numbers[start]}-{left}", ["end"]
        if steps[start]:
            lines.append(
                f"s{name} ::= "
                + " | ".join(f"g{numbers[start]}-{numbers[to]} e{numbers[to]}-{left}" for to in steps[start])
            )
            ends += [f"joint s{name}"] if rules.vocabulary is None else []
            ends += [f"space s{numbers[start]}-{left - bool(rules.max_words)}"] if left > bool(rules.max_words) else []
        lines.append(f"e{name} ::= {' | '.join(ends)}")
    if not steps[()]:
        raise InputError("The constraints leave no word to write. Allow more words.")
    return _bounded([f"root ::= s0-{rules.max_words or 1}", *lines])


@lru_cache(16)
def _from_shape(shape: Shape) -> str:
    """A rule for each state of the shape's automaton, and one for each set of characters that leads out of a state."""
    automaton, lines = compile_shape(shape), [f"root ::= s{START}"]
    edges = [*automaton.bounds.tolist(), sys.maxunicode + 1]
    classes: dict[bytes, str] = {}
    for state in sorted({START, *automaton.table.ravel().tolist()} - {DEAD}):
        row, ways = automaton.table[state], (['""'] if automaton.may_stop[state] else [])
        for target in sorted(set(row.tolist()) - {DEAD}):
            if (key := (row == target).tobytes()) not in classes:
                classes[key] = f"c{len(classes)}"
                runs = np.flatnonzero(np.diff((row == target)[automaton.symbols], prepend=0, append=0)).reshape(-1, 2)
                spans = "".join(f"\\U{edges[first]:08x}-\\U{edges[after] - 1:08x}" for first, after in runs)
                lines.append(f"{classes[key]} ::= [{spans}]")
            ways.append(f"{classes[key]} s{target}")
        lines.append(f"s{state} ::= {' | '.join(ways)}")
    return _bounded(lines)


def _bounded(lines: Iterable[str]) -> str:
    grammar = "\n".join([*lines, ""])
    if len(grammar) > _MAX_CHARACTERS:
        raise InputError(
            "The word lists are too long to enforce on a server. Shorten them, or pass --constraints check."
        )
    return grammar


def _spellings(vocabulary: Collection[str] | None, watched: Collection[str]) -> dict[_Phrase, str]:
    """Group what may be written by the words that it holds. All that no ban looks at is one group, that of `("",)`."""
    if vocabulary is None:
        return {("",): "other"} | {
            (word,): _literal(word) + " | " + _literal(word.capitalize())
            for word in sorted(watched)
            if fold(word.capitalize()) == word
        }
    groups: dict[_Phrase, set[str]] = defaultdict(set)
    for entry in vocabulary:
        if words := words_of(entry):
            forms = {form for form in (entry, entry.capitalize()) if words_of(form) == words}
            groups[words if any(word in watched for word in words) else ("",)] |= forms
    return {words: " | ".join(map(_literal, sorted(forms))) for words, forms in sorted(groups.items())}


def _steps(
    start: _Phrase, spellings: Iterable[_Phrase], phrases: Collection[_Phrase], starts: Collection[_Phrase]
) -> dict[_Phrase, list[str]]:
    """The groups that complete no banned phrase from here, by the state that they lead to."""
    steps: dict[_Phrase, list[str]] = defaultdict(list)
    for number, words in enumerate(spellings):
        text = start + words
        if not any(text[first:last] in phrases for first, last in itertools.combinations(range(len(text) + 1), 2)):
            steps[next(text[first:] for first in range(len(text) + 1) if text[first:] in starts)].append(f"w{number}")
    return dict(steps)


def _any_word_but(words: Collection[str]) -> Iterator[str]:
    """Walk the tree of these words' beginnings. A word may end anywhere but at one of them, or leave the tree."""
    stems = sorted({word[:length] for word in words for length in range(len(word) + 1)} | {""})
    numbers = {stem: number for number, stem in enumerate(stems)}
    used = set("".join(words))
    near = {folded: letters for folded, letters in _letters().items() if folded[0] in used}
    far = [letter for folded, letters in _letters().items() if folded not in near for letter in letters]
    classes = {folded: f"c{number}" for number, folded in enumerate(near)}
    yield "other ::= t0"
    yield f"far ::= {_class(far)}"
    yield f"rest ::= {_class(itertools.chain(*_letters().values()))}*"
    yield from (f"{classes[folded]} ::= {_class(letters)}" for folded, letters in near.items())
    for stem in stems:
        inward = [folded for folded in near if stem + folded in numbers]
        outward = ["far", *(name for folded, name in classes.items() if folded not in inward)]
        ways = [
            f"{classes[each]} t{numbers[stem + each]}" + ("?" if stem + each not in words else "") for each in inward
        ]
        yield f"t{numbers[stem]} ::= " + " | ".join([f"({' | '.join(outward)}) rest", *ways])


@cache
def _letters() -> dict[str, list[str]]:
    """The letters and digits of the Basic Multilingual Plane, by what they fold to."""
    letters: dict[str, list[str]] = defaultdict(list)
    for letter in map(chr, range(0x10000)):
        if WORD.fullmatch(letter) and (folded := fold(letter)).isalnum() and ord(folded[0]) not in _JAMO:
            letters[folded].append(letter)
    return dict(letters)


def _class(letters: Iterable[str]) -> str:
    runs = itertools.groupby(enumerate(sorted(map(ord, letters))), lambda pair: pair[1] - pair[0])
    spans = ([point for _, point in run] for _, run in runs)
    return "[" + "".join(f"\\u{span[0]:04x}" + (f"-\\u{span[-1]:04x}" if len(span) > 1 else "") for span in spans) + "]"


def _literal(text: str) -> str:
    return '"' + "".join(each if each.isascii() and each.isalnum() else f"\\U{ord(each):08x}" for each in text) + '"'
