"""Finds names, companies, jobs and sex with the trained network."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from tokenizers import Encoding

from agents.loading import pick_device
from gates.detectors.base import Candidate
from gates.detectors.hybrid.common_words import is_ordinary
from gates.detectors.hybrid.network import LABELS, Network
from gates.text.windows import windows
from protocols.models import Array

__all__ = ["OVERLAP", "WINDOW", "Tagger"]

# No window has more tokens than characters, and the encoder reads 512.
WINDOW, OVERLAP = 480, 48

_FIRST_TYPE = LABELS.index("name")
_TOKENS_PER_BATCH, _WINDOWS_PER_SORT = 1024, 2048
# A span is given at each of these levels, so that a lower threshold also widens it.
_LEVELS = (0.5, 0.15)
# This takes even a sure span below the threshold, and leaves it to a judge or a fitted policy.
_ORDINARY_WORDS = 0.45
_JOINERS = frozenset(",.&-/'()")


class Tagger:
    """A word's probabilities are the mean of its tokens'. A span is a run of words that are likely to be personal."""

    def __init__(self, folder: Path) -> None:
        self._network = Network.load(folder).to(pick_device())

    def candidates(self, texts: Sequence[str]) -> list[list[Candidate]]:
        """Windows of like length share a batch, and one without a word in it is not read."""
        found: list[list[Candidate]] = [[] for _ in texts]
        pieces = (
            (place, start, window)
            for place, text in enumerate(texts)
            for start, window in windows(text, WINDOW, OVERLAP)
            if any(first.isalpha() and second.isalpha() for first, second in itertools.pairwise(window))
        )
        while pile := list(itertools.islice(pieces, _WINDOWS_PER_SORT)):
            spans = self._spans(list(dict.fromkeys(window for _, _, window in pile)))
            for place, start, window in pile:
                # The first and last words of a window lack their context, and its neighbour reads them better.
                low = OVERLAP // 4 if start else 0
                high = len(window) - (OVERLAP // 4 if start + len(window) < len(texts[place]) else 0)
                found[place] += [
                    candidate._replace(start=start + candidate.start, end=start + candidate.end)
                    for candidate in spans[window]
                    if candidate.end > low and candidate.start < high
                ]
        return found

    def _spans(self, pieces: list[str]) -> dict[str, list[Candidate]]:
        encoded = sorted(
            zip(pieces, self._network.tokenizer.encode_batch(pieces), strict=True), key=lambda each: -len(each[1])
        )
        spans: dict[str, list[Candidate]] = {}
        first = 0
        while batch := encoded[
            first : first + max(1, _TOKENS_PER_BATCH // len(encoded[min(first, len(encoded) - 1)][1]))
        ]:
            first += len(batch)
            with torch.inference_mode():
                chances = self._network(*zip(*batch, strict=True)).softmax(-1).cpu().numpy()
            spans |= {
                text: list(_read(text, encoding, row)) for (text, encoding), row in zip(batch, chances, strict=True)
            }
        return spans


def _read(text: str, encoding: Encoding, chances: Array) -> Iterator[Candidate]:
    words, offsets = encoding.word_ids[1:-1], encoding.offsets[1:-1]
    chances = chances[1 : len(words) + 1, _FIRST_TYPE:]
    if not words or chances.sum(axis=1).max() < _LEVELS[-1]:
        return
    firsts = np.flatnonzero(np.diff([-1, *words]))
    ends = np.append(firsts[1:], len(words))
    by_word = np.add.reduceat(chances, firsts) / (ends - firsts)[:, None]
    places = [(offsets[first][0], offsets[end - 1][1]) for first, end in zip(firsts, ends, strict=True)]
    personal, lettered = by_word.sum(axis=1), [text[start:end][0].isalnum() for start, end in places]
    gaps = [text[before:start] for (_, before), (start, _) in itertools.pairwise([(0, 0), *places])]
    marks, given = [text[start:end] for start, end in places], set()
    breaks = ["\n" in gap or "\r" in gap or "\t" in gap for gap in gaps]
    for level in _LEVELS:
        inside = [
            chance >= level and (word or text[start:end] in _JOINERS)
            for chance, word, (start, end) in zip(personal, lettered, places, strict=True)
        ]
        for run in _runs(inside, lettered, breaks, by_word.argmax(axis=1), marks):
            if (span := (places[run[0]][0], places[run[-1]][1])) not in given:
                given.add(span)
                # At a lower level, a span is as sure as its least sure word.
                score = personal[run].mean() if level == _LEVELS[0] else min(personal[run].min(), _LEVELS[0] - 0.01)
                kind = LABELS[_FIRST_TYPE + by_word[run].sum(axis=0).argmax()]
                doubt = _ORDINARY_WORDS if is_ordinary(kind, text[slice(*span)]) else 1
                yield Candidate(kind, *span, round(float(score) * doubt, 2), "tagger")


def _runs(
    inside: Sequence[bool], lettered: Sequence[bool], breaks: Sequence[bool], kinds: Array, words: Sequence[str]
) -> Iterator[list[int]]:
    """The lettered words of each run. It ends with its line, or where the type changes at a mark, a job or a sex."""
    run: list[int] = []
    for place, within in enumerate(inside):
        changed = run and lettered[place] and kinds[place] != kinds[run[-1]]
        if run and (
            not within
            or breaks[place]
            or (changed and (words[place - 1] in ",(" or max(kinds[place], kinds[run[-1]]) > 1))
        ):
            yield run
            run = []
        if within and lettered[place]:
            run.append(place)
    if run:
        yield run
