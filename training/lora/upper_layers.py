"""Scores replies under a few fixed prompts, and keeps all that the frozen lower layers make of them."""

import copy
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor
from transformers import DynamicCache

from agents.decoding.token_masks import Mask, token_table
from agents.local.chat_format import ChatFormat
from protocols.models import Options, Tokens
from training.lora.model import LoraModel, require_close
from training.lora.packing import Tree, in_passes

__all__ = ["UpperLayers"]


class UpperLayers:
    """Scores replies by running only the adapted upper layers again, on states that the frozen lower ones gave before.

    The lower layers read each prompt once, and each of the last `remembered` replies once under each prompt.
    """

    def __init__(self, model: LoraModel, prompts: Sequence[Tokens], options: Options, remembered: int) -> None:
        self._base = model.base
        self._options = options
        self.prompts = prompts
        self.conditions = len(prompts)
        self._lower = _decoder_with(model.body, model.body.layers[: model.frozen_layers], torch.nn.Identity())
        self._upper = _decoder_with(model.body, model.body.layers[model.frozen_layers :], model.body.norm)
        output = model.base.get_output_embeddings()
        chat = ChatFormat(model.tokenizer)
        stops = [*np.ravel(model.base.generation_config.eos_token_id), *chat.stops]
        table = token_table(model.tokenizer, stops, len(output.weight), chat.tags)
        self._mask = Mask(table, options.rules, options.sentence, bool(options.prefill))
        self._columns = torch.tensor(self._mask.columns, device=model.base.device)
        """The tokens that the sender may write at all."""
        # In 16 bits, logits would come in steps of up to an eighth.
        self._weight = output.weight[self._columns].float()
        self._bias = None if output.bias is None else output.bias[self._columns].float()
        self._offsets = lru_cache(remembered)(self._mask_offsets)
        self._states: LRUCache[tuple[Tokens, int], Tensor] = LRUCache(remembered * len(prompts))
        with torch.no_grad():
            self._prompt_states = [self._read_prompt(prompt) for prompt in prompts]
            whole = model.body(input_ids=self._columns.new_tensor([prompts[0]])).last_hidden_state
            parted = self._upper(inputs_embeds=self._prompt_states[0][0][None], use_cache=False).last_hidden_state
        require_close(parted, whole, model.base.dtype)

    def in_passes(self, replies: Sequence[Tokens]) -> Iterator[list[Tokens]]:
        """Cut a batch into parts of a size for `log_likelihoods`."""
        for part in in_passes([(self.prompts[0], reply) for reply in replies]):
            yield [reply for _, reply in part]

    def log_likelihoods(self, replies: Sequence[Tokens], condition: int) -> Tensor:
        """Return the log-probability of each reply under the distribution that it was sampled from, masks included."""
        tree = Tree([(self.prompts[condition], reply) for reply in replies])
        below = self._lower_states(tree, replies, condition)
        hidden = self._upper(inputs_embeds=below[None], use_cache=False, **tree.arguments(self._base)).last_hidden_state
        states = hidden[0, tree.all_before()].float()
        logits = torch.nn.functional.linear(states, self._weight, self._bias)
        steps = (logits / self._options.temperature + torch.cat([*map(self._offsets, replies)])).log_softmax(1)
        tokens = self._columns.new_tensor([token for reply in replies for token in reply])
        chosen = torch.searchsorted(self._columns, tokens)
        scores = steps.gather(1, chosen[:, None]).split([*map(len, replies)])
        return torch.stack([by_token.sum() for by_token in scores])

    @torch.no_grad()
    def _lower_states(self, tree: Tree, replies: Sequence[Tokens], condition: int) -> Tensor:
        """Return what the lower layers make of each node of the tree, from memory if all the replies are in it."""
        prompt_states, cache = self._prompt_states[condition]
        states = torch.cat(
            [prompt_states, prompt_states.new_empty(len(tree.tokens) - len(prompt_states), prompt_states.shape[1])]
        )
        keys = [(reply, condition) for reply in replies]
        if all(key in self._states for key in keys):
            for key, nodes in zip(keys, tree.before, strict=True):
                states[nodes] = self._states[key]
            return states
        if tokens := tree.tokens[len(prompt_states) :]:
            arguments = tree.arguments(self._base, len(prompt_states)) | {"past_key_values": copy.deepcopy(cache)}
            states[len(prompt_states) :] = self._lower(
                self._columns.new_tensor([tokens]), **arguments
            ).last_hidden_state[0]
        for key, nodes in zip(keys, tree.before, strict=True):
            self._states[key] = states[nodes]
        return states

    def _read_prompt(self, prompt: Tokens) -> tuple[Tensor, Any]:
        """Return the lower layers' states for a prompt, with their keys and values."""
        cache = DynamicCache()
        output = self._lower(self._columns.new_tensor([prompt]), past_key_values=cache, use_cache=True)
        return output.last_hidden_state[0], cache

    def _mask_offsets(self, reply: Tokens) -> Tensor:
        """Return what the decoding mask added to the logits at each step of this reply."""
        return torch.tensor(self._mask.offsets(self._options.prefill, reply), device=self._columns.device)


def _decoder_with(body: Any, layers: torch.nn.ModuleList, norm: torch.nn.Module) -> Any:
    """Make a decoder that has only some of another's layers, and shares their weights."""
    part = copy.copy(body)
    part._modules = body._modules | {"layers": layers, "norm": norm}
    return part
