"""Compiles choices and rules into a grammar, in the notation that both xgrammar (in vLLM) and llama.cpp read."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, lru_cache

import numpy as np

from agents.decoding.automata import DEAD, START, Automaton, compile_shape
from protocols.errors import InputError
from protocols.models import Array, Options, Rules, Shape
from protocols.words import WORD, fold, words_of

__all__ = ["grammar_for"]

# The whole grammar is sent with every request.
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
# Stands for all the words that are in no banned phrase.
_HARMLESS: _Phrase = ("",)


def grammar_for(options: Options) -> str | None:
    """Return a grammar whose every text keeps to the options' choices or rules, or None if they have neither.

    A shape stands for all the other rules. Without one, a text has no combining marks, and no punctuation beyond ASCII.
    """
    if options.choices:
        return f"root ::= {' | '.join(map(_literal, options.choices))}\n"
    if options.rules.shape:
        return _shape_grammar(options.rules.shape)
    if options.rules == Rules():
        return None
    return _word_grammar(options.rules, options.sentence is not None)


@lru_cache(8)
def _word_grammar(rules: Rules, sentence: bool) -> str:
    """Build the grammar of a vocabulary, banned phrases and a length cap.

    A state is the start of a banned phrase that the text so far ends in. The grammar's rules are named:

    - `wN`: group number N of the words that may be written;
    - `gA-B`: any group that leads from state A to state B;
    - `sA-L`: the rest of the text from the start of a word, in state A with room for L words;
    - `eA-L`: the rest of the text from the end of that word.
    """
    phrases = {words_of(phrase) for phrase in rules.banned} - {()}
    states = {phrase[:length] for phrase in phrases for length in range(len(phrase))} | {()}
    words_in_bans = {word for phrase in phrases for word in phrase}
    groups = _word_groups(rules.vocabulary, words_in_bans)
    transitions = {state: _transitions(state, groups, phrases, states) for state in sorted(states)}
    if not transitions[()]:
        raise InputError("The constraints leave no word to write. Allow more words.")

    lines = [f"root ::= s0-{rules.max_words or 1}"]
    lines += _SENTENCE if sentence else _FREE_TEXT
    if rules.vocabulary is None:
        lines += _any_word_but(words_in_bans)
    lines += [f"w{number} ::= {rule}" for number, rule in enumerate(groups.values())]
    numbers = {state: number for number, state in enumerate(transitions)}
    for state, groups_by_target in transitions.items():
        for target, group_names in groups_by_target.items():
            lines.append(f"g{numbers[state]}-{numbers[target]} ::= {' | '.join(group_names)}")
    for state, groups_by_target in transitions.items():
        lines += _state_rules(numbers[state], [numbers[target] for target in groups_by_target], rules)
    return _join_rules(lines)


def _state_rules(state: int, targets: Collection[int], rules: Rules) -> Iterator[str]:
    """Yield a state's `s` and `e` rules, for each number of words that there may be room for."""
    for room in range(1, (rules.max_words or 1) + 1):
        after_word = ["end"]
        if targets:
            words = " | ".join(f"g{state}-{target} e{target}-{room}" for target in targets)
            yield f"s{state}-{room} ::= {words}"
            if rules.vocabulary is None:
                after_word.append(f"joint s{state}-{room}")
            room_after_space = room - 1 if rules.max_words else room
            if room_after_space:
                after_word.append(f"space s{state}-{room_after_space}")
        yield f"e{state}-{room} ::= {' | '.join(after_word)}"


@lru_cache(16)
def _shape_grammar(shape: Shape) -> str:
    """Build the grammar of a shape: an `s` rule for each state of its automaton, and a `c` rule for each class."""
    automaton = compile_shape(shape)
    lines = [f"root ::= s{START}"]
    class_names: dict[bytes, str] = {}
    for state in sorted({START, *automaton.table.ravel().tolist()} - {DEAD}):
        targets = automaton.table[state]
        alternatives = ['""'] if automaton.may_stop[state] else []
        for target in sorted(set(targets.tolist()) - {DEAD}):
            leads_there = targets == target
            key = leads_there.tobytes()
            if key not in class_names:
                class_names[key] = f"c{len(class_names)}"
                lines.append(f"{class_names[key]} ::= {_class_of_symbols(automaton, leads_there)}")
            alternatives.append(f"{class_names[key]} s{target}")
        lines.append(f"s{state} ::= {' | '.join(alternatives)}")
    return _join_rules(lines)


def _class_of_symbols(automaton: Automaton, is_member: Array) -> str:
    """Write the character class of those of the automaton's symbols for which `is_member` is true."""
    edges = [*automaton.bounds.tolist(), sys.maxunicode + 1]
    changes = np.diff(is_member[automaton.symbols], prepend=0, append=0)
    runs = np.flatnonzero(changes).reshape(-1, 2)
    ranges = "".join(f"\\U{edges[first]:08x}-\\U{edges[after] - 1:08x}" for first, after in runs)
    return f"[{ranges}]"


