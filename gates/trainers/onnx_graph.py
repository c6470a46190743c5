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

_FUSED = "com.microsoft"
# Processors without VNNI add pairs of products in 16 bits. Weights of 7 bits cannot overflow there, so all agree.
_WEIGHT_RANGE, _EMBEDDING_RANGE = 63, 127
_INPUT = "encoder.embeddings"
_EMBEDDINGS = f"{_INPUT}.word_embeddings.weight"
# A token is read if the screen gives at least `_SUSPECT` to one within `_REACH` tokens of it. It halts if the first
# head is `_SURE` of it. All three trade recall for speed, and were chosen on the held-out texts.
_REACH = 7
_SUSPECT = 0.06
_SURE = 0.98


def write_onnx(network: Network, path: Path) -> None:
    """The file also holds the settings and the tokenizer."""
    graph = _Graph(network)
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"]) for name in ("ids", "shapes")]
    chances = graph.chances()
    body = helper.make_graph(graph.nodes, "tagger", inputs, [_output(chances)], graph.constants)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_FUSED, 1)]
    model = helper.make_model(body, opset_imports=opsets, ir_version=9)
    helper.set_model_props(model, {"settings": json.dumps(network.settings), "tokenizer": network.tokenizer.to_str()})
    onnx.save(model, path)


def read_onnx(path: Path) -> Network:
    """The network as it was written, but for rounding."""
    model = onnx.load(path)
    properties = {each.key: each.value for each in model.metadata_props}
    settings, arrays = json.loads(properties["settings"]), _constants(model.graph)
    encoder = AutoModel.from_config(AutoConfig.for_model(**settings["encoder"]), add_pooling_layer=False)
    network, state = Network(encoder, Tokenizer.from_str(properties["tokenizer"]), settings["halt"]), {}
    for name in network.state_dict():
        weights = arrays[name] * arrays.get(f"{name}.scale", np.float32(1))
        state[name] = torch.tensor(weights.T if name != _EMBEDDINGS and f"{name}.scale" in arrays else weights)
    network.load_state_dict(state)
    return network


def _constants(graph: onnx.GraphProto) -> dict[str, Array]:
    arrays = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    for branch in (each.g for node in graph.node for each in node.attribute if each.HasField("g")):
        arrays |= _constants(branch)
    return arrays


def _output(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, len(LABELS)])


