"""The GLiNER gates: span models that are asked for labels in plain words, through `gliner` or `gliner2`."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from gates.detectors.base import Candidate, TextDetector
from gates.prompts import TYPE_OF_LABEL
from gates.text.sentences import windows

__all__ = ["OVERLAP", "WINDOW", "Gliner", "Gliner2", "no_remote_code"]

# No more words than `gliner` reads (384), and with the labels, no more tokens than an encoder does (512).
WINDOW = 380
OVERLAP = 90

_BATCH = 16
# Spans below this are not decoded, unless the gate's own threshold is lower still.
_FLOOR = 0.2
# Published models cap a span at 8 or 12 words, and count each colon as one. So an address is grown to its ends.
_ADDRESSES = {"ip_address", "mac_address", "email"}
_ADDRESS = re.compile(r"\w+(?:[.:@+%-]{1,2}\w+)*")


@contextmanager
def no_remote_code() -> Iterator[None]:
    """A context in which transformers refuses to run a checkpoint's own code.

    Both GLiNER libraries tell it to trust such code, and have no option against that.
    """
    refusal = ValueError("it would run code of its own, which no gate allows")
    with mock.patch("transformers.dynamic_module_utils.get_cached_module_file", side_effect=refusal):
        yield


class _SpanModel(TextDetector):
    """What the two GLiNER libraries have in common. A subclass loads the model and calls it."""

    def __init__(self, folder: Path, threshold: float) -> None:
        from transformers.utils import logging

        from agents.local.loading import pick_device

        logging.disable_progress_bar()
        self._floor = min(threshold, _FLOOR)
        with no_remote_code():
            self._model = self._load(str(folder), pick_device()).eval()

    @abstractmethod
    def _load(self, folder: str, device: str) -> Any: ...

    @abstractmethod
    def _predict(self, texts: list[str]) -> Iterable[Iterable[tuple[str, int, int, float]]]:
        """Each text's spans, as label, start, end and score."""

    def find(self, texts: Sequence[str]) -> list[list[Candidate]]:
        """Cut the texts into windows, and have the model read them in order of length, so that little is padded."""
        pieces = []
        for index, text in enumerate(texts):
            for offset, window in windows(text, WINDOW, OVERLAP):
                if window.strip():
                    pieces.append((index, offset, re.sub("[\ud800-\udfff]", "\ufffd", window)))
        pieces.sort(key=lambda piece: len(piece[2]))
        predictions = self._predict([window for _, _, window in pieces])
        candidates: list[list[Candidate]] = [[] for _ in texts]
        for (index, offset, window), spans in zip(pieces, predictions, strict=True):
            for label, start, end, score in spans:
                kind = TYPE_OF_LABEL[label]
                end = min(end, len(window))
                if kind in _ADDRESSES:
                    start, end = _grow_to_whole_address(window, start, end)
                if start < end:
                    candidates[index].append(Candidate(kind, offset + start, offset + end, score))
        return candidates


def _grow_to_whole_address(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a span to take in all of each email, IP or MAC address that it touches."""
    for address in _ADDRESS.finditer(text):
        if address.start() < end and start < address.end():
            start = min(start, address.start())
            end = max(end, address.end())
    return start, end


class Gliner(_SpanModel):
    """Any checkpoint that the `gliner` package loads."""

    def _load(self, folder: str, device: str) -> Any:
        from gliner import GLiNER

        return GLiNER.from_pretrained(folder, map_location=device)

    def _predict(self, texts: list[str]) -> Iterable[Iterable[tuple[str, int, int, float]]]:
        # Nested spans are kept: a sure short one must not hide the rest of a longer one that passes the threshold.
        results = self._model.inference(
            texts, [*TYPE_OF_LABEL], flat_ner=False, threshold=self._floor, batch_size=_BATCH
        )
        return [[(span["label"], span["start"], span["end"], span["score"]) for span in spans] for spans in results]


class Gliner2(_SpanModel):
    """Any checkpoint that the `gliner2` package loads."""

    def _load(self, folder: str, device: str) -> Any:
        from gliner2 import AutoExtractor

        return AutoExtractor.from_pretrained(folder, map_location=device)

    def _predict(self, texts: list[str]) -> Iterable[Iterable[tuple[str, int, int, float]]]:
        """Ask the model, which gives each text's spans under their labels."""
        results = self._model.batch_extract_entities(
            texts, [*TYPE_OF_LABEL], _BATCH, self._floor, include_confidence=True, include_spans=True
        )
        return [
            [
                (label, span["start"], span["end"], span["confidence"])
                for label, spans in result.get("entities", {}).items()
                for span in spans
            ]
            for result in results
        ]
