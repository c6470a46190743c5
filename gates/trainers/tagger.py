"""Trains the hybrid gate's tagger from a bare encoder."""

import random
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import track
from tokenizers import Encoding
from transformers import AutoConfig, AutoModel, AutoTokenizer, get_linear_schedule_with_warmup
from transformers.utils import logging

from agents.loading import pick_device
from gates.data.text import Labelled
from gates.detectors.hybrid.network import LABELS, Network, padded
from gates.detectors.hybrid.tagger import OVERLAP, WINDOW
from gates.text.windows import windows
from protocols.errors import InputError

__all__ = ["TEXTS_PER_STEP", "train_tagger"]

TEXTS_PER_STEP = 16

_ENCODER_RATE, _NEW_RATE = 1e-4, 2e-3
_LAYERS = 6
_BATCHES_PER_SORT = 24
_UNLABELLED = -100

_Example = tuple[str, Encoding, list[int]]


def train_tagger(texts: Sequence[Labelled], folder: Path, encoder: str, steps: int, seed: int) -> None:
    """The folder appears whole or not at all."""
    with torch.random.fork_rng(), torch.enable_grad():
        torch.manual_seed(seed)
        # Left in evaluation mode: dropout is slow on a CPU, and most texts are seen only once.
        network = _untrained(encoder).to(pick_device()).eval()
    # Half of a small encoder's weights are these, and a few thousand texts would move only some of them.
    network.encoder.get_input_embeddings().requires_grad_(False)
    groups = [
        {"params": [each for each in network.encoder.parameters() if each.requires_grad], "lr": _ENCODER_RATE},
        {"params": [*network.shapes.parameters(), *network.head.parameters()], "lr": _NEW_RATE},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    schedule = get_linear_schedule_with_warmup(optimiser, steps // 15, steps)
    batches = _batches([each for text in texts for each in _examples(text, network)], random.Random(seed))
    for _ in track(
        range(steps), "Training", console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ):
        pieces, encodings, labels = zip(*next(batches), strict=True)
        with torch.enable_grad():
            logits = network(pieces, encodings)
            targets = torch.from_numpy(padded(labels, _UNLABELLED)).to(logits.device)
            torch.nn.functional.cross_entropy(logits.transpose(1, 2), targets, label_smoothing=0.01).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (new := Path(scratch) / "new").mkdir()
        network.save(new)
        if folder.exists():
            folder.rename(Path(scratch) / "old")
        new.rename(folder)


def _untrained(encoder: str) -> Network:
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        # A deeper encoder is cut to this depth, to keep the gate's speed.
        layers = min(_LAYERS, AutoConfig.from_pretrained(encoder).num_hidden_layers)
        model = AutoModel.from_pretrained(encoder, num_hidden_layers=layers)
        return Network(model, AutoTokenizer.from_pretrained(encoder).backend_tokenizer)
    except Exception as error:
        raise InputError(
            f"Cannot load the encoder {encoder} for the hybrid gate's tagger ({type(error).__name__}). "
            "Check its name and your connection, or use the weaker rules gate."
        ) from error


def _examples(labelled: Labelled, network: Network) -> Iterator[_Example]:
    by_character = [0] * (len(labelled.text) + 1)
    for span in labelled.spans:
        by_character[span.start : span.end] = [LABELS.index(span.type) if span.type in LABELS else 0] * (
            span.end - span.start
        )
    for offset, window in windows(labelled.text, WINDOW, OVERLAP):
        encoding = network.tokenizer.encode(window)
        if len(encoding) > 2:
            yield (
                window,
                encoding,
                [by_character[offset + start] if end > start else _UNLABELLED for start, end in encoding.offsets],
            )


def _batches(examples: list[_Example], stream: random.Random) -> Iterator[list[_Example]]:
    """Texts of like length share a batch, so that little is padded."""
    while True:
        stream.shuffle(examples)
        for first in range(0, len(examples), TEXTS_PER_STEP * _BATCHES_PER_SORT):
            pile = sorted(examples[first : first + TEXTS_PER_STEP * _BATCHES_PER_SORT], key=lambda each: len(each[1]))
            batches = [pile[start : start + TEXTS_PER_STEP] for start in range(0, len(pile), TEXTS_PER_STEP)]
            yield from stream.sample(batches, len(batches))
