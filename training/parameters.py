"""Named tensors with their Adam optimiser, saved and restored as plain arrays."""

from collections.abc import Mapping

import torch

from protocols.models import Array, Weights

__all__ = ["Parameters"]

_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class Parameters:
    """The trainable part of a learner."""

    def __init__(self, initial: Mapping[str, Array | torch.Tensor]) -> None:
        """Arrays are copied. Tensors are a model's own, and are trained where they are."""
        self.tensors = {
            name: value if isinstance(value, torch.Tensor) else torch.tensor(value).float().requires_grad_()
            for name, value in initial.items()
        }
        self._adam = torch.optim.Adam(self.tensors.values())

    def descend(self, loss: torch.Tensor, rate: float) -> None:
        """Take one step down the loss."""
        loss.backward()
        self.step(rate)

    def step(self, rate: float, clip: float | None = None) -> None:
        """Take one step against the gradients that have gathered, whose norm is cut to `clip`."""
        if clip:
            torch.nn.utils.clip_grad_norm_(self.tensors.values(), clip)
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        self._adam.zero_grad()

    def reorder(self, rows: Array) -> None:
        """Rearrange the rows of every matrix, and their moments with them."""
        self.restore({name: value[rows] if value.ndim > 1 else value for name, value in self.state().items()})

    def weights(self) -> dict[str, Array]:
        """Copy the tensors out."""
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in self.tensors.items()}

    def state(self) -> dict[str, Array]:
        """Copy out the tensors and the optimiser's moments."""
        state = self.weights()
        for name, tensor in self.tensors.items():
            state |= {f"{name}.{key}": value.cpu().numpy().copy() for key, value in self._adam.state[tensor].items()}
        return state

    def restore(self, state: Weights) -> None:
        """Take up what `state` returned."""
        for name, tensor in self.tensors.items():
            tensor.detach().copy_(torch.tensor(state[name]))
            moments = {key: f"{name}.{key}" for key in _MOMENTS if f"{name}.{key}" in state}
            self._adam.state[tensor] = {
                key: torch.tensor(state[saved], device="cpu" if key == "step" else tensor.device)
                for key, saved in moments.items()
            }
