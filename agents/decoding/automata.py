"""Compiles a shape into a finite automaton over classes of characters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, reduce
from operator import and_
from typing import Any

import numpy as np
import regex

from protocols.models import Array, Completion, Shape

__all__ = ["DEAD", "START", "Automaton", "closed", "compile_shape"]

DEAD, START = 0, 1

_CODE_POINTS = 0x110000
_ATOM = regex.compile(
    r"\{\d+(?:,\d+)?\}|[()|*+?.]|(?P<atom>(?P<set>\[(?:\\.|[^\[\]\\]|(?&set))+\])|\\[pP]\{\w+\}|\\u\w{4}|\\?.)",
    regex.DOTALL,
)
# No reply has a control character or a broken one. The space has a class of its own, for a reply to start with.
_PRINTABLE = r"([^\p{Cc}\p{Cs}\ufffd]|\n| )*"
_FIRST_SYMBOL = 0x4E00
_PLAINEST = " .etaoinshrdlucmfwypvbgkqjxz0123456789"


@dataclass(frozen=True, eq=False)
class Automaton:
    """Code points from `bounds[i]` up to the next bound have the symbol `symbols[i]`.

    `table` is by state and symbol. From every state but `DEAD`, an accepting one can be reached.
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
        found: Array = self.symbols[np.searchsorted(self.bounds, points, "right") - 1]
        return found

    def walk(self, states: Any, text: str) -> Any:
        """Read a text from a state, or from each of an array of them."""
        for symbol in self.symbols_of([*map(ord, text)]):
            states = self.table[states, symbol]
        return states

    @cached_property
    def may_stop(self) -> Array:
        """By state: whether the text is whole, or lacks only an ending."""
        states = np.arange(len(self.table))
        stops: Array = np.any([self.accepting[self.walk(states, each)] for each in ("", *self.endings)], axis=0)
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
            symbol = min(self._letters, key=(self._distances[self.table[state]] + self._costs).__getitem__)
            state, text = self.table[state, symbol], text + self._letters[symbol]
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
        return np.array([len(self._letters[each].encode(errors="replace")) ** 2 for each in sorted(self._letters)])

    @cached_property
    def _distances(self) -> Array:
        return _distances(self.table, self.accepting, self._costs)


@lru_cache(64)
def compile_shape(shape: Shape) -> Automaton:
    """Characters that no pattern tells apart share a symbol, which keeps all of Unicode to a small alphabet."""
    from automata.fa.dfa import DFA
    from automata.fa.nfa import NFA

    wanted, excluded = [_PRINTABLE, *sorted(shape.patterns)], sorted(shape.excluded)
    atoms = sorted({atom for each in wanted + excluded for match in _ATOM.finditer(each) if (atom := match["atom"])})
    bounds = np.unique([0, *(edge for atom in atoms for edge in _edges(atom) if edge < _CODE_POINTS)])
    inside = np.array([np.searchsorted(_edges(atom), bounds, "right") % 2 for atom in atoms])
    members, symbols = np.unique(inside, axis=1, return_inverse=True)
    alphabet = _spelt(range(members.shape[1]))
    classes = {atom: f"[{_spelt(np.flatnonzero(row))}]" for atom, row in zip(atoms, members, strict=True)}

    def machine(pattern: str) -> DFA:
        spelt = _ATOM.sub(lambda match: classes.get(match["atom"], match[0]), pattern)
        return DFA.from_nfa(NFA.from_regex(spelt, input_symbols=set(alphabet)))

    whole = reduce(DFA.difference, map(machine, excluded), reduce(and_, map(machine, wanted)))
    numbers = {whole.initial_state: START}
    for state in whole.states:
        numbers.setdefault(state, len(numbers) + START)
    table, accepting = np.zeros((len(numbers) + 1, len(alphabet)), np.int32), np.zeros(len(numbers) + 1, bool)
    for state, number in numbers.items():
        table[number] = [numbers.get(whole.transitions[state].get(symbol), DEAD) for symbol in alphabet]
        accepting[number] = state in whole.final_states
    table[np.isinf(_distances(table, accepting))[table]] = DEAD
    return Automaton(bounds, symbols.ravel(), table, accepting, shape.endings)


def closed(completion: Completion, shape: Shape | None, thought: bool = False) -> Completion:
    """Complete a reply, or its `thought`, that was decoded under a shape."""
    if not shape or completion.stop_reason in ("refusal", "failure"):
        return completion
    stop_reason = "limit" if completion.stop_reason == "length" else completion.stop_reason
    text = compile_shape(shape).close(completion.reasoning if thought else completion.text)
    if thought:
        return replace(completion, reasoning=text, stop_reason=stop_reason)
    return replace(completion, text=text, stop_reason=stop_reason)


def _distances(table: Array, accepting: Array, costs: Array | int = 1) -> Array:
    """By state: the cost of the cheapest way to an accepting one."""
    distances = np.where(accepting, 0.0, np.inf)
    while ((nearer := np.minimum(distances, (distances[table] + costs).min(axis=1))) < distances).any():
        distances = nearer
    return distances


def _spelt(symbols: Iterable[Any]) -> str:
    return "".join(chr(_FIRST_SYMBOL + symbol) for symbol in symbols)


@cache
def _edges(atom: str) -> list[int]:
    """Where each run of code points that match begins and ends."""
    return [edge for run in regex.finditer(f"(?:{atom})+", _all_characters(), regex.V1) for edge in run.span()]


@cache
def _all_characters() -> str:
    return np.arange(_CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
