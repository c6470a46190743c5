"""Finds names, companies, jobs, sexes and addresses in a sentence, with a tagger that Sottovoce trained."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from tokenizers import Tokenizer

from gates.detectors.base import Candidate
from gates.detectors.hybrid.encoding import LABELS, OVERLAP, Encoded, encode, windows_of
from gates.weights import TAGGER_FORMAT, TAGGER_GRAPH, TAGGER_SETTINGS
from protocols.models import Array

__all__ = ["Tagger"]

_FIRST_TYPE = LABELS.index("name")
# A span takes in its neighbours down to the first of these. A doubtful span is also given, for a judge, a fitted policy
# or a lower threshold.
_NEIGHBOUR, _DOUBT = 0.3, 0.15
# The probability that scores 0.5. A missed name costs more than a missed company, and companies are more often wrong.
_ENOUGH, _IN_LOWER_CASE = {"name": 0.45, "company": 0.7}, 0.93
_JOINERS = frozenset(",.&-/'()#’・")  # noqa: RUF001


class _Model(Protocol):
    tokenizer: Tokenizer

    def chances(self, encoded: Encoded) -> Array: ...


class _Word(NamedTuple):
    start: int
    end: int
    lettered: bool
    personal: float
    chances: Array


class Tagger:
    """A word's probabilities are the mean of its tokens'. A span is a run of words that are likely to be personal."""

    def __init__(self, path: Path) -> None:
        """`path` is a tagger's folder, or its ONNX file."""
        if path.is_dir() and json.loads((path / TAGGER_SETTINGS).read_bytes())["format_version"] > TAGGER_FORMAT:
            raise ValueError("it was written by a newer Sottovoce")
        self._model: _Model
        if (graph := path / TAGGER_GRAPH if path.is_dir() else path).is_file():
            from gates.detectors.hybrid.onnx_model import OnnxModel

            self._model = OnnxModel(graph)
        else:
            from gates.detectors.hybrid.network import Network

            self._model = Network.load(path)

    def candidates(self, sentence: str) -> list[Candidate]:
        """The first and last words of a window lack their context, so there its neighbour decides."""
        found = []
        for start, window in windows_of(sentence):
            low = OVERLAP // 3 if start else 0
            high = len(window) - (OVERLAP // 3 if start + len(window) < len(sentence) else 0)
            spans = _spans(window, self._words(window))
            found += [
                each._replace(start=start + each.start, end=start + each.end)
                for each in spans
                if each.end > low and each.start < high
            ]
        return found

    def _words(self, window: str) -> list[_Word]:
        """None if no word is personal."""
        encoded = encode(window, self._model.tokenizer)
        tokens = [place for place, word in enumerate(encoded.words) if word is not None]
        chances = self._model.chances(encoded)[tokens, _FIRST_TYPE:]
        if not tokens or chances.sum(axis=1).max() < _DOUBT:
            return []
        firsts = np.flatnonzero(np.diff([-1, *(encoded.words[place] or 0 for place in tokens)]))
        ends = np.append(firsts[1:], len(tokens))
        by_word = np.add.reduceat(chances, firsts) / (ends - firsts)[:, None]
        places = (
            (encoded.offsets[tokens[a]][0], encoded.offsets[tokens[b - 1]][1])
            for a, b in zip(firsts, ends, strict=True)
        )
        return [
            _Word(start, end, window[start : start + 1].isalnum(), personal, each)
            for (start, end), personal, each in zip(places, by_word.sum(axis=1).tolist(), by_word, strict=True)
        ]


def _spans(text: str, words: Sequence[_Word]) -> Iterator[Candidate]:
    given = set()
    for level in (_NEIGHBOUR, _DOUBT):
        for run in _runs(text, words, level):
            if (span := (run[0].start, run[-1].end)) not in given:
                given.add(span)
                score = max(word.personal for word in run)
                # At the lower level, a span is as sure as its least sure word.
                score = score if level == _NEIGHBOUR else min(word.personal for word in run)
                kind = LABELS[_FIRST_TYPE + int(np.sum([word.chances for word in run], axis=0).argmax())]
                enough = (
                    _IN_LOWER_CASE if kind == "company" and text[slice(*span)].islower() else _ENOUGH.get(kind, 0.5)
                )
                score = float(np.interp(score, (0, enough, 1), (0, 0.5, 1)))
                yield Candidate(kind, *span, round(score, 2), "tagger")


def _runs(text: str, words: Sequence[_Word], level: float) -> Iterator[list[_Word]]:
    """The lettered words of each run. It ends where the type changes at a comma, or to or from a job or a sex."""
    run: list[_Word] = []
    for word in words:
        between = text[run[-1].end : word.start] if run else ""
        if not word.lettered:
            # A hyphen or an apostrophe holds a name together, whatever its own label.
            mark = text[word.start : word.end]
            ends = mark not in _JOINERS or (word.personal < level and (mark not in "-'’" or bool(between)))  # noqa: RUF001
        else:
            kinds = {LABELS[_FIRST_TYPE + int(each.chances.argmax())] for each in (word, *run[-1:])}
            changed = len(kinds) > 1 and ("," in between or "(" in between or bool(kinds & {"job_title", "sex"}))
            ends = word.personal < level or changed or "\t" in between
        if run and ends:
            yield run
            run = []
        if word.lettered and word.personal >= level:
            run.append(word)
    if run:
        yield run
