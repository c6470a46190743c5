"""Loads a model for inference, and chooses the fastest way to run it that computes what its own forward pass does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, DynamicLayer
from transformers.cache_utils import DynamicSlidingWindowLayer

from agents.local.linear import has_bfloat16
from agents.local.llama import Llama
from agents.local.loading import MappedWeights, load_model
from agents.local.output_layer import OutputLayer
from agents.local.own_layers import TREE_ATTENTION, OwnLayers, TreeLayers, compute_in_32_bits
from agents.local.padded_reader import PaddedReader
from agents.local.rows import Reader, Row
from agents.local.tree_reader import TreeReader

__all__ = ["Network", "load_network", "read_rows"]

# Keys and values usually take this share of what the weights do, and a small model's take more.
_SHARE_FOR_STATES = 1 / 7
_LEAST_BYTES_FOR_STATES = 768 * 2**20
# For a model that states no limit.
_LONGEST_CONTEXT = 2**20
# Short rows beside a long one, with which the first has some tokens in common. The long one is more than a tree
# reader's first pass, so its end must be computed from stored keys and values.
_TRIAL = ((9, 10, 11), (9, 10, *range(12, 52)), (21, 22))


@dataclass(frozen=True)
class Network:
    """A loaded model: `reader` computes its final states, and `output` turns those into logits."""

    reader: Reader
    output: OutputLayer
    stops: Any
    """The token that ends a reply, or a list of them."""
    context: int
    """The most tokens that a prompt and its reply may have together."""


def load_network(folder: Path, device: str, adapters: Sequence[Path] = ()) -> Network:
    """Load a model, and choose how it is run. The weights keep the type that they were saved in."""
    model = load_model(folder, device, adapters, for_training=False)
    release_pages = MappedWeights(model, folder).release
    output = OutputLayer(model.get_output_embeddings(), release_pages)
    weight_bytes = sum(parameter.nbytes for parameter in model.parameters())
    room = max(_LEAST_BYTES_FOR_STATES, int(weight_bytes * _SHARE_FOR_STATES))
    windows = _attention_windows(model.config)
    stops = model.generation_config.eos_token_id
    context = _context_length(model.config)
    if windows and Llama.covers(model):
        return Network(TreeReader(Llama(model, windows, release_pages), device, room), output, stops, context)
    layers = OwnLayers(model)
    if device == "cpu":
        compute_in_32_bits(model, release_pages)
    output.imitate(layers.rescale)
    return Network(_reader_for(layers, windows, device, room), output, stops, context)


def read_rows(reader: Reader, sequences: Sequence[Sequence[int]]) -> Tensor:
    """The final state of each sequence's last token, from a reader that is not otherwise in use."""
    rows = [Row(tokens) for tokens in sequences]
    waiting = rows[::-1]
    running: list[Row] = []
    states: dict[Row, Tensor] = {}
    while len(states) < len(rows):
        while waiting and reader.admit(waiting[-1]):
            running.append(waiting.pop())
        reader.advance()
        for row in [row for row in running if not row.unread]:
            distinct, (which,) = reader.final_states([row])
            states[row] = distinct[which].float()
            reader.release(row)
            running.remove(row)
    return torch.stack([states[row] for row in rows])


def _reader_for(layers: OwnLayers, windows: Sequence[int | None] | None, device: str, room: int) -> Reader:
    """Return the fastest reader that gives, on a few trial rows, what the model makes of each row alone."""
    model = layers.model
    alone = PaddedReader(layers, batches=False)
    if _rescales_positions(model.config):
        return alone
    expected = read_rows(alone, _TRIAL)
    if windows and model.is_backend_compatible():
        own_attention = model.config._attn_implementation
        model.set_attn_implementation(TREE_ATTENTION)
        try:
            tree = TreeReader(TreeLayers(layers, windows), device, room)
            if _agrees(tree, expected, model):
                return tree
        except (NotImplementedError, IndexError, TypeError, RuntimeError):
            pass  # The model needs more of its attention than ours has.
        model.set_attn_implementation(own_attention)
    padded = PaddedReader(layers, batches=True)
    return padded if _agrees(padded, expected, model) else alone


def _agrees(reader: Reader, expected: Tensor, model: Any) -> bool:
    """Whether a reader's states for the trial rows are the expected ones, but for rounding."""
    rounds_states = model.dtype != torch.float32 and (model.device.type != "cpu" or has_bfloat16())
    tolerance = 0.1 if rounds_states else 1e-3
    errors = (read_rows(reader, _TRIAL) - expected).norm(dim=1) / expected.norm(dim=1)
    return bool(errors.max() <= tolerance)


def _attention_windows(config: Any) -> list[int | None] | None:
    """How many tokens each layer sees, if not all. None for a model that a tree of tokens cannot serve."""
    text_config = config.get_text_config()
    if _rescales_positions(config) or getattr(text_config, "attention_chunk_size", None):
        return None
    layers = DynamicCache(config=config).layers
    if not all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers):
        return None
    return [getattr(layer, "sliding_window", None) for layer in layers]


def _context_length(config: Any) -> int:
    """The most tokens that a model can read. Positions that are stretched by a factor reach past its stated length."""
    text_config = config.get_text_config()
    stated = getattr(text_config, "max_position_embeddings", None) or _LONGEST_CONTEXT
    rope = getattr(text_config, "rope_parameters", None) or {}
    stretched = (rope.get("factor") or 1) * rope.get("original_max_position_embeddings", stated)
    return int(max(stated, stretched))


def _rescales_positions(config: Any) -> bool:
    """Whether a model scales all positions by the longest row of its batch, so that each row must be read alone."""
    return bool(re.search("dynamic|longrope", str(getattr(config.get_text_config(), "rope_parameters", ""))))
