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
# A mask has room for a type of this length.
_LONGEST_TYPE = 40
_TAG_AND_NAME = re.compile(r"(?:([BIESLU])[-_])?(.*)", re.DOTALL)
_TYPE_OF_LABEL = {
    "per": "name",
    "org": "company",
    "city": "address",
    "buildingnum": "address",
    "buildingnumber": "address",
}
# What a general tagger marks beside people and organisations.
_HARMLESS = {
    "o", "loc", "location", "gpe", "misc", "norp", "fac", "product", "event", "work_of_art", "law", "language", "time",
    "percent", "money", "quantity", "ordinal", "cardinal",
}  # fmt: skip
# Between the values of a text there are keywords and identifiers, unless its syntax was misjudged.
_MAY_HOLD_A_VALUE = re.compile(r"\d{4}|\w@\w")
_BIASES_FILE = "viterbi_calibration.json"


def type_of_label(label: str) -> str:
    """The type for a model's label, or an empty string for a harmless label.

    A label that means none of our types is a type itself, so that all that a model calls personal is masked.
    """
    name = re.sub(r"\W+", "_", label.lower(), flags=re.ASCII).strip("_").removeprefix("private_")[:_LONGEST_TYPE]
    if name in _HARMLESS:
        return ""
    if name in ALL_TYPES:
        return name
    if kind := _TYPE_OF_LABEL.get(name) or type_named(name) or type_of(field_of(name)):
        return kind
    return name if name[:1].isalpha() else "pii"


class TokenClassifier(QueryDetector):
    """Finds spans with a token classifier of transformers.

    Labels that mark a span's end (BIOES, BILOU) are decoded by a Viterbi search, and others by argmax.
    """

    slow = True

    def __init__(self, folder: Path) -> None:
        logging.disable_progress_bar()
        device = pick_device()
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self._model, loading_info = AutoModelForTokenClassification.from_pretrained(
            folder,
            trust_remote_code=False,
            use_safetensors=True,
            dtype=torch.float32 if device == "cpu" else "auto",
            output_loading_info=True,
        )
        if loading_info["missing_keys"]:
            raise ValueError("it has no trained head that labels tokens")
        config = self._model.to(device).eval().config
        tags_and_names = [_TAG_AND_NAME.findall(config.id2label[number])[0] for number in range(config.num_labels)]
        self._tags = [tag.replace("L", "E").replace("U", "S") for tag, _ in tags_and_names]
        self._types = ["" if name == "LABEL_0" else type_of_label(name) for _, name in tags_and_names]
        if all(self._types):
            raise ValueError("none of its labels is O, for ordinary words")
        self.types = tuple(dict.fromkeys(filter(None, self._types)))
        self._viterbi = None
        if "E" in self._tags:
            self._viterbi = Viterbi(self._tags, [name for _, name in tags_and_names], _read_biases(folder))
        positions = getattr(config, "max_position_embeddings", _MOST_TOKENS) - 2
        self._length = min(_MOST_TOKENS, self._tokenizer.model_max_length, positions)

    def look(self, queries: Sequence[Query]) -> list[Detection]:
        return [Detection(list(self._in_value(query))) for query in queries]

    def candidates(self, sentence: str) -> list[Candidate]:
        """Find the spans in a text of any length, which is read in windows that overlap."""
        text = re.sub("[\ud800-\udfff]", "\ufffd", sentence)
        options = {"truncation": True, "max_length": self._length, "stride": self._length // 8}
        windows = self._tokenizer(text, return_overflowing_tokens=True, **options).encodings
        return [candidate for window in windows for candidate in self._in_window(text, window)]

    def _in_value(self, query: Query) -> Iterator[Candidate]:
        """Yield the spans in one value, which the model reads after its key, as in `city: Paris`."""
        if query.kind == "syntax" and not _MAY_HOLD_A_VALUE.search(query.text):
            return
        opening = f"{query.keys[-1]}: " if query.keys else ""
        for span in self.candidates(opening + query.text):
            if span.end > len(opening):
                yield span._replace(start=max(0, span.start - len(opening)), end=span.end - len(opening))

    def _in_window(self, text: str, window: Any) -> Iterator[Candidate]:
        """Run the model on one tokenised window of a text, and yield its spans without the space around them."""
        tokens = [place for place, word in enumerate(window.word_ids) if word is not None]
        if not tokens:
            return
        with torch.inference_mode():
            ids = torch.tensor([window.ids], device=self._model.device)
            logs = self._model(input_ids=ids).logits[0].float().log_softmax(-1).cpu().numpy()[tokens]
        all_offsets = window.offsets
        all_words = window.word_ids
        offsets = [all_offsets[place] for place in tokens]
        words = [all_words[place] for place in tokens]
        path = self._viterbi.path(logs) if self._viterbi else self._label_by_word(logs, words)
        personal_chances = np.exp(logs) @ np.array([*map(bool, self._types)])
        for first, last in self._runs(path, words):
            start = offsets[first][0]
            span = text[start : offsets[last][1]]
            start += len(span) - len(span.lstrip())
            if span.strip():
                # What the decoder chose counts at the usual threshold, and its probability ranks it above that.
                score = round(0.5 + float(personal_chances[first : last + 1].mean()) / 2, 2)
                yield Candidate(self._types[path[first]], start, start + len(span.strip()), score, "tagger")

    def _label_by_word(self, logs: Array, words: Sequence[int]) -> list[int]:
        """Choose a label for each token. All of a word's tokens take the first personal label that any of them has."""
        likeliest = logs.argmax(axis=1).tolist()
        path: list[int] = []
        for _, tokens in itertools.groupby(range(len(words)), words.__getitem__):
            labels = [likeliest[token] for token in tokens]
            word_label = next((label for label in labels if self._types[label]), labels[0])
            path += [word_label] * len(labels)
        return path

    def _runs(self, path: Sequence[int], words: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Yield the first and the last token of each personal span, given each token's label and word."""
        first = 0
        for place in range(1, len(path) + 1):
            if place == len(path) or self._starts_span(path, words, place):
                if self._types[path[first]]:
                    yield first, place - 1
                first = place

    def _starts_span(self, path: Sequence[int], words: Sequence[int], place: int) -> bool:
        """Whether a token has another type than the one before it, or a tag that begins a span."""
        if self._types[path[place]] != self._types[path[place - 1]]:
            return True
        # Without a Viterbi search, every token of a word has the word's tag.
        has_own_tag = bool(self._viterbi) or words[place] != words[place - 1]
        return has_own_tag and self._tags[path[place]] in ("B", "S")


def _read_biases(folder: Path) -> Mapping[str, float]:
    """Read the biases of a checkpoint's Viterbi search, if it comes with any."""
    path = folder / _BIASES_FILE
    if not path.is_file():
        return {}
    return dict(json.loads(path.read_bytes())["operating_points"]["default"]["biases"])
