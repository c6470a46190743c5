"""Trains a GLiNER checkpoint from a bare encoder, for where no published one can be downloaded."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gates.data.text import Labelled
from gates.detectors.gliner import OVERLAP, WINDOW, no_remote_code
from gates.prompts import TYPE_OF_LABEL
from gates.text.sentences import windows
from protocols.errors import InputError

__all__ = ["BATCH", "train_gliner"]

BATCH = 8

# Scoring tokens, not spans, puts no cap on a span's length, and an IPv6 address is 15 of GLiNER's words.
_SHAPE = {"span_mode": "token_level", "hidden_size": 128, "dropout": 0.1}
_ENCODER_RATE = 3e-4
_HEAD_RATE = 3e-3
_PRIOR_LOGIT = -4.5


def train_gliner(texts: Sequence[Labelled], folder: Path, encoder: str, steps: int, seed: int) -> None:
    """Train a GLiNER and save it in `folder`, which appears whole or not at all.

    It learns our labels alone, so the result is no zero-shot model.
    """
    import transformers
    from gliner import GLiNER

    transformers.set_seed(seed % 2**32)
    transformers.logging.set_verbosity_error()
    try:
        with no_remote_code():
            model = GLiNER.from_config({"model_name": encoder, **_SHAPE})
    except Exception as error:
        raise InputError(
            f"Cannot load the encoder {encoder} ({type(error).__name__}). Check --encoder and your connection."
        ) from error
    # Nearly every token is outside every span. Starting from there saves the steps that would learn it.
    model.model.scorer.out_mlp[-1].bias.data.fill_(_PRIOR_LOGIT)
    # Half of a small encoder's weights are these, and a few thousand texts would move only some of them.
    model.model.token_rep_layer.get_input_embeddings().requires_grad_(False)
    examples = [example for text in texts for example in _examples(text, model.data_processor.words_splitter)]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, contextlib.redirect_stdout(sys.stderr):
        model.train_model(
            examples,
            None,
            output_dir=Path(scratch) / "trainer",
            max_steps=steps,
            per_device_train_batch_size=BATCH,
            learning_rate=_ENCODER_RATE,
            others_lr=_HEAD_RATE,
            seed=seed % 2**32,
            save_strategy="no",
            logging_steps=max(1, steps // 10),
            disable_tqdm=not sys.stderr.isatty(),
            dataloader_num_workers=0,
            dataloader_pin_memory=False,
        )
        model.save_pretrained(Path(scratch) / "new", safe_serialization=True)
        (Path(scratch) / "new").rename(folder)


def _examples(labelled: Labelled, split_words: Any) -> Iterator[dict[str, Any]]:
    """Yield a text's windows in GLiNER's form, whose spans count words and include their last."""
    for offset, window in windows(labelled.text, WINDOW, OVERLAP):
        words = list(split_words(window))
        if not words:
            continue
        word_spans = []
        for span in labelled.spans:
            covered = [
                index
                for index, (_, start, end) in enumerate(words)
                if span.start < offset + end and offset + start < span.end
            ]
            if covered:
                labels = [label for label, kind in TYPE_OF_LABEL.items() if kind == span.type]
                word_spans += [[covered[0], covered[-1], label] for label in labels]
        yield {"tokenized_text": [word for word, _, _ in words], "ner": word_spans, "ner_labels": [*TYPE_OF_LABEL]}
