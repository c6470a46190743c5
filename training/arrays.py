"""Adam and the softmax on plain arrays, for learners so small that importing torch would outlast their training."""

from collections.abc import Mapping

import numpy as np

from protocols.models import Array, Weights

__all__ = ["ArrayParameters", "log_softmax", "softmax"]

# torch's defaults.
_BETA1 = 0.9
_BETA2 = 0.999
_EPSILON = 1e-8
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class ArrayParameters:
    """Named arrays with their Adam optimiser. Their state has the form of `training.optimiser.Parameters`'s."""

    def __init__(self, initial: Mapping[str, Array]) -> None:
        self.arrays: dict[str, Array] = {name: np.array(value, np.float32) for name, value in initial.items()}
        self._moments: dict[str, Array] = {}

    def step(self, gradients: Mapping[str, Array], rate: float) -> None:
        """Take one step against the gradients."""
        for name, gradient in gradients.items():
            steps = float(self._moments.get(f"{name}.step", 0)) + 1
            mean = _BETA1 * self._moments.get(f"{name}.exp_avg", 0) + (1 - _BETA1) * gradient
            square = _BETA2 * self._moments.get(f"{name}.exp_avg_sq", 0) + (1 - _BETA2) * gradient**2
            step_size = rate / (1 - _BETA1**steps)
            denominator = np.sqrt(square / (1 - _BETA2**steps)) + _EPSILON
            change = step_size * mean / denominator
            self.arrays[name] = np.array(self.arrays[name] - change, np.float32)
            for key, value in zip(_MOMENTS, (steps, mean, square), strict=True):
                self._moments[f"{name}.{key}"] = np.array(value, np.float32)

    def reorder(self, name: str, rows: Array) -> None:
        """Rearrange the rows of one matrix, and its moments with them."""
        state = self.state()
        for key in state.keys() & {name, f"{name}.exp_avg", f"{name}.exp_avg_sq"}:
            state[key] = state[key][rows]
        self.restore(state)

    def state(self) -> dict[str, Array]:
        """Copy out the arrays and the optimiser's moments."""
        return {name: value.copy() for name, value in (self.arrays | self._moments).items()}

    def restore(self, state: Weights) -> None:
        """Take up what `state` returned."""
        self.arrays = {name: np.array(state[name], np.float32) for name in self.arrays}
        moments = (f"{name}.{key}" for name in self.arrays for key in _MOMENTS)
        self._moments = {name: np.array(state[name], np.float32) for name in moments if name in state}


def log_softmax(logits: Array, axis: int) -> Array:
    """The logarithm of `softmax`."""
    shifted = logits - logits.max(axis=axis, keepdims=True)
    logs: Array = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return logs


def softmax(logits: Array) -> Array:
    """Turn each row into probabilities."""
    columns = np.ascontiguousarray(logits.T)  # numpy is ten times as slow to reduce many short rows.
    powers = np.exp(columns - columns.max(axis=0))
    probabilities: Array = (powers / powers.sum(axis=0)).T
    return probabilities