def _join_rules(lines: Iterable[str]) -> str:
    """Join rules into a grammar, and refuse one that is too long for a server."""
    grammar = "\n".join([*lines, ""])
    if len(grammar) > _MAX_CHARACTERS:
        raise InputError(
            "The word lists are too long to enforce on a server. Shorten them, or pass --constraints check."
        )
    return grammar


def _word_groups(vocabulary: Collection[str] | None, words_in_bans: Collection[str]) -> Mapping[_Phrase, str]:
    """Group what may be written by the words that it holds, and give each group's spellings as a rule's body."""
    if vocabulary is None:
        groups = {_HARMLESS: "other"}
        for word in sorted(words_in_bans):
            if fold(word.capitalize()) == word:
                groups[(word,)] = f"{_literal(word)} | {_literal(word.capitalize())}"
        return groups
    spellings: dict[_Phrase, set[str]] = defaultdict(set)
    for entry in vocabulary:
        if words := words_of(entry):
            group = words if any(word in words_in_bans for word in words) else _HARMLESS
            spellings[group] |= {form for form in (entry, entry.capitalize()) if words_of(form) == words}
    return {group: " | ".join(map(_literal, sorted(forms))) for group, forms in sorted(spellings.items())}


def _transitions(
    state: _Phrase, groups: Iterable[_Phrase], phrases: Collection[_Phrase], states: Collection[_Phrase]
) -> dict[_Phrase, list[str]]:
    """Name the groups that complete no banned phrase after `state`, by the state that they lead to."""
    groups_by_target: dict[_Phrase, list[str]] = defaultdict(list)
    for number, words in enumerate(groups):
        text = state + words
        cuts = range(len(text) + 1)
        if any(text[start:end] in phrases for start, end in itertools.combinations(cuts, 2)):
            continue
        longest_ending = next(text[start:] for start in cuts if text[start:] in states)
        groups_by_target[longest_ending].append(f"w{number}")
    return dict(groups_by_target)


def _any_word_but(words: Collection[str]) -> Iterator[str]:
    """Yield the rules of `other`, which is any word but these.

    The words' prefixes form a tree, with a `t` rule for each. A word may end anywhere in it but at one of `words`.
    Once it leaves the tree, any letters may follow. `far` is the letters that none of `words` has.
    """
    prefixes = sorted({word[:length] for word in words for length in range(len(word) + 1)} | {""})
    numbers = {prefix: number for number, prefix in enumerate(prefixes)}
    used = set("".join(words))
    near = {folded: letters for folded, letters in _letters().items() if folded[0] in used}
    far = [letter for folded, letters in _letters().items() if folded not in near for letter in letters]
    classes = {folded: f"c{number}" for number, folded in enumerate(near)}
    yield "other ::= t0"
    yield f"far ::= {_class_of_letters(far)}"
    yield f"rest ::= {_class_of_letters(itertools.chain(*_letters().values()))}*"
    for folded, letters in near.items():
        yield f"{classes[folded]} ::= {_class_of_letters(letters)}"
    for prefix in prefixes:
        leaving = ["far"]
        staying = []
        for folded, class_name in classes.items():
            longer = prefix + folded
            if longer in numbers:
                may_end = "" if longer in words else "?"
                staying.append(f"{class_name} t{numbers[longer]}{may_end}")
            else:
                leaving.append(class_name)
        yield f"t{numbers[prefix]} ::= " + " | ".join([f"({' | '.join(leaving)}) rest", *staying])


@cache
def _letters() -> dict[str, list[str]]:
    """The letters and digits of the Basic Multilingual Plane, by what they fold to."""
    letters: dict[str, list[str]] = defaultdict(list)
    for letter in map(chr, range(0x10000)):
        if WORD.fullmatch(letter) and (folded := fold(letter)).isalnum() and ord(folded[0]) not in _JAMO:
            letters[folded].append(letter)
    return dict(letters)


def _class_of_letters(letters: Iterable[str]) -> str:
    """Write a character class, with consecutive code points as ranges."""
    runs: list[list[int]] = []
    for point in sorted(map(ord, letters)):
        if runs and runs[-1][-1] == point - 1:
            runs[-1].append(point)
        else:
            runs.append([point])
    ranges = [f"\\u{run[0]:04x}-\\u{run[-1]:04x}" if len(run) > 1 else f"\\u{run[0]:04x}" for run in runs]
    return f"[{''.join(ranges)}]"


def _literal(text: str) -> str:
    """Quote a text, with all but ASCII letters and digits escaped."""
    escaped = (char if char.isascii() and char.isalnum() else f"\\U{ord(char):08x}" for char in text)
    return f'"{"".join(escaped)}"'
