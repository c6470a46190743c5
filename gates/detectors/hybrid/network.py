"""The tagger's network: a small encoder that is also told of capitals and line breaks, and one label for each token."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Encoding, Tokenizer
from transformers import AutoConfig, AutoModel

from protocols.models import Array

__all__ = ["LABELS", "Network", "padded"]

FORMAT_VERSION = 1
LABELS = ("", "place", "name", "company", "job_title", "sex")

_SHAPES = 8
_SETTINGS, _WEIGHTS, _TOKENIZER = "tagger.json", "model.safetensors", "tokenizer.json"


class Network(torch.nn.Module):
    """A small encoder's tokenizer drops capitals and line breaks, which are the best signs of where a name is."""

    def __init__(self, encoder: Any, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.encoder, self.tokenizer = encoder, tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.shapes = torch.nn.Embedding(_SHAPES, encoder.get_input_embeddings().embedding_dim)
        self.head = torch.nn.Linear(encoder.config.hidden_size, len(LABELS))
        torch.nn.init.normal_(self.shapes.weight, std=0.02)

    @classmethod
    def load(cls, folder: Path) -> "Network":
        """Open what `save` wrote."""
        settings = json.loads((folder / _SETTINGS).read_bytes())
        if settings["format_version"] > FORMAT_VERSION:
            raise ValueError("it was written by a newer Sottovoce")
        encoder = AutoModel.from_config(AutoConfig.for_model(**settings["encoder"]))
        network = cls(encoder, Tokenizer.from_file(str(folder / _TOKENIZER)))
        network.load_state_dict(load_file(folder / _WEIGHTS))
        return network.eval()

    def save(self, folder: Path) -> None:
        """Write all that `load` needs, so that it works offline."""
        encoder = {name: value for name, value in self.encoder.config.to_dict().items() if name != "_name_or_path"}
        (folder / _SETTINGS).write_text(json.dumps({"format_version": FORMAT_VERSION, "encoder": encoder}))
        save_file({name: tensor.cpu() for name, tensor in self.state_dict().items()}, folder / _WEIGHTS)
        self.tokenizer.save(str(folder / _TOKENIZER))

    def forward(self, texts: Sequence[str], encodings: Sequence[Encoding]) -> torch.Tensor:
        """Logits by text, token and label."""
        rows = (
            [each.ids for each in encodings],
            [each.attention_mask for each in encodings],
            [
                [_shape(text, start, end) for start, end in each.offsets]
                for text, each in zip(texts, encodings, strict=True)
            ],
        )
        tokens, mask, shapes = (torch.from_numpy(padded(each)).to(self.head.weight.device) for each in rows)
        embedded = self.encoder.get_input_embeddings()(tokens) + self.shapes(shapes)
        logits: torch.Tensor = self.head(self.encoder(inputs_embeds=embedded, attention_mask=mask).last_hidden_state)
        return logits


def padded(rows: Sequence[Sequence[int]], padding: int = 0) -> Array:
    """Stack rows of unequal length."""
    table = np.full((len(rows), max(map(len, rows))), padding, dtype=np.int64)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table


def _shape(text: str, start: int, end: int) -> int:
    piece = text[start:end]
    capitals = 1 if piece.islower() else 2 if piece.istitle() else 3 if piece != piece.lower() else 0
    return capitals + 4 * text[max(0, start - 8) : start].rstrip(" \t").endswith(("\n", "\r"))
