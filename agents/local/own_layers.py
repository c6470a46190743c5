"""Runs any transformers model through its own layers, with 16-bit weights, and stops before its output layer."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parametrize
from transformers import AttentionInterface

from agents.adapters import Factors
from agents.local.attention import Attend
from agents.local.linear import Linear

__all__ = ["TREE_ATTENTION", "OwnLayers", "TreeLayers", "compute_in_32_bits"]

TREE_ATTENTION = "token_tree"
"""The name under which transformers knows our attention."""

# These say where tokens stand, which the tree knows. Any other tensor would change what attention computes.
_PLACE_ARGUMENTS = ("position_ids", "cache_position")

_current_pass: ContextVar[Callable[[Tensor, Tensor, Tensor, int | None], Tensor]] = ContextVar("current_pass")


def compute_in_32_bits(model: Any, after_each_layer: Callable[[], None]) -> None:
    """Have a model on the CPU keep its matrices in 16 bits, and its states in 32."""
    for module in [*model.modules()]:
        if isinstance(module, torch.nn.Embedding):
            module.register_forward_hook(lambda _module, _inputs, output: output.float())
            continue
        if type(module) is torch.nn.Linear:
            module.forward = Linear(module.weight, module.bias)  # type: ignore[method-assign,assignment]
            after_each_layer()
        for name, parameter in [*module.named_parameters(recurse=False)]:
            if parameter.dim() < 2:
                parameter.data = parameter.data.float()
            elif parameter.dtype != torch.float32:
                parametrize.register_parametrization(module, name, _Widen(), unsafe=True)
        if parametrize.is_parametrized(module) and not isinstance(module.forward, Linear):
            module.forward = partial(_call_widening_once, module.forward)


class _Widen(torch.nn.Module):
    """Turns a matrix into float32 when it is read. It is for those that a layer multiplies itself, as experts do."""

    def forward(self, weight: Tensor) -> Tensor:
        return weight.float()


def _call_widening_once(forward: Callable[..., object], *arguments: object, **options: object) -> object:
    """Call a layer so that each of its matrices is widened once, however often it is read."""
    with parametrize.cached():
        return forward(*arguments, **options)


class _OutputRecorder(torch.nn.Module):
    """Stands in for the output layer. It keeps its input, and gives out fixed logits."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = weight.new_empty(0, dtype=torch.float32)  # Some models cast their states to its type.
        self.states = self.logits = self.weight.new_zeros(1)

    def forward(self, states: Tensor) -> Tensor:
        self.states = states
        return self.logits.repeat(*states.shape[:-1], 1)


class OwnLayers:
    """Runs a transformers model's own forward pass up to its output layer, under a LoRA adapter if one is given."""

    def __init__(self, model: Any, factors: Factors | None = None) -> None:
        """This takes the output layer out of the model."""
        self.model = model
        if not isinstance(model.get_output_embeddings(), _OutputRecorder):
            model.set_output_embeddings(_OutputRecorder(model.get_output_embeddings().weight))
        self._recorder: _OutputRecorder = model.get_output_embeddings()
        self._factors = {
            model.get_submodule(name): [Linear(torch.tensor(matrix, device=model.device)) for matrix in pair]
            for name, pair in (factors or {}).items()
        }

    @torch.inference_mode()
    def states(self, **arguments: object) -> Tensor:
        """Call the model, and return what its output layer would have been given."""
        with self._adapting():
            self.model(**arguments)
        return self._recorder.states

    @torch.inference_mode()
    def rescale(self, logits: Sequence[float]) -> list[float]:
        """What the model makes of these outputs of its output layer. Some scale them, and some cap them."""
        usual = self._recorder.logits
        self._recorder.logits = usual.new_tensor(logits)
        token = torch.zeros(1, 1, dtype=torch.long, device=self.model.device)
        rescaled: list[float] = self.model(input_ids=token, use_cache=False).logits[0, 0].tolist()
        self._recorder.logits = usual
        return rescaled

    @contextmanager
    def _adapting(self) -> Iterator[None]:
        """Put the adapter on the model for the length of the block, since other adapters share the model."""
        with ExitStack() as hooks:
            for layer in self._factors:
                hooks.enter_context(layer.register_forward_hook(self._add_factors))
            yield

    def _add_factors(self, layer: torch.nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        """Add the adapter's part to a layer's output. This is a forward hook."""
        down, up = self._factors[layer]
        return output + up(down(inputs[0])).to(output.dtype)


class TreeLayers:
    """A `Decoder` for a model whose attention is set to `TREE_ATTENTION`. It sees a pass as one long row."""

    def __init__(self, layers: OwnLayers, windows: Sequence[int | None]) -> None:
        self._layers = layers
        self.windows = windows

    def adapted(self, factors: Factors) -> "TreeLayers":
        return TreeLayers(OwnLayers(self._layers.model, factors), self.windows)

    def __call__(self, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        """Run the model, with `attend` as the attention of each layer in turn, and return the final states."""
        layer_numbers = itertools.count()

        def attend_in_next_layer(queries: Tensor, keys: Tensor, values: Tensor, window: int | None) -> Tensor:
            layer = next(layer_numbers)
            # A model is checked on a short text when it loads, which cannot show that a long window is wrong.
            if window and window != self.windows[layer]:
                raise NotImplementedError("a layer's window is not that of its cache")
            return attend(layer, queries, keys, values)

        this_pass = _current_pass.set(attend_in_next_layer)
        try:
            states = self._layers.states(input_ids=tokens[None], position_ids=positions[None], use_cache=False)
        finally:
            _current_pass.reset(this_pass)
        if next(layer_numbers) != len(self.windows):
            raise NotImplementedError("not every layer uses the attention that it is given")
        return states[0]


def _tree_attention(
    _module: object, queries: Tensor, keys: Tensor, values: Tensor, _mask: None = None, **options: Any
) -> tuple[Tensor, None]:
    """Hand a layer's attention over to the current pass. Raises NotImplementedError unless it is a plain softmax.

    transformers calls this, with tensors by row, head, token and dimension.
    """
    extras = [name for name, value in options.items() if isinstance(value, Tensor) and name not in _PLACE_ARGUMENTS]
    if extras or options.get("softcap") or _mask is not None:
        raise NotImplementedError("this attention is not a plain softmax")
    scaled = queries * (options.get("scaling") or queries.shape[-1] ** -0.5)
    queries, keys, values = (states[0].transpose(0, 1) for states in (scaled, keys, values))
    attended = _current_pass.get()(queries, keys, values, options.get("sliding_window"))
    return attended[None], None


AttentionInterface.register(TREE_ATTENTION, _tree_attention)
