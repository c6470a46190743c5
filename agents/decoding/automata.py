"""Compiles a shape into a finite automaton over classes of characters."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, reduce
from operator import and_
from typing import TYPE_CHECKING, Any

import numpy as np
import regex

from protocols.models import Array, Completion, Shape

if TYPE_CHECKING:
    from automata.fa.dfa import DFA

__all__ = ["DEAD", "START", "Automaton", "compile_shape", "fit_to_shape"]

DEAD = 0
"""The state of a text that can no longer come to have the shape."""
START = 1

_CODE_POINTS = 0x110000
# Splits a pattern into operators and atoms. An atom is a part that matches one character.
_ATOM = regex.compile(
    r"""
    \{\d+(?:,\d+)?\}                                # a count of repeats
    | [()|*+?.]                                     # any other operator
    | (?P<atom>
        (?P<set> \[ (?:\\.|[^\[\]\\]|(?&set))+ \] ) # a set, which may hold sets
        | \\[pP]\{\w+\}                             # a Unicode property
        | \\u\w{4}                                  # a code point
        | \\?.                                      # one character, which may be escaped
    )
    """,
    regex.DOTALL | regex.VERBOSE,
)
# No reply has a control character or a broken one. The space has a class of its own, for a reply to start with.
_PRINTABLE = r"([^\p{Cc}\p{Cs}\ufffd]|\n| )*"
# automata-lib takes symbols as characters. Those from here on are Chinese, so none is an operator in a pattern.
_FIRST_SYMBOL = 0x4E00
# The characters that a text is completed with, in order of preference.
_PLAINEST = " .etaoinshrdlucmfwypvbgkqjxz0123456789"


@dataclass(frozen=True, eq=False)
class Automaton:
    """A finite automaton that accepts the texts of one shape.

    It reads symbols, which are classes of characters: the code points from `bounds[i]` up to the next bound have the
    symbol `symbols[i]`. `table` gives the next state, by state and symbol. From every state but `DEAD`, an accepting
    one can be reached. `endings` are texts that may be appended to a reply to complete it.
    """

    bounds: Array
    symbols: Array
    table: Array
    accepting: Array
    endings: Sequence[str]

    @property
    def empty(self) -> bool:
        """Whether no text has the shape."""
        return not self.table[START].any()

    def symbols_of(self, points: Array | Sequence[int]) -> Array:
        """The symbols of these code points."""
        symbols: Array = self.symbols[np.searchsorted(self.bounds, points, "right") - 1]
        return symbols

    def walk(self, states: Any, text: str) -> Any:
        """Return the state that a text leads to from a state, or from each of an array of states."""
        for symbol in self.symbols_of([*map(ord, text)]):
            states = self.table[states, symbol]
        return states

    @cached_property
    def may_stop(self) -> Array:
        """By state: whether the text is whole, or lacks only an ending."""
        states = np.arange(len(self.table))
        by_ending = [self.accepting[self.walk(states, ending)] for ending in ("", *self.endings)]
        stops: Array = np.any(by_ending, axis=0)
        return stops

    def close(self, text: str) -> str:
        """Keep a text as far as it fits, and add an ending or else the fewest plain characters that complete it."""
        state = START
        for place, symbol in enumerate(self.symbols_of([*map(ord, text)])):
            if self.table[state, symbol] == DEAD:
                text = text[:place]
                break
            state = self.table[state, symbol]
        for ending in ("", *self.endings):
            if self.accepting[self.walk(state, ending)]:
                return text + ending
        while self._distances[state] and not self.empty:
            cost_by_symbol = self._distances[self.table[state]] + self._costs
            symbol = min(self._letters, key=cost_by_symbol.__getitem__)
            state = self.table[state, symbol]
            text += self._letters[symbol]
        return text

    @cached_property
    def _letters(self) -> dict[int, str]:
        """A character for each symbol, the plainest first."""
        points = [*map(ord, _PLAINEST), *self.bounds.tolist()]
        letters: dict[int, str] = {}
        for point, symbol in zip(points, self.symbols_of(points).tolist(), strict=True):
            letters.setdefault(symbol, chr(point))
        return letters

    @cached_property
    def _costs(self) -> Array:
        """By symbol: the square of its character's length in UTF-8, so that several plain ones beat one rare one."""
        letters = [self._letters[symbol] for symbol in sorted(self._letters)]
        return np.array([len(letter.encode(errors="replace")) ** 2 for letter in letters])

    @cached_property
    def _distances(self) -> Array:
        return _costs_to_accept(self.table, self.accepting, self._costs)


