"""Writes a tagger with a BERT encoder as one ONNX file with 8-bit weights, and reads such a file back for training."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel

from gates.detectors.hybrid.encoding import LABELS
from gates.detectors.hybrid.network import MERGED, SCREEN_REACH, Network
from protocols.models import Array

__all__ = ["read_onnx", "write_onnx"]

# The domain of ONNX Runtime's own operators, each of which does the work of several.
_FUSED = "com.microsoft"
# Processors without VNNI add pairs of products in 16 bits. Weights of 7 bits cannot overflow there, so all agree.
_WEIGHT_RANGE = 63
_EMBEDDING_RANGE = 127
_INPUT = "encoder.embeddings"
_EMBEDDINGS = f"{_INPUT}.word_embeddings.weight"
# A token is read if the screen gives at least `_SUSPECT` to one within `_REACH` tokens of it. It halts if the first
# head is `_SURE` of it. All three trade recall for speed, and were chosen on the held-out texts.
_REACH = 7
_SUSPECT = 0.06
_SURE = 0.98


def write_onnx(network: Network, path: Path) -> None:
    """Write a network as one ONNX file, which also holds its settings and its tokenizer."""
    graph = _Graph(network)
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"]) for name in ("ids", "shapes")]
    chances = graph.chances()
    body = helper.make_graph(graph.nodes, "tagger", inputs, [_output(chances)], graph.constants)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_FUSED, 1)]
    model = helper.make_model(body, opset_imports=opsets, ir_version=9)
    helper.set_model_props(model, {"settings": json.dumps(network.settings), "tokenizer": network.tokenizer.to_str()})
    onnx.save(model, path)


def read_onnx(path: Path) -> Network:
    """Read a file of `write_onnx` back into a network, which is as it was written but for rounding."""
    model = onnx.load(path)
    properties = {entry.key: entry.value for entry in model.metadata_props}
    settings = json.loads(properties["settings"])
    arrays = _constants(model.graph)
    encoder = AutoModel.from_config(AutoConfig.for_model(**settings["encoder"]), add_pooling_layer=False)
    network = Network(encoder, Tokenizer.from_str(properties["tokenizer"]), settings["halt"])
    state = {}
    for name in network.state_dict():
        weights = arrays[name] * arrays.get(f"{name}.scale", np.float32(1))
        # The matrices of quantised layers are stored transposed.
        is_transposed = name != _EMBEDDINGS and f"{name}.scale" in arrays
        state[name] = torch.tensor(weights.T if is_transposed else weights)
    network.load_state_dict(state)
    return network


def _constants(graph: onnx.GraphProto) -> dict[str, Array]:
    """The constants of a graph and of all its branches, by name."""
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                arrays |= _constants(attribute.g)
    return arrays


def _output(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, len(LABELS)])


class _Graph:
    """Builds a network's ONNX graph. Each method adds nodes, and takes and returns tensors by their names in the graph.

    A weight keeps the name that it has in torch.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._config = network.encoder.config
        self._state = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
        self._names = (f"v{number}" for number in itertools.count())
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def chances(self) -> str:
        """Add the whole network, which gives each token's probability of each label.

        With a screen, tokens that are far from any that could be personal are not read, and get the label for nothing.
        """
        table, scale = self._quantise(_EMBEDDINGS, self._state[_EMBEDDINGS], 1, _EMBEDDING_RANGE)
        words = self._node("Cast", self._node("Gather", table, "ids"), to=TensorProto.FLOAT)
        words = self._node("Mul", words, self._node("Gather", scale, "ids"))
        tokens = self._node("Add", words, self._node("Gather", self._weight("shapes.weight"), "shapes"))
        length = self._node("Shape", "ids", start=1)
        if not self._network.screen:
            return self._encode(self._add_positions(tokens, length))
        unlabelled = self._constant(np.eye(len(LABELS), dtype=np.float32)[None, :1])
        unlabelled = self._node("Expand", unlabelled, self._node("Concat", length, self._integers(1), axis=0))

        def read(rows: str) -> str:
            return self._encode(self._node("GatherND", self._add_positions(tokens, length), rows))

        return self._replace_where(self._worth_reading(tokens), unlabelled, read)

    def _add_positions(self, tokens: str, length: str) -> str:
        """Add to the tokens' embeddings those of their places in the sentence."""
        places = self._node("Slice", self._weight(f"{_INPUT}.position_embeddings.weight"), self._integers(0), length)
        kind = self._node("Gather", self._weight(f"{_INPUT}.token_type_embeddings.weight"), self._integers(0))
        return self._node("Sum", tokens, places, kind)

    def _worth_reading(self, tokens: str) -> str:
        """Whether each token is near a suspect one. The encoder's own first and last are read if any other is."""
        nearby_chance = self._node(
            "MaxPool", self._screen_chances(tokens), kernel_shape=[2 * _REACH + 1], pads=[_REACH, _REACH]
        )
        highest = self._node("ReduceMax", nearby_chance, self._integers(1, 2), keepdims=0)
        ends = self._constant(np.array([[0, 0], [0, -1]], dtype=np.int64))
        nearby_chance = self._node("Squeeze", nearby_chance, self._integers(1))
        nearby_chance = self._node("ScatterND", nearby_chance, ends, self._node("Concat", highest, highest, axis=0))
        return self._node("GreaterOrEqual", nearby_chance, self._real(_SUSPECT))

    def _screen_chances(self, tokens: str) -> str:
        """The screen's probability that each token is personal, in the shape [1, 1, tokens]."""
        hidden = self._node("Relu", self._float_linear(self._layer_norm(tokens, "screen.norm"), "screen.token"))
        hidden = self._node("Transpose", hidden, perm=[0, 2, 1])
        hidden = self._node("Conv", hidden, *self._weight_and_bias("screen.context"), pads=[SCREEN_REACH, SCREEN_REACH])
        return self._node(
            "Sigmoid", self._node("Conv", self._node("Relu", hidden), *self._weight_and_bias("screen.head"))
        )

    def _encode(self, inputs: str) -> str:
        """Add the encoder and its heads. In a network that halts, only unsure tokens go through the later layers."""
        states = self._layer_norm(inputs, f"{_INPUT}.LayerNorm")
        halt = self._network.halt
        for layer in range(halt or self._config.num_hidden_layers):
            states = self._layer(states, states, layer)
        if not halt:
            return self._head_chances(states, "head")
        chances = self._head_chances(states, "first_head")
        merged = self._node("MatMul", chances, self._constant(MERGED))
        unsure = self._node("Less", self._node("ReduceMax", merged, self._integers(2), keepdims=0), self._real(_SURE))
        return self._replace_where(unsure, chances, lambda rows: self._late_layers(states, rows, halt))

    def _replace_where(self, chosen: str, chances: str, add_better: Callable[[str], str]) -> str:
        """Replace the chances of the chosen tokens with those that `add_better` computes from their rows.

        Its nodes go in a branch that is not run if no token is chosen.
        """
        places = self._node("Transpose", self._node("NonZero", chosen))
        rows = self._node("Unsqueeze", places, self._integers(0))
        then_branch = self._branch(lambda: self._node("ScatterND", chances, rows, add_better(rows)))
        else_branch = self._branch(lambda: self._node("Identity", chances))
        any_chosen = self._node("Greater", self._node("Shape", places, end=1), self._integers(0))
        return self._node("If", any_chosen, then_branch=then_branch, else_branch=else_branch)

    def _branch(self, add_nodes: Callable[[], str]) -> onnx.GraphProto:
        """Collect the nodes and the constants that a function adds in a graph of their own."""
        outer_nodes = self.nodes
        outer_constants = self.constants
        self.nodes = []
        self.constants = []
        output = add_nodes()
        branch = helper.make_graph(self.nodes, output, [], [_output(output)], self.constants)
        self.nodes = outer_nodes
        self.constants = outer_constants
        return branch

    def _late_layers(self, states: str, rows: str, first_layer: int) -> str:
        """Add the remaining layers and the last head for the tokens in `rows`. The others keep their states."""
        active = self._node("GatherND", states, rows)
        for layer in range(first_layer, self._config.num_hidden_layers):
            if layer > first_layer:
                states = self._node("ScatterND", states, rows, active)
            active = self._layer(active, states, layer)
        return self._head_chances(active, "head")

    def _layer(self, states: str, context: str, number: int) -> str:
        """Add one of BERT's layers, in which the tokens of `states` attend to those of `context`."""
        name = f"encoder.encoder.layer.{number}"
        sources = {"query": states, "key": context, "value": context}
        projections = (
            self._quantised_linear(source, f"{name}.attention.self.{part}") for part, source in sources.items()
        )
        attended = self._node(
            "MultiHeadAttention", *projections, domain=_FUSED, num_heads=self._config.num_attention_heads
        )
        states = self._add_residual(attended, states, f"{name}.attention.output")
        wide = self._node("Gelu", self._quantised_linear(states, f"{name}.intermediate.dense"), domain=_FUSED)
        return self._add_residual(wide, states, f"{name}.output")

    def _add_residual(self, new: str, states: str, name: str) -> str:
        """Project a sublayer's result, add the states that it started from, and normalise the sum."""
        return self._layer_norm(
            self._node("Add", self._quantised_linear(new, f"{name}.dense"), states), f"{name}.LayerNorm"
        )

    def _layer_norm(self, states: str, name: str) -> str:
        return self._node(
            "LayerNormalization", states, *self._weight_and_bias(name), epsilon=self._config.layer_norm_eps
        )

    def _quantised_linear(self, states: str, name: str) -> str:
        weights = self._quantise(f"{name}.weight", self._state[f"{name}.weight"].T, 0, _WEIGHT_RANGE)
        return self._node("DynamicQuantizeMatMul", states, *weights, "", self._weight(f"{name}.bias"), domain=_FUSED)

    def _head_chances(self, states: str, name: str) -> str:
        return self._node("Softmax", self._float_linear(states, name))

    def _float_linear(self, states: str, name: str) -> str:
        weight, bias = self._weight_and_bias(name)
        return self._node("Add", self._node("MatMul", states, self._node("Transpose", weight)), bias)

    def _integers(self, *values: int) -> str:
        return self._constant(np.array(values, dtype=np.int64))

    def _real(self, value: float) -> str:
        return self._constant(np.array(value, dtype=np.float32))

    def _quantise(self, name: str, weights: Array, axis: int, largest: int) -> tuple[str, str]:
        """Add weights as integers up to `largest`, and the scale of each line along `axis` that gives them back."""
        scale = (np.abs(weights).max(axis=axis, keepdims=axis == 1) / largest).clip(1e-12)
        return self._constant(np.rint(weights / scale).astype(np.int8), name), self._constant(scale, f"{name}.scale")

    def _weight_and_bias(self, name: str) -> tuple[str, str]:
        return self._weight(f"{name}.weight"), self._weight(f"{name}.bias")

    def _weight(self, name: str) -> str:
        return self._constant(self._state[name], name)

    def _constant(self, array: Array, name: str = "") -> str:
        name = name or next(self._names)
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = next(self._names)
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name
