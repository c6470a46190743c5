"""Named tensors with their Adam optimiser, saved and restored as plain arrays."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.optim.adam import adam

from protocols.models import Array, Weights

__all__ = ["Parameters"]

_MOMENTS = ("step", "exp_avg", "exp_avg_sq")
# torch's defaults. Its Adam class would import the compiler, which doubles the time that a learner takes to start.
_ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}


class Parameters:
    """The trainable part of a learner."""

    def __init__(self, initial: Mapping[str, Array | torch.Tensor]) -> None:
        """Arrays are copied. Tensors are a model's own, and are trained where they are."""
        self.tensors = {
            name: value if isinstance(value, torch.Tensor) else torch.tensor(value).float().requires_grad_()
            for name, value in initial.items()
        }
        self._moments: dict[str, dict[str, torch.Tensor]] = {}

    def descend(self, loss: torch.Tensor, rate: float) -> None:
        """Take one step down the loss."""
        loss.backward()
        self.step(rate)

    def step(self, rate: float, clip: float | None = None) -> None:
        """Take one step against the gradients that have gathered, whose norm is cut to `clip`."""
        if clip:
            torch.nn.utils.clip_grad_norm_(self.tensors.values(), clip)
        for name, tensor in self.tensors.items():
            if tensor.grad is None:
                continue
            if not self._moments.get(name):
                self._moments[name] = {
                    "step": torch.tensor(0.0),
                    "exp_avg": torch.zeros_like(tensor),
                    "exp_avg_sq": torch.zeros_like(tensor),
                }
            moments = self._moments[name]
            adam(
                params=[tensor.detach()],
                grads=[tensor.grad],
                exp_avgs=[moments["exp_avg"]],
                exp_avg_sqs=[moments["exp_avg_sq"]],
                max_exp_avg_sqs=[],
                state_steps=[moments["step"]],
                lr=rate,
                **_ADAM,
            )
            tensor.grad = None

    def reorder(self, rows: Array) -> None:
        """Rearrange the rows of every matrix, and their moments with them."""
        moved = {name: value[rows] for name, value in self.state().items() if value.ndim > 1}
        self.restore(self.state() | moved)

    def weights(self) -> dict[str, Array]:
        """Copy the tensors out."""
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in self.tensors.items()}

    def state(self) -> dict[str, Array]:
        """Copy out the tensors and the optimiser's moments."""
        state = self.weights()
        for name, moments in self._moments.items():
            state |= {f"{name}.{key}": value.cpu().numpy().copy() for key, value in moments.items()}
        return state

    def restore(self, state: Weights) -> None:
        """Take up what `state` returned."""
        for name, tensor in self.tensors.items():
            tensor.detach().copy_(torch.tensor(state[name]))
            self._moments[name] = {}
            for key in _MOMENTS:
                if f"{name}.{key}" in state:
                    device = "cpu" if key == "step" else tensor.device
                    self._moments[name][key] = torch.tensor(state[f"{name}.{key}"], device=device)