@lru_cache(64)
def compile_shape(shape: Shape) -> Automaton:
    """Build the automaton of the texts that match all of a shape's patterns, and none of its excluded ones."""
    from automata.fa.dfa import DFA
    from automata.fa.nfa import NFA

    required = [_PRINTABLE, *sorted(shape.patterns)]
    excluded = sorted(shape.excluded)
    atoms = _atoms_of(required + excluded)

    # Characters that no atom tells apart share a symbol, which keeps all of Unicode to a small alphabet.
    edges = [edge for atom in atoms for edge in _edges(atom) if edge < _CODE_POINTS]
    bounds = np.unique([0, *edges])
    atom_has_range = np.array([np.searchsorted(_edges(atom), bounds, "right") % 2 for atom in atoms])
    atom_has_symbol, symbols = np.unique(atom_has_range, axis=1, return_inverse=True)
    alphabet = _as_characters(range(atom_has_symbol.shape[1]))
    classes = {
        atom: f"[{_as_characters(np.flatnonzero(row))}]" for atom, row in zip(atoms, atom_has_symbol, strict=True)
    }

    def compile_pattern(pattern: str) -> DFA:
        over_symbols = _ATOM.sub(lambda match: classes.get(match["atom"], match[0]), pattern)
        return DFA.from_nfa(NFA.from_regex(over_symbols, input_symbols=set(alphabet)))

    machine = reduce(and_, map(compile_pattern, required))
    for pattern in excluded:
        machine = machine.difference(compile_pattern(pattern))
    table, accepting = _tabulate(machine, alphabet)
    return Automaton(bounds, symbols.ravel(), table, accepting, shape.endings)


def fit_to_shape(completion: Completion, shape: Shape | None, thought: bool = False) -> Completion:
    """Give a reply that was decoded under a shape the ending that it lacks. With `thought`, do so to its reasoning.

    A reply that ran out of tokens then counts as whole, with the stop reason `limit`.
    """
    if not shape or completion.stop_reason in ("refusal", "failure"):
        return completion
    stop_reason = "limit" if completion.stop_reason == "length" else completion.stop_reason
    automaton = compile_shape(shape)
    if thought:
        return replace(completion, reasoning=automaton.close(completion.reasoning), stop_reason=stop_reason)
    return replace(completion, text=automaton.close(completion.text), stop_reason=stop_reason)


def _atoms_of(patterns: Iterable[str]) -> list[str]:
    """The distinct parts of these patterns that match one character."""
    matches = (match for pattern in patterns for match in _ATOM.finditer(pattern))
    return sorted({match["atom"] for match in matches if match["atom"]})


def _tabulate(machine: "DFA", alphabet: str) -> tuple[Array, Array]:
    """Turn automata-lib's automaton into the `table` and `accepting` of an `Automaton`."""
    # The library's own order differs between processes. A grammar that did so would miss the cache of replies.
    numbers = {machine.initial_state: START}
    unvisited = deque([machine.initial_state])
    while unvisited:
        targets = machine.transitions[unvisited.popleft()]
        for symbol in alphabet:
            if symbol in targets and targets[symbol] not in numbers:
                numbers[targets[symbol]] = len(numbers) + START
                unvisited.append(targets[symbol])
    table = np.zeros((len(numbers) + 1, len(alphabet)), np.int32)
    accepting = np.zeros(len(numbers) + 1, bool)
    for state, number in numbers.items():
        table[number] = [numbers.get(machine.transitions[state].get(symbol), DEAD) for symbol in alphabet]
        accepting[number] = state in machine.final_states
    never_accepts = np.isinf(_costs_to_accept(table, accepting))
    table[never_accepts[table]] = DEAD
    return table, accepting


def _costs_to_accept(table: Array, accepting: Array, symbol_costs: Array | int = 1) -> Array:
    """By state: the cost of the cheapest way to an accepting one, or infinity if there is none."""
    costs = np.where(accepting, 0.0, np.inf)
    while True:
        cheaper = np.minimum(costs, (costs[table] + symbol_costs).min(axis=1))
        if not (cheaper < costs).any():
            return costs
        costs = cheaper


def _as_characters(symbols: Iterable[Any]) -> str:
    return "".join(chr(_FIRST_SYMBOL + symbol) for symbol in symbols)


@cache
def _edges(atom: str) -> list[int]:
    """Where each run of code points that the atom matches begins and ends, in rising order."""
    runs = regex.finditer(f"(?:{atom})+", _all_characters(), regex.V1)
    return [edge for run in runs for edge in run.span()]


@cache
def _all_characters() -> str:
    """A string in which each code point stands at its own index."""
    return np.arange(_CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
