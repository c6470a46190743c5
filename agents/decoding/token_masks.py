"""Compiles rules into the tokens that may come next."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from protocols.models import Array, Rules, Sentence, StopReason
from protocols.wire.tags import CLOSE, OPEN
from protocols.words import WORD, words_of

__all__ = ["Draft", "Mask", "TokenTable", "token_table"]

_PUNCTUATION = (".", ",")
_SENTENCE_END = re.compile(r"""[.!?]["'”)]*\s*$|\n""")
# The only words that may come twice in one sentence.
_REPEATABLE = frozenset({",", "a", "and", "for", "I", "in", "my", "of", "on", "the", "to", "with"})
# Added to the logit of a sentence's end for each word past the minimum, so that it ends at the first fitting place.
_END_BONUS = 2.0


class TokenTable:
    """What each token of a model spells."""

    def __init__(self, tokenizer: Tokenizer, stops: Collection[int], size: int, tags: Mapping[str, str]) -> None:
        """`size` is that of the output layer, which may lack a tokenizer's last tokens.

        `tags` maps the model's own think tags to the usual ones, as which they are spelt.
        """
        self.tokenizer = tokenizer
        self.stops = frozenset(stops)
        self._tags = tags
        self._size = min(size, tokenizer.get_vocab_size())
        # Control tokens spell nothing, except that think tags must be seen however a tokenizer classes them.
        self._silent = set(self.stops)
        for token, added in tokenizer.get_added_tokens_decoder().items():
            if added.special and added.content not in (OPEN, CLOSE, *tags):
                self._silent.add(token)
        # Some tokenizers treat a space at the start of a text specially, so this is put before all that is converted.
        self._anchor = tokenizer.encode("a", add_special_tokens=False).ids
        self._anchor_text = tokenizer.decode(self._anchor)

    @cached_property
    def texts(self) -> list[str]:
        """The text of every token."""
        singles = [self._anchor + ([token] if token not in self._silent else []) for token in range(self._size)]
        spelt = self.tokenizer.decode_batch(singles, skip_special_tokens=False)
        return [self._normalise(text) for text in spelt]

    def decode(self, tokens: Sequence[int]) -> str:
        """Spell tokens as the continuation of a text, for which some tokenizers keep a space that they else drop."""
        spoken = [token for token in tokens if token not in self._silent]
        return self._normalise(self.tokenizer.decode([*self._anchor, *spoken], skip_special_tokens=False))

    def _normalise(self, text: str) -> str:
        """Take the anchor off a decoded text, and write its think tags as the usual ones."""
        for models_tag, usual_tag in self._tags.items():
            text = text.replace(models_tag, usual_tag)
        return text.removeprefix(self._anchor_text)

    def encode(self, text: str) -> list[int]:
        """Tokenise text as the continuation of a text."""
        joined = self.tokenizer.encode(self._anchor_text + text, add_special_tokens=False).ids
        if joined[: len(self._anchor)] == self._anchor:
            return list(joined[len(self._anchor) :])
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)


def token_table(tokenizer: Any, stops: Any, size: int, tags: Mapping[str, str]) -> TokenTable:
    """Build the table of a transformers tokenizer. `stops` is a further token that ends a reply, or a list of them."""
    all_stops = {tokenizer.eos_token_id, *np.ravel(stops).tolist()} - {None}
    return TokenTable(tokenizer.backend_tokenizer, all_stops, size, tags)


@dataclass(eq=False)
class _Node:
    """A node in the trie of the vocabulary's tokens. It is `complete` if a word ends there."""

    children: dict[int, "_Node"] = field(default_factory=dict)
    complete: bool = False


@dataclass
class Draft:
    """A reply while it is being written. `text` includes the prefill, and `node` is its last word's in the trie."""

    prefill: str
    text: str
    node: _Node
    tokens: list[int] = field(default_factory=list)
    stop_reason: StopReason | None = None


