"""Any token classifier that transformers loads, as a gate of its own or as the hybrid gate's tagger."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer
from transformers.utils import logging

from agents.local.loading import pick_device
from gates.detectors.base import Candidate, Detection, Query, QueryDetector
from gates.detectors.viterbi import Viterbi
from gates.text.labels import field_of, type_of
from protocols.models import Array
from protocols.pii import ALL_TYPES, type_named

__all__ = ["TokenClassifier", "type_of_label"]

_MOST_TOKENS = 4096
_TAGGED = re.compile(r"(?:([BIESLU])[-_])?(.*)", re.DOTALL)
_TYPES = {"per": "name", "org": "company", "city": "address", "buildingnum": "address", "buildingnumber": "address"}
# What a general tagger marks beside people and organisations.
_HARMLESS = {
    "o", "loc", "location", "gpe", "misc", "norp", "fac", "product", "event", "work_of_art", "law", "language", "time",
    "percent", "money", "quantity", "ordinal", "cardinal",
}  # fmt: skip
# Between the values of a text there are keywords and identifiers, unless its syntax was misjudged.
_MAY_HOLD_A_VALUE = re.compile(r"\d{4}|\w@\w")
_BIASES = "viterbi_calibration.json"


def type_of_label(label: str) -> str:
    """One of our types, or else the label itself, so that all that a model calls personal is masked. Empty for none."""
    name = re.sub(r"\W+", "_", label.lower(), flags=re.ASCII).strip("_").removeprefix("private_")[:40]
    if name in _HARMLESS:
        return ""
    known = name if name in ALL_TYPES else _TYPES.get(name) or type_named(name) or type_of(field_of(name))
    return known or (name if name[:1].isalpha() else "pii")


class TokenClassifier(QueryDetector):
    """Labels that mark a span's end (BIOES, BILOU) are decoded by a Viterbi search, and others by argmax."""

    slow = True

    def __init__(self, folder: Path) -> None:
        logging.disable_progress_bar()
        device = pick_device()
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self._model, loaded = AutoModelForTokenClassification.from_pretrained(
            folder,
            trust_remote_code=False,
            use_safetensors=True,
            dtype=torch.float32 if device == "cpu" else "auto",
            output_loading_info=True,
        )
        if loaded["missing_keys"]:
            raise ValueError("it has no trained head that labels tokens")
        config = self._model.to(device).eval().config
        parts = [_TAGGED.findall(config.id2label[number])[0] for number in range(config.num_labels)]
        self._tags = [tag.replace("L", "E").replace("U", "S") for tag, _ in parts]
        self._types = ["" if name == "LABEL_0" else type_of_label(name) for _, name in parts]
        if all(self._types):
            raise ValueError("none of its labels is O, for ordinary words")
        self.types = tuple(dict.fromkeys(filter(None, self._types)))
        self._viterbi = Viterbi(self._tags, [name for _, name in parts], _biases(folder)) if "E" in self._tags else None
        positions = getattr(config, "max_position_embeddings", _MOST_TOKENS) - 2
        self._length = min(_MOST_TOKENS, self._tokenizer.model_max_length, positions)

    def look(self, queries: Sequence[Query]) -> list[Detection]:
        return [Detection(list(self._in_value(query))) for query in queries]

    def candidates(self, sentence: str) -> list[Candidate]:
        """A text of any length is read in windows that overlap."""
        text = re.sub("[\ud800-\udfff]", "\ufffd", sentence)
        options = {"truncation": True, "max_length": self._length, "stride": self._length // 8}
        return [
            each
            for window in self._tokenizer(text, return_overflowing_tokens=True, **options).encodings
            for each in self._in_window(text, window)
        ]

    def _in_value(self, query: Query) -> Iterator[Candidate]:
        if query.kind == "syntax" and not _MAY_HOLD_A_VALUE.search(query.text):
            return
        opening = f"{query.keys[-1]}: " if query.keys else ""
        for each in self.candidates(opening + query.text):
            if each.end > len(opening):
                yield each._replace(start=max(0, each.start - len(opening)), end=each.end - len(opening))

    def _in_window(self, text: str, window: Any) -> Iterator[Candidate]:
        tokens = [place for place, word in enumerate(window.word_ids) if word is not None]
        if not tokens:
            return
        with torch.inference_mode():
            ids = torch.tensor([window.ids], device=self._model.device)
            logs = self._model(input_ids=ids).logits[0].float().log_softmax(-1).cpu().numpy()[tokens]
        offsets, words = ([each[place] for place in tokens] for each in (window.offsets, window.word_ids))
        path = self._viterbi.path(logs) if self._viterbi else self._by_word(logs, words)
        personal = np.exp(logs) @ np.array([*map(bool, self._types)])
        for first, last in self._runs(path, words):
            start, end = offsets[first][0], offsets[last][1]
            start += len(span := text[start:end]) - len(span.lstrip())
            if span.strip():
                # What the decoder chose counts at the usual threshold, and its probability ranks it above that.
                score = round(0.5 + float(personal[first : last + 1].mean()) / 2, 2)
                yield Candidate(self._types[path[first]], start, start + len(span.strip()), score, "tagger")

    def _by_word(self, logs: Array, words: Sequence[int]) -> list[int]:
        """All of a word's tokens take the first personal label that any of them has."""
        path: list[int] = []
        for _, group in itertools.groupby(zip(words, logs.argmax(axis=1).tolist(), strict=True), lambda each: each[0]):
            labels = [label for _, label in group]
            path += [next((label for label in labels if self._types[label]), labels[0])] * len(labels)
        return path

    def _runs(self, path: Sequence[int], words: Sequence[int]) -> Iterator[tuple[int, int]]:
        first = 0
        for place in range(1, len(path) + 1):
            if (
                place == len(path)
                or self._types[path[place]] != self._types[path[first]]
                or (self._tags[path[place]] in ("B", "S") and (self._viterbi or words[place] != words[place - 1]))
            ):
                if self._types[path[first]]:
                    yield first, place - 1
                first = place


def _biases(folder: Path) -> Mapping[str, float]:
    if not (path := folder / _BIASES).is_file():
        return {}
    return dict(json.loads(path.read_bytes())["operating_points"]["default"]["biases"])
