"""A transformers model with a trainable LoRA adapter on its top layers."""

from collections.abc import Sequence
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers import AutoTokenizer

from agents.local.files import ModelFiles
from agents.local.loading import load_model, pick_device
from protocols.errors import InputError
from training.learner import Lora
from training.lora.output_layer import chosen_log_probabilities
from training.lora.packing import Exchange, Tree, in_passes
from training.optimiser import Parameters

__all__ = ["LoraModel", "require_close"]

_REMEDY = "Choose a model such as SmolLM2, Llama 3 or Qwen3."


class LoraModel:
    """A model that scores replies under a trainable adapter, which changes nothing at first.

    The layers below the adapter are frozen, so nothing is kept for a gradient there.
    """

    def __init__(self, files: ModelFiles, lora: Lora) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(files.folder)
        self.base = load_model(files.folder, pick_device(), files.adapters)
        self.body = self.base.get_decoder()
        if not hasattr(self.body, "layers"):
            raise InputError(f"its layers are not laid out as Llama's are. {_REMEDY}")
        depth = len(self.body.layers)
        self.frozen_layers = max(0, depth - lora.layers) if lora.layers else depth // 2
        top_modules = {module for layer in self.body.layers[self.frozen_layers :] for module in layer.modules()}
        names = [
            name
            for name, module in self.base.named_modules()
            if module in top_modules and isinstance(module, torch.nn.Linear)
        ]
        torch.manual_seed(lora.seed % 2**63)
        config = LoraConfig(r=lora.rank, lora_alpha=lora.rank, target_modules=names, task_type="CAUSAL_LM")
        self.peft: Any = get_peft_model(self.base, config)
        trainable = {name: tensor for name, tensor in self.peft.named_parameters() if tensor.requires_grad}
        # These are the names under which peft saves an adapter.
        self.parameters = Parameters({name.replace(".default.", "."): tensor for name, tensor in trainable.items()})
        self._check_tree_reading()

    def log_probabilities(self, exchanges: Sequence[Exchange], temperature: float = 1.0) -> list[Tensor]:
        """Return, for each reply, the log-probability of each of its tokens."""
        return [scores for part in in_passes(exchanges) for scores in self._score_in_one_pass(part, temperature)]

    def _score_in_one_pass(self, exchanges: Sequence[Exchange], temperature: float) -> Sequence[Tensor]:
        """Read the exchanges as one tree of tokens, and return the log-probabilities of each reply's tokens."""
        tree = Tree(exchanges)
        window = getattr(self.base.config, "sliding_window", None)
        if window and max(len(prompt) + len(reply) for prompt, reply in exchanges) > window:
            raise InputError(f"A prompt and its reply pass the model's window of {window} tokens. Shorten them.")
        tokens = torch.tensor([tree.tokens], device=self.base.device)
        hidden = self.body(input_ids=tokens, use_cache=False, **tree.arguments(self.base)).last_hidden_state[0]
        nodes, rows = tokens.new_tensor(tree.all_before()).unique(return_inverse=True)
        chosen = tokens.new_tensor([token for _, reply in exchanges for token in reply])
        scores = chosen_log_probabilities(self.base.get_output_embeddings(), hidden[nodes], rows, chosen, temperature)
        return [*scores.split([len(reply) for _, reply in exchanges])]

    @torch.no_grad()
    def _check_tree_reading(self) -> None:
        """Refuse a model that scores a reply differently in a tree than alone, as a recurrent one would."""
        prompt = (5, 6)
        other_reply = (7, 8, 9)
        reply = (10, 11, 12)
        tokens = torch.tensor([prompt + reply], device=self.base.device)
        logits = self.base(input_ids=tokens).logits[0, len(prompt) - 1 : -1]
        alone = logits.float().log_softmax(dim=1)[range(len(reply)), reply]
        _, in_a_tree = self.log_probabilities([(prompt, other_reply), (prompt, reply)])
        require_close(in_a_tree, alone, self.base.dtype)


def require_close(shortcut: Tensor, reference: Tensor, dtype: torch.dtype) -> None:
    """Refuse a model for which a shortcut does not compute what its own forward pass does."""
    tolerance = 0.01 if dtype == torch.float32 else 0.5
    if not torch.allclose(shortcut.float(), reference.float(), rtol=0.05, atol=tolerance):
        raise InputError(f"it has recurrent layers or a cap on its logits, so it cannot be trained here. {_REMEDY}")