class Mask:
    """Says which tokens a request's vocabulary, banned phrases, length cap and sentence form allow at each step.

    `columns` holds the tokens that could ever be allowed, and the mask's arrays have one entry for each of them.
    """

    def __init__(self, table: TokenTable, rules: Rules, sentence: Sentence | None, prefilled: bool) -> None:
        self._table = table
        self._rules = rules
        self._sentence = sentence
        # The roots of the trie. Without a prefill, the first word has a capital and no space before it.
        self._between_words = _Node(complete=True)
        self._start = self._between_words if prefilled else _Node()
        self._punctuation = [table.encode(mark)[-1] for mark in _PUNCTUATION]
        phrases = {words_of(phrase) for phrase in rules.banned} - {()}
        if rules.vocabulary is None:
            self.columns = np.arange(len(table.texts))
        else:
            tokens = self._add_to_trie(word for word in sorted(rules.vocabulary) if words_of(word) not in phrases)
            self.columns = np.array(sorted({*tokens, *self._punctuation, *table.stops}))
        self._column_of = {token: column for column, token in enumerate(self.columns.tolist())}
        texts = [table.texts[token] for token in self._column_of]
        self._stops = self._mask_of(table.stops)
        self._ends = self._stops | np.array([bool(_SENTENCE_END.search(text)) for text in texts])
        self._bans = _Bans(phrases, texts) if phrases else None
        self._word_starts = self._mask_of([*self._between_words.children, *table.stops])

    def begin(self, prefill: str) -> Draft:
        """Start a reply."""
        return Draft(prefill, prefill, self._start)

    def allowed(self, draft: Draft) -> Array:
        """Say which tokens may come next."""
        allowed = self._in_vocabulary(draft.node)
        if self._bans:
            self._bans.apply(allowed, draft.text)
        if self._sentence:
            allowed[self._repeats(draft)] = False
            if self._rules.vocabulary is not None:
                allowed &= ~self._stops
            if len(draft.text.split()) < self._sentence.min_words and (allowed & ~self._ends).any():
                allowed &= ~self._ends
        return allowed

    def bonus(self, draft: Draft, columns: Array | slice) -> Array | float:
        """Return what to add to the logits of these columns: a bonus for ending a sentence that is long enough."""
        if self._sentence is None:
            return 0.0
        overdue = max(0, len(draft.text.split()) - self._sentence.min_words + 1)
        return np.where(self._ends[columns], _END_BONUS * overdue, 0.0)

    def offsets(self, prefill: str, tokens: Sequence[int]) -> Array:
        """For each step of a reply, what decoding added to the logits: a bonus, or minus infinity."""
        draft = self.begin(prefill)
        offsets = np.full((len(tokens), len(self.columns)), -np.inf, dtype=np.float32)
        for row, token in zip(offsets, tokens, strict=True):
            columns = np.flatnonzero(self.allowed(draft))
            row[columns] = self.bonus(draft, columns)
            self.extend(draft, token)
        return offsets

    def extend(self, draft: Draft, token: int) -> None:
        """Add a sampled token, and set the stop reason if the reply ends with it."""
        draft.tokens.append(token)
        text = draft.prefill + self._table.decode(draft.tokens)
        if self._rules.max_words is not None and len(text.split()) > self._rules.max_words:
            # Only the token that opens one word too many shows that the last word is whole.
            draft.stop_reason = "limit"
            return
        draft.text = text
        draft.node = draft.node.children.get(token) or self._between_words.children.get(token) or self._between_words
        if token in self._table.stops or (self._sentence and self._ends[self._column_of[token]]):
            draft.stop_reason = "end"

    def _add_to_trie(self, words: Iterable[str]) -> set[int]:
        """Add words to the trie, and return the tokens that spell them.

        Only a word's usual tokenisation is added, which keeps a model off paths that it has never seen.
        """
        tokens = set()
        for word in words:
            spellings = [(self._between_words, " " + re.sub(r"^i\b", "I", word))]
            if self._start is not self._between_words:
                spellings.append((self._start, word[:1].upper() + word[1:]))
            for node, spelling in spellings:
                for token in self._table.encode(spelling):
                    node = node.children.setdefault(token, _Node())
                    tokens.add(token)
                node.complete = True
        return tokens

    def _in_vocabulary(self, node: _Node) -> Array:
        """By column: whether it goes on with the word at `node` or, if that is whole, may come after a word."""
        if self._rules.vocabulary is None:
            return np.ones(len(self.columns), dtype=bool)
        if node is self._between_words:
            return self._word_starts.copy()
        if node.complete:
            return self._word_starts | self._mask_of([*node.children, *self._punctuation])
        return self._mask_of(node.children)

    def _mask_of(self, tokens: Iterable[int]) -> Array:
        """By column: whether it is one of these tokens."""
        marked = np.zeros(len(self.columns), dtype=bool)
        marked[[self._column_of[token] for token in tokens]] = True
        return marked

    def _repeats(self, draft: Draft) -> list[int]:
        """The columns that would start a word again, or repeat the last token or an earlier pair of tokens."""
        tokens = draft.tokens
        texts = self._table.texts
        continuing_word = {} if draft.node is self._between_words else draft.node.children
        columns = []
        for previous, token in zip([None, *tokens], tokens, strict=False):
            if token in continuing_word:
                continue
            repeats_tokens = tokens[-1] in (previous, token)
            repeats_word = texts[token][:1] == " " and texts[token].strip() not in _REPEATABLE
            if repeats_tokens or repeats_word:
                columns.append(self._column_of[token])
        return columns


class _Bans:
    """Finds the tokens that would complete a banned phrase, even one spelt in pieces.

    That also rules out a longer word whose tokens pass through a banned one, such as `cat` + `kin`.
    """

    def __init__(self, phrases: Collection[tuple[str, ...]], texts: Sequence[str]) -> None:
        self._last_words: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for phrase in phrases:
            self._last_words[phrase[:-1]].append(phrase[-1])
        # By word: the columns whose text has it at the very start, where it may join the word before, or later on.
        self._continuing: dict[str, list[int]] = defaultdict(list)
        self._starting: dict[str, list[int]] = defaultdict(list)
        for column, text in enumerate(texts):
            for place, word in enumerate(words_of(text)):
                if place == 0 and WORD.match(text):
                    self._continuing[word].append(column)
                else:
                    self._starting[word].append(column)
        # A token that holds part of a character could finish a word unseen.
        all_ascii = all(word.isascii() for phrase in phrases for word in phrase)
        self._partial = [] if all_ascii else [column for column, text in enumerate(texts) if "\ufffd" in text]

    def apply(self, allowed: Array, text: str) -> None:
        """Clear in `allowed` the columns that would complete a banned phrase after `text`."""
        words = words_of(text)
        matches = list(WORD.finditer(text))
        unfinished = words[-1] if matches and matches[-1].end() == len(text) else ""
        finished = words[:-1] if unfinished else words
        banned = list(self._partial)
        for word in self._banned_after(words):
            banned += self._starting.get(word, ())
        for word in self._banned_after(finished):
            if word.startswith(unfinished):
                banned += self._continuing.get(word.removeprefix(unfinished), ())
        allowed[banned] = False

    def _banned_after(self, words: tuple[str, ...]) -> list[str]:
        """The words that are banned after these."""
        return [word for first in range(len(words) + 1) for word in self._last_words.get(words[first:], ())]