class _Graph:
    """Each method adds nodes, and returns the name of what they give. A weight keeps its name in torch."""

    def __init__(self, network: Network) -> None:
        self._network, self._config = network, network.encoder.config
        self._state = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
        self._names = (f"v{number}" for number in itertools.count())
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def chances(self) -> str:
        """Tokens that are far from any that could be personal are not read, and nor is a sentence without one."""
        table, scale = self._rounded(_EMBEDDINGS, self._state[_EMBEDDINGS], 1, _EMBEDDING_RANGE)
        words = self._node("Cast", self._node("Gather", table, "ids"), to=TensorProto.FLOAT)
        words = self._node("Mul", words, self._node("Gather", scale, "ids"))
        tokens = self._node("Add", words, self._node("Gather", self._weight("shapes.weight"), "shapes"))
        length = self._node("Shape", "ids", start=1)
        if not self._network.screen:
            return self._encoded(self._placed(tokens, length))
        nothing = self._constant(np.eye(len(LABELS), dtype=np.float32)[None, :1])
        nothing = self._node("Expand", nothing, self._node("Concat", length, self._integers(1), axis=0))

        def read(rows: str) -> str:
            return self._encoded(self._node("GatherND", self._placed(tokens, length), rows))

        return self._where(self._worth_reading(tokens), nothing, read)

    def _placed(self, tokens: str, length: str) -> str:
        """The tokens' embeddings, with those of their places in the sentence."""
        places = self._node("Slice", self._weight(f"{_INPUT}.position_embeddings.weight"), self._integers(0), length)
        kind = self._node("Gather", self._weight(f"{_INPUT}.token_type_embeddings.weight"), self._integers(0))
        return self._node("Sum", tokens, places, kind)

    def _worth_reading(self, tokens: str) -> str:
        """Whether each token is near a suspect one. The encoder's own first and last are read if any other is."""
        near = self._node("MaxPool", self._screened(tokens), kernel_shape=[2 * _REACH + 1], pads=[_REACH, _REACH])
        most = self._node("ReduceMax", near, self._integers(1, 2), keepdims=0)
        ends = self._constant(np.array([[0, 0], [0, -1]], dtype=np.int64))
        near = self._node("Squeeze", near, self._integers(1))
        near = self._node("ScatterND", near, ends, self._node("Concat", most, most, axis=0))
        return self._node("GreaterOrEqual", near, self._real(_SUSPECT))

    def _screened(self, tokens: str) -> str:
        """The screen's probability that each token is personal, in the shape [1, 1, tokens]."""
        hidden = self._node("Relu", self._exact(self._normalised(tokens, "screen.norm"), "screen.token"))
        hidden = self._node("Transpose", hidden, perm=[0, 2, 1])
        hidden = self._node("Conv", hidden, *self._pair("screen.context"), pads=[SCREEN_REACH, SCREEN_REACH])
        return self._node("Sigmoid", self._node("Conv", self._node("Relu", hidden), *self._pair("screen.head")))

    def _encoded(self, inputs: str) -> str:
        states, halt = self._normalised(inputs, f"{_INPUT}.LayerNorm"), self._network.halt
        for layer in range(halt or self._config.num_hidden_layers):
            states = self._layer(states, states, layer)
        if not halt:
            return self._chances(states, "head")
        chances = self._chances(states, "first_head")
        merged = self._node("MatMul", chances, self._constant(MERGED))
        unsure = self._node("Less", self._node("ReduceMax", merged, self._integers(2), keepdims=0), self._real(_SURE))
        return self._where(unsure, chances, lambda rows: self._late(states, rows, halt))

    def _where(self, chosen: str, chances: str, better: Callable[[str], str]) -> str:
        """The chances, with `better` ones for the chosen tokens. If there is none, those nodes are not run."""
        places = self._node("Transpose", self._node("NonZero", chosen))
        rows, outer, branches = self._node("Unsqueeze", places, self._integers(0)), (self.nodes, self.constants), {}
        for name in ("then_branch", "else_branch"):
            self.nodes, self.constants = [], []
            if name == "then_branch":
                output = self._node("ScatterND", chances, rows, better(rows))
            else:
                output = self._node("Identity", chances)
            branches[name] = helper.make_graph(self.nodes, output, [], [_output(output)], self.constants)
        self.nodes, self.constants = outer
        return self._node(
            "If", self._node("Greater", self._node("Shape", places, end=1), self._integers(0)), **branches
        )

    def _late(self, states: str, rows: str, first: int) -> str:
        going = self._node("GatherND", states, rows)
        for layer in range(first, self._config.num_hidden_layers):
            states = self._node("ScatterND", states, rows, going) if layer > first else states
            going = self._layer(going, states, layer)
        return self._chances(going, "head")

    def _layer(self, states: str, context: str, number: int) -> str:
        name, sources = f"encoder.encoder.layer.{number}", {"query": states, "key": context, "value": context}
        asked = (self._linear(source, f"{name}.attention.self.{part}") for part, source in sources.items())
        attended = self._node("MultiHeadAttention", *asked, domain=_FUSED, num_heads=self._config.num_attention_heads)
        states = self._added(attended, states, f"{name}.attention.output")
        wide = self._node("Gelu", self._linear(states, f"{name}.intermediate.dense"), domain=_FUSED)
        return self._added(wide, states, f"{name}.output")

    def _added(self, new: str, states: str, name: str) -> str:
        return self._normalised(self._node("Add", self._linear(new, f"{name}.dense"), states), f"{name}.LayerNorm")

    def _normalised(self, states: str, name: str) -> str:
        return self._node("LayerNormalization", states, *self._pair(name), epsilon=self._config.layer_norm_eps)

    def _linear(self, states: str, name: str) -> str:
        weights = self._rounded(f"{name}.weight", self._state[f"{name}.weight"].T, 0, _WEIGHT_RANGE)
        return self._node("DynamicQuantizeMatMul", states, *weights, "", self._weight(f"{name}.bias"), domain=_FUSED)

    def _chances(self, states: str, name: str) -> str:
        return self._node("Softmax", self._exact(states, name))

    def _exact(self, states: str, name: str) -> str:
        weight, bias = self._pair(name)
        return self._node("Add", self._node("MatMul", states, self._node("Transpose", weight)), bias)

    def _integers(self, *values: int) -> str:
        return self._constant(np.array(values, dtype=np.int64))

    def _real(self, value: float) -> str:
        return self._constant(np.array(value, dtype=np.float32))

    def _rounded(self, name: str, weights: Array, axis: int, most: int) -> tuple[str, str]:
        scale = (np.abs(weights).max(axis=axis, keepdims=axis == 1) / most).clip(1e-12)
        return self._constant(np.rint(weights / scale).astype(np.int8), name), self._constant(scale, f"{name}.scale")

    def _pair(self, name: str) -> tuple[str, str]:
        return self._weight(f"{name}.weight"), self._weight(f"{name}.bias")

    def _weight(self, name: str) -> str:
        return self._constant(self._state[name], name)

    def _constant(self, array: Array, name: str = "") -> str:
        self.constants.append(numpy_helper.from_array(array, name := name or next(self._names)))
        return name

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name := next(self._names)], **attributes))
        return name
