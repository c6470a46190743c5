"""A small sentence encoder, which runs without torch."""

import os
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from protocols.errors import InputError
from protocols.models import Array

__all__ = ["ENCODER", "embed", "fetch_encoder"]

ENCODER = "Xenova/all-MiniLM-L6-v2"

_GRAPH = "onnx/model_quantized.onnx"
_TOKENIZER = "tokenizer.json"
# The rest of a longer text is dropped.
_MOST_TOKENS = 256


def fetch_encoder(revision: str | None = None) -> Path:
    """Return the encoder's folder in the hub's cache, and download it if it is not there.

    The folder's name is the encoder's revision.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        for name in (_GRAPH, _TOKENIZER):
            path = try_to_load_from_cache(ENCODER, name, revision=revision)
            if not isinstance(path, str):
                path = hf_hub_download(ENCODER, name, revision=revision)
            # The second file comes from the same commit as the first.
            revision = Path(path.removesuffix(name)).name
    except Exception as error:
        raise InputError(
            f"Cannot download the encoder {ENCODER} ({type(error).__name__}). Check your connection."
        ) from error
    return Path(str(path)).parent


def embed(texts: Sequence[str], revision: str) -> Array:
    """Return an embedding of unit length for each text, as the rows of a matrix."""
    return np.array([_embed(text, revision) for text in texts])


@lru_cache(50_000)
def _embed(text: str, revision: str) -> Array:
    """Embed one text alone, since in a batch its 8-bit rounding would depend on the others."""
    session, tokenizer = _load(revision)
    ids = np.array([tokenizer.encode(text).ids], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean: Array = session.run(None, inputs)[0][0].mean(axis=0)
    return mean / float(np.linalg.norm(mean))


@cache
def _load(revision: str) -> tuple[Any, Any]:
    """Load the encoder's ONNX session and its tokenizer."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reports to Microsoft unless this is set before it is imported.
    import onnxruntime

    folder = fetch_encoder(revision)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    return onnxruntime.InferenceSession(folder / _GRAPH, options, providers=["CPUExecutionProvider"]), tokenizer
