"""LoRA adapters: their weights under peft's names, their folders, and a policy that is an adapter on an endpoint."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import safetensors.numpy

from agents.local.memo import MemoisedModel
from protocols.errors import InputError
from protocols.models import Array, Completion, Model, Options, Weights
from protocols.records import Message
from protocols.run_folder import write_atomically

__all__ = ["AdaptedModel", "Factors", "adapter_weights", "base_of", "factors_of", "is_adapter", "save_adapter"]

Factors: TypeAlias = dict[str, tuple[Array, Array]]
"""By the name of a linear layer: A and B, where the layer's output gains `B @ A @ input`."""

_CONFIG = "adapter_config.json"
_WEIGHTS = "adapter_model.safetensors"
_NAME = re.compile(r"base_model\.model\.(.+)\.lora_[AB]\.weight")


def adapter_weights(state: Weights) -> dict[str, Array]:
    """Return the adapter's matrices out of a learner's state, without those of its optimiser."""
    return {name: np.array(value, order="C") for name, value in state.items() if _NAME.fullmatch(name)}


def factors_of(weights: Weights) -> Factors:
    """Pair up an adapter's matrices. All else in a learner's state is passed over."""
    layers = dict.fromkeys(match[1] for name in weights if (match := _NAME.fullmatch(name)))
    factors = {}
    for layer in layers:
        prefix = f"base_model.model.{layer}"
        factors[layer] = (weights[f"{prefix}.lora_A.weight"], weights[f"{prefix}.lora_B.weight"])
    return factors


def is_adapter(folder: Path) -> bool:
    """Whether a folder holds an adapter, and no whole model."""
    return (folder / _CONFIG).is_file() and not (folder / "config.json").is_file()


def base_of(folder: Path) -> tuple[str, str | None]:
    """Return the model that an adapter's folder belongs on, and its revision if that is recorded."""
    try:
        config = json.loads((folder / _CONFIG).read_bytes())
        name = "hf/" + config["base_model_name_or_path"]
        revision = config.get("revision")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / _CONFIG} does not name a base model. Restore it.") from error
    if not (folder / _WEIGHTS).is_file():
        raise InputError(f"{folder} lacks {_WEIGHTS}. Save the adapter as safetensors.")
    return name, revision


def save_adapter(folder: Path, weights: Weights, base: str, revision: str) -> None:
    """Write a folder that peft loads, and that `hf/FOLDER` names."""
    factors = factors_of(weights)
    first_a, _ = next(iter(factors.values()))
    rank = len(first_a)
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base.removeprefix("hf/"),
        "revision": revision,
        "r": rank,
        "lora_alpha": rank,
        "target_modules": sorted(factors),
    }
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(folder / _WEIGHTS, safetensors.numpy.save(adapter_weights(weights), {"format": "pt"}))
    write_atomically(folder / _CONFIG, (json.dumps(config, indent=2) + "\n").encode())


class AdaptedModel:
    """A local model under one of the adapters that its endpoint holds."""

    def __init__(self, model: Model, adapt: Callable[[str, Factors], Awaitable[None]], name: str) -> None:
        """`adapt` is the endpoint's method of that name."""
        self._model = model
        self._adapt = adapt
        self._name = name
        self._replies = MemoisedModel(model)

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        return await self._replies.complete(messages, replace(options, adapter=self._name))

    async def load(self, weights: Weights) -> None:
        """Have the endpoint take new weights, and forget the replies that the old ones gave."""
        await self._adapt(self._name, factors_of(weights))
        self._replies = MemoisedModel(self._model)
