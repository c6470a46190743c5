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
"""A matrix that adds a token's probability of being nothing to that of being a place, which a gate treats alike."""

SCREEN_REACH = 2
"""How many tokens on each side the screen sees."""

_SCREEN_WIDTH = 64
_WEIGHTS = "model.safetensors"
_TOKENIZER = "tokenizer.json"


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
    """Labels tokens. After `halt` layers a first head does, and the later layers work only on those it is unsure of.

    A network that halts also has a `screen`, which chooses the tokens that are worth reading at all.
    """

    def __init__(self, encoder: Any, tokenizer: Tokenizer, halt: int | None = None, version: int = TAGGER_FORMAT):
        super().__init__()
        self.encoder = encoder
        self.tokenizer = tokenizer
        self.halt = halt
        self._version = version
        tokenizer.no_padding()
        tokenizer.no_truncation()
        width = encoder.config.hidden_size
        label_count = len(LABELS) - 1 if version == 1 else len(LABELS)
        self.shapes = torch.nn.Embedding(SHAPES, encoder.get_input_embeddings().embedding_dim)
        self.head = torch.nn.Linear(width, label_count)
        self.first_head = torch.nn.Linear(width, label_count) if halt else None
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
        first_logits = self.first_head(states)
        active = present
        if sure < 1:
            confidence = (first_logits.softmax(-1) @ first_logits.new_tensor(MERGED)).amax(-1)
            active = present & (confidence < sure)
        unfinished_texts = active.any(-1)
        if not unfinished_texts.any():
            return [first_logits, first_logits]
        states = states[unfinished_texts]
        for layer in layers[self.halt :]:
            states = _advance(layer, states, active[unfinished_texts], present[unfinished_texts])
        last_logits = first_logits.index_put((active,), self.head(states[active[unfinished_texts]]))
        return [first_logits, last_logits]

    def embedded(self, batch: Sequence[Encoded]) -> torch.Tensor:
        """The embedding of each token plus that of its shape. Those of the positions are added later."""
        device = self.head.weight.device
        tokens = torch.from_numpy(padded([text.ids for text in batch])).to(device)
        shapes = torch.from_numpy(padded([text.shapes for text in batch])).to(device)
        if self._version == 1:
            # In format 1 the upper four shapes mean a line break, which no sentence holds.
            shapes = shapes % 4
        embedded: torch.Tensor = self.encoder.get_input_embeddings()(tokens) + self.shapes(shapes)
        return embedded

    def chances(self, encoded: Encoded) -> Array:
        """Probabilities by token and label."""
        with torch.inference_mode():
            chances: Array = self([encoded])[-1][0].softmax(-1).cpu().numpy()
        return chances


def _advance(layer: Any, states: torch.Tensor, active: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """Run one of BERT's layers for the `active` tokens only. They attend to the others, which keep their states."""
    attention = layer.attention.self
    active_states = states[active]
    queries = torch.zeros_like(states).index_put((active,), attention.query(active_states))
    query, key, value = (
        part.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)
        for part in (queries, attention.key(states), attention.value(states))
    )
    attended = torch.nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=present[:, None, None])
    active_states = layer.attention.output(attended.transpose(1, 2).flatten(2)[active], active_states)
    active_states = layer.output(layer.intermediate(active_states), active_states)
    return states.index_put((active,), active_states)


def padded(rows: Sequence[Sequence[int]]) -> Array:
    """Stack rows of unequal length, with zeros after them."""
    table = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table
