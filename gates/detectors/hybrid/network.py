"""The tagger's network in torch: a small encoder that is also told of each token's shape, and labels each token."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel

from gates.detectors.hybrid.encoding import LABELS, SHAPES, Encoded
from gates.weights import TAGGER_FORMAT, TAGGER_SETTINGS
from protocols.models import Array

__all__ = ["MERGED", "SCREEN_REACH", "Network", "Screen", "padded"]

MERGED = np.eye(len(LABELS), dtype=np.float32)[[1, *range(1, len(LABELS))]]
"""Adds a word's probability of being nothing to that of being a place, since a gate treats the two alike."""

SCREEN_REACH = 2
"""How many tokens on each side the screen sees."""

_SCREEN_WIDTH = 64
_WEIGHTS, _TOKENIZER = "model.safetensors", "tokenizer.json"


class Screen(torch.nn.Module):
    """A very small network that says, from a token and its neighbours, whether the token could be personal."""

    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        self.norm = torch.nn.LayerNorm(embedding_size)
        self.token = torch.nn.Linear(embedding_size, _SCREEN_WIDTH)
        self.context = torch.nn.Conv1d(_SCREEN_WIDTH, _SCREEN_WIDTH, 2 * SCREEN_REACH + 1, padding=SCREEN_REACH)
        self.head = torch.nn.Conv1d(_SCREEN_WIDTH, 1, 1)

    def forward(self, embedded: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        """Logits by text and token. `present` is false for padding."""
        tokens = self.token(self.norm(embedded)).relu() * present[..., None]
        contexts = self.context(tokens.transpose(1, 2)).relu()
        logits: torch.Tensor = self.head(contexts)[:, 0]
        return logits


class Network(torch.nn.Module):
    """After `halt` layers a first head labels the tokens, and the later layers work only on those it is unsure of.

    Such a network also has a `screen`, which chooses the tokens that are worth reading at all.
    """

    def __init__(self, encoder: Any, tokenizer: Tokenizer, halt: int | None = None, version: int = TAGGER_FORMAT):
        super().__init__()
        self.encoder, self.tokenizer, self.halt, self._version = encoder, tokenizer, halt, version
        tokenizer.no_padding()
        tokenizer.no_truncation()
        width, labels = encoder.config.hidden_size, len(LABELS) - (version == 1)
        self.shapes = torch.nn.Embedding(SHAPES, encoder.get_input_embeddings().embedding_dim)
        self.head = torch.nn.Linear(width, labels)
        self.first_head = torch.nn.Linear(width, labels) if halt else None
        self.screen = Screen(self.shapes.embedding_dim) if halt else None
        torch.nn.init.normal_(self.shapes.weight, std=0.02)

    @classmethod
    def load(cls, folder: Path) -> "Network":
        """Open what `save` wrote, in this release or an earlier one."""
        settings = json.loads((folder / TAGGER_SETTINGS).read_bytes())
        encoder = AutoModel.from_config(AutoConfig.for_model(**settings["encoder"]), trust_remote_code=False)
        network = cls(encoder, Tokenizer.from_file(str(folder / _TOKENIZER)), version=settings["format_version"])
        network.load_state_dict(load_file(folder / _WEIGHTS))
        return network.eval()

    @property
    def settings(self) -> dict[str, Any]:
        """What it takes to build this network again."""
        encoder = {name: value for name, value in self.encoder.config.to_dict().items() if name != "_name_or_path"}
        return {"format_version": self._version, "encoder": encoder, "halt": self.halt}

    def save(self, folder: Path) -> None:
        """Write the weights and the tokenizer as they are, for a network that does not halt."""
        save_file({name: tensor.cpu() for name, tensor in self.state_dict().items()}, folder / _WEIGHTS)
        self.tokenizer.save(str(folder / _TOKENIZER))

    def forward(self, batch: Sequence[Encoded], sure: float = 1.0) -> list[torch.Tensor]:
        """The logits of any first head and of the last, by text, token and label.

        A token halts, and keeps its state and its first logits, if its label's probability is at least `sure`.
        """
        embedded = self.embedded(batch)
        mask = torch.from_numpy(padded([[1] * len(text.ids) for text in batch])).to(embedded.device)
        if not (self.halt and self.first_head):
            return [self.head(self.encoder(inputs_embeds=embedded, attention_mask=mask).last_hidden_state)]
        present = mask.bool()
        layers = self.encoder.encoder.layer
        states = self.encoder.embeddings(inputs_embeds=embedded)
        for layer in layers[: self.halt]:
            states = layer(states, present[:, None, None])
        first = self.first_head(states)
        going = present
        if sure < 1:
            going = present & ((first.softmax(-1) @ first.new_tensor(MERGED)).amax(-1) < sure)
        unfinished = going.any(-1)
        if not unfinished.any():
            return [first, first]
        states = states[unfinished]
        for layer in layers[self.halt :]:
            states = _advance(layer, states, going[unfinished], present[unfinished])
        return [first, first.index_put((going,), self.head(states[going[unfinished]]))]

    def embedded(self, batch: Sequence[Encoded]) -> torch.Tensor:
        """Each token with its shape, and as yet without its place."""
        rows = [each.ids for each in batch], [each.shapes for each in batch]
        tokens, shapes = (torch.from_numpy(padded(each)).to(self.head.weight.device) for each in rows)
        # In format 1 the upper shapes mean a line break, which no sentence holds.
        shapes = shapes % 4 if self._version == 1 else shapes
        embedded: torch.Tensor = self.encoder.get_input_embeddings()(tokens) + self.shapes(shapes)
        return embedded

    def chances(self, encoded: Encoded) -> Array:
        """Probabilities by token and label."""
        with torch.inference_mode():
            chances: Array = self([encoded])[-1][0].softmax(-1).cpu().numpy()
        return chances


def _advance(layer: Any, states: torch.Tensor, going: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """Run one of BERT's layers for the tokens that are `going`. They attend to the others, which keep their states."""
    attention = layer.attention.self
    active = states[going]
    queries = torch.zeros_like(states).index_put((going,), attention.query(active))
    query, key, value = (
        part.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)
        for part in (queries, attention.key(states), attention.value(states))
    )
    attended = torch.nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=present[:, None, None])
    active = layer.attention.output(attended.transpose(1, 2).flatten(2)[going], active)
    active = layer.output(layer.intermediate(active), active)
    return states.index_put((going,), active)


def padded(rows: Sequence[Sequence[int]]) -> Array:
    """Stack rows of unequal length, with zeros after them."""
    table = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table
