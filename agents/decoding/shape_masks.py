"""Holds a local model to a shape, token by token, also where a token is only part of a character."""

import codecs
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from transformers.convert_slow_tokenizer import bytes_to_unicode

from agents.decoding.automata import DEAD, START, Automaton
from agents.decoding.token_masks import TokenTable
from protocols.models import Array
from protocols.wire.tags import CLOSE, OPEN

__all__ = ["ShapeMask", "ShapeState", "Spellings"]

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
# The smallest code point that takes this many bytes in UTF-8.
_LEAST_POINT = {2: 0x80, 3: 0x800, 4: 0x10000}


class ShapeState(NamedTuple):
    """How far a reply has come in its shape."""

    state: int = START
    """The automaton's state after the reply's whole characters."""
    pending: bytes = b""
    """The bytes of a last character that is not yet whole."""
    begun: bool = False
    """Whether the reply has any text yet."""


class Spellings:
    """A model's tokens, laid out so that an automaton can read them all at once."""

    def __init__(self, table: TokenTable) -> None:
        self.stops = sorted(table.stops)
        self.closing_tags = [token for token, text in enumerate(table.texts) if text == CLOSE]
        self.texts = ["" if text in (OPEN, CLOSE) or "\ufffd" in text else text for text in table.texts]
        """By token: its text, or nothing for a think tag and for a token that splits a character."""
        self.partial = {token: _bytes_of(table, token) for token, text in enumerate(table.texts) if "\ufffd" in text}
        """The bytes of each token that splits a character."""
        lengths = np.array([*map(len, self.texts)])
        self.has_text = lengths > 0
        self.starts_with_space = np.array([text[:1] == " " for text in self.texts])
        self.starts_blank = np.array([text[:1].isspace() for text in self.texts])
        self.columns: list[tuple[Array, Array]] = []
        """For each offset in a token: the tokens that are long enough to have it, and their code point there."""
        points = np.frombuffer("".join(self.texts).encode("utf-32-le"), "<u4")
        starts = np.cumsum(lengths) - lengths
        for offset in range(lengths.max()):
            tokens = np.flatnonzero(lengths > offset)
            self.columns.append((tokens, points[starts[tokens] + offset]))


class ShapeMask:
    """Says which tokens keep a reply on the way to one shape."""

    def __init__(self, spellings: Spellings, automaton: Automaton, thought: bool) -> None:
        """A reply that is a `thought` may also end with the closing think tag."""
        self._spellings = spellings
        self._automaton = automaton
        self._end_tokens = spellings.stops + spellings.closing_tags if thought else spellings.stops
        self._columns = [(tokens, automaton.symbols_of(points)) for tokens, points in spellings.columns]
        self.allowed = lru_cache(256)(self._allowed)
        """By token: whether it may come next."""

    def begin(self, prefill: str) -> ShapeState:
        """Start a reply. The shape covers its prefill too."""
        return ShapeState(int(self._automaton.walk(START, prefill)), begun=bool(prefill))

    def after(self, current: ShapeState, token: int) -> ShapeState:
        """Return the state after one more token. A space before the reply is no part of it."""
        data = self._spellings.partial.get(token) or self._spellings.texts[token].encode()
        if current.begun:
            data = current.pending + data
        else:
            data = data.removeprefix(b" ")
        try:
            text, used = codecs.utf_8_decode(data, "strict", False)
        except UnicodeDecodeError:
            return ShapeState(DEAD)
        state = int(self._automaton.walk(current.state, text))
        pending = data[used:]
        if pending and not self._can_finish_character(state, pending):
            state = DEAD
        return ShapeState(state, pending, begun=True)

    def stop_in_place_of(self, token: int, current: ShapeState) -> int | None:
        """Return a stop token if `token` would start a new word where the shape allows none, and else None.

        The model has then finished its last word. Its likeliest allowed token would spoil it, as `.5` does after `15`.
        """
        allowed = self.allowed(current)
        starts_blank = self._spellings.starts_blank
        stop = self._end_tokens[0]
        if starts_blank[token] and allowed[stop] and not (allowed & starts_blank).any():
            return int(stop)
        return None

    def _allowed(self, current: ShapeState) -> Array:
        """Run the automaton over all tokens at once, a character at a time, and mark those that leave it alive."""
        spellings = self._spellings
        # No whole character can follow a part of one.
        first_state = DEAD if current.pending else current.state
        states = np.where(spellings.has_text, first_state, DEAD)
        for offset, (tokens, symbols) in enumerate(self._columns):
            states[tokens] = self._automaton.table[states[tokens], symbols]
            if offset == 0 and not current.begun:
                states[spellings.starts_with_space] = START
        allowed: Array = states != DEAD
        allowed[[*spellings.partial]] = [self.after(current, token).state != DEAD for token in spellings.partial]
        allowed[self._end_tokens] = self._automaton.may_stop[current.state] and not current.pending
        return allowed

    def _can_finish_character(self, state: int, start: bytes) -> bool:
        """Whether some character whose UTF-8 begins with `start` may come next."""
        # The first byte gives the character's length and its highest bits. Each later byte adds six bits.
        length = 2 + (start[0] >= 0xE0) + (start[0] >= 0xF0)
        bits = start[0] & (0x7F >> length)
        for byte in start[1:]:
            bits = (bits << 6) | (byte & 0x3F)
        missing_bits = 6 * (length - len(start))
        lowest = max(bits << missing_bits, _LEAST_POINT[length])
        past_highest = (bits + 1) << missing_bits
        first, last = np.searchsorted(self._automaton.bounds, [lowest + 1, past_highest])
        symbols = self._automaton.symbols[first - 1 : last]
        return bool(self._automaton.table[state, symbols].any())


def _bytes_of(table: TokenTable, token: int) -> bytes:
    """Return the bytes of a token, for a byte-level tokenizer or one that falls back on bytes.

    For any other they are not valid UTF-8, so the token is never allowed.
    """
    name = table.tokenizer.id_to_token(token) or ""
    if single := _BYTE_TOKEN.fullmatch(name):
        return bytes.fromhex(single[1])
    alphabet = {character: byte for byte, character in bytes_to_unicode().items()}
    return bytes(alphabet.get(character, 0xFF) for character in name)
