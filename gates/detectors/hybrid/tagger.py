"""Finds names, companies, jobs, sexes and addresses in a sentence, with a tagger that Sottovoce trained."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from tokenizers import Tokenizer

from gates.detectors.base import Candidate
from gates.detectors.hybrid.encoding import LABELS, OVERLAP, Encoded, encode, windows_of
from gates.pacing import allow_pause
from gates.weights import TAGGER_FORMAT, TAGGER_GRAPH, TAGGER_SETTINGS
from protocols.models import Array

__all__ = ["Tagger"]

_FIRST_TYPE = LABELS.index("name")
# A span takes in the neighbouring words that are at least so likely to be personal.
_NEIGHBOUR = 0.3
# Spans down to this probability are also given, for a judge, a fitted policy or a lower threshold.
_DOUBT = 0.15
# The probability that scores 0.5. A missed name costs more than a missed company, and companies are more often wrong.
_NEEDED_BY_TYPE = {"name": 0.45, "company": 0.7}
_NEEDED_BY_LOWER_CASE_COMPANY = 0.93
_NEEDED_BY_OTHER_TYPES = 0.5
# Punctuation that a span may go on across.
_JOINERS = frozenset(",.&-/'()#’・")  # noqa: RUF001
_MARKS_WITHIN_NAMES = frozenset("-'’")  # noqa: RUF001


class _Model(Protocol):
    tokenizer: Tokenizer

    def chances(self, encoded: Encoded) -> Array: ...


class _Word(NamedTuple):
    """A word or a mark of punctuation, with the mean of its tokens' probabilities."""

    start: int
    end: int
    is_alphanumeric: bool
    personal: float
    """The probability that it has any personal type."""
    chances: Array
    """The probability of each personal type."""


class Tagger:
    """Finds spans in a sentence with a trained network. A span is a run of words that are likely to be personal."""

    def __init__(self, path: Path) -> None:
        """Load a tagger from its folder, or from its ONNX file."""
        if path.is_dir() and json.loads((path / TAGGER_SETTINGS).read_bytes())["format_version"] > TAGGER_FORMAT:
            raise ValueError("it was written by a newer Sottovoce")
        self._model: _Model
        graph = path / TAGGER_GRAPH if path.is_dir() else path
        if graph.is_file():
            from gates.detectors.hybrid.onnx_model import OnnxModel

            self._model = OnnxModel(graph)
        else:
            from gates.detectors.hybrid.network import Network

            self._model = Network.load(path)

    def candidates(self, sentence: str) -> list[Candidate]:
        """Find the spans in a sentence. Words at a window's edge lack their context, so the next window decides."""
        margin = OVERLAP // 3
        candidates = []
        for start, window in windows_of(sentence):
            allow_pause()
            is_last = start + len(window) >= len(sentence)
            trusted_start = margin if start else 0
            trusted_end = len(window) if is_last else len(window) - margin
            for span in _spans(window, self._words(window)):
                if span.end > trusted_start and span.start < trusted_end:
                    candidates.append(span._replace(start=start + span.start, end=start + span.end))
        return candidates

    def _words(self, window: str) -> list[_Word]:
        """The window's words with their probabilities, or no words if none is personal."""
        encoded = encode(window, self._model.tokenizer)
        by_token = self._model.chances(encoded)[:, _FIRST_TYPE:]
        if by_token.sum(axis=1).max() < _DOUBT:
            return []
        tokens = [place for place, word in enumerate(encoded.words) if word is not None]
        if not tokens:
            return []
        # The indices in `tokens` at which each word starts and ends.
        firsts = np.flatnonzero(np.diff([-1, *(encoded.words[place] or 0 for place in tokens)]))
        ends = np.append(firsts[1:], len(tokens))
        by_word = np.add.reduceat(by_token[tokens], firsts) / (ends - firsts)[:, None]
        totals = by_word.sum(axis=1).tolist()
        words = []
        for first, after, personal, chances in zip(firsts.tolist(), ends.tolist(), totals, by_word, strict=True):
            start = encoded.offsets[tokens[first]][0]
            end = encoded.offsets[tokens[after - 1]][1]
            words.append(_Word(start, end, window[start : start + 1].isalnum(), personal, chances))
        return words


def _spans(text: str, words: Sequence[_Word]) -> Iterator[Candidate]:
    """Yield a candidate for each run of likely words, and then for each further run that takes in doubtful words.

    The first kind is as sure as its surest word, and the second as its least sure one.
    """
    yielded_spans = set()
    for level, summary in ((_NEIGHBOUR, max), (_DOUBT, min)):
        for run in _runs(text, words, level):
            start = run[0].start
            end = run[-1].end
            if (start, end) in yielded_spans:
                continue
            yielded_spans.add((start, end))
            kind = _likeliest_type(np.sum([word.chances for word in run], axis=0))
            probability = summary(word.personal for word in run)
            score = float(np.interp(probability, (0, _needed_probability(kind, text[start:end]), 1), (0, 0.5, 1)))
            yield Candidate(kind, start, end, round(score, 2), "tagger")


def _likeliest_type(chances: Array) -> str:
    return LABELS[_FIRST_TYPE + int(chances.argmax())]


def _needed_probability(kind: str, value: str) -> float:
    """The probability at which a span of this type scores 0.5, and so is masked by default."""
    if kind == "company" and value.islower():
        return _NEEDED_BY_LOWER_CASE_COMPANY
    return _NEEDED_BY_TYPE.get(kind, _NEEDED_BY_OTHER_TYPES)


def _runs(text: str, words: Sequence[_Word], level: float) -> Iterator[list[_Word]]:
    """Yield each run of words that are at least `level` likely to be personal, without its punctuation."""
    run: list[_Word] = []
    for word in words:
        if run and _ends_run(text, run[-1], word, level):
            yield run
            run = []
        if word.is_alphanumeric and word.personal >= level:
            run.append(word)
    if run:
        yield run


def _ends_run(text: str, last: _Word, word: _Word, level: float) -> bool:
    """Whether a word ends the run whose latest word is `last`.

    An unlikely word does, and so does a change of type at a comma or a bracket, or to or from a job or a sex.
    """
    between = text[last.end : word.start]
    if not word.is_alphanumeric:
        mark = text[word.start : word.end]
        # A hyphen or an apostrophe holds a name together, whatever its own label.
        if mark in _MARKS_WITHIN_NAMES and not between:
            return False
        return mark not in _JOINERS or word.personal < level
    if word.personal < level or "\t" in between:
        return True
    kinds = {_likeliest_type(last.chances), _likeliest_type(word.chances)}
    return len(kinds) > 1 and ("," in between or "(" in between or bool(kinds & {"job_title", "sex"}))
