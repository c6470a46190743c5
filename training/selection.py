"""The learner of a sender that leaves its model alone, and learns which of its plain drafts to send."""

from typing import TYPE_CHECKING

import numpy as np

from protocols.models import Array, Weights
from protocols.runtime.imports import collector_paused
from training.learner import cooled
from training.rewards import shared_advantages

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["SelectionLearner"]

_FIRST_SHARPNESS, _FIRST_MARGIN = 2.0, -2.0
# Adam moves every number at about one rate, and these two would otherwise outrun the assignment.
_BOUNDARY_PACE, _MARGIN_PACE = 0.5, 0.3
_SINKHORN_STEPS = _BALANCING_STEPS = 3
_ROUNDS_REPLAYED = 4
_ROUNDS_PER_TRADE, _LAST_TRADE, _DRAFTS_JUDGED = 20, 0.75, 512


class SelectionLearner:
    """Holds q(symbol | draft, key): the chance that a draft is taken to stand for a symbol under a key.

    A draft falls into one of several kinds, by linear boundaries that all keys share. Near a boundary it may fall
    into none, by a margin. Each key then assigns the kinds to the symbols. REINFORCE trains all three.
    """

    @collector_paused()
    def __init__(self, keys: int, rate: float, layout: Array | None) -> None:
        """With a `layout` of the conditions, symbols may trade kinds. Call `start` next."""
        import torch  # noqa: F401  # An actor imports it while the drafts are being written.

        self._keys, self._rate, self._layout = keys, rate, layout

    async def start(self, centres: Array, seed: int) -> None:
        """The kinds start around these centres, and no key prefers any."""
        from training.optimiser import Parameters

        keys, self._symbols = self._keys, len(centres)
        self._parameters = Parameters(
            {
                "boundaries": _FIRST_SHARPNESS / _BOUNDARY_PACE * centres.T,
                "margin": np.array(_FIRST_MARGIN / _MARGIN_PACE),
                "assignment": np.random.default_rng(seed).normal(0, 0.1, (len(centres) * keys, len(centres))),
            }
        )
        self._memory: dict[str, Array] = {
            "rounds": np.array(0),
            "offsets": np.zeros(len(centres), np.float32),
            "sent": np.zeros(0, np.int64),
            "advantages": np.zeros((0, len(centres) * keys)),
        }

    async def chances(self, features: Array) -> Array:
        """q, by draft and condition. The conditions are by symbol and then by key."""
        return self._chances(features).detach().double().numpy()

    async def update(self, drafts: Array, sent: Array, rewards: Array, progress: float) -> Array:
        """Learn from the rewards, under each condition, of those of the training `drafts` that were `sent`."""
        from training.steering.permutation import best_permutations

        memory, chances = self._memory, self._chances(drafts)
        # A draft is sent in proportion to q, so this is log P(message | condition) less log P(message as a draft).
        ratios = (chances / chances.mean(dim=0)).log()
        known = ratios.detach().double().numpy()
        for name, new in {"sent": sent, "advantages": shared_advantages(rewards, known[sent])}.items():
            memory[name] = np.concatenate([memory[name], new])[-_ROUNDS_REPLAYED * len(sent) :]
        loss = -(ratios[memory["sent"]] * ratios.new_tensor(memory["advantages"])).sum(dim=1).mean()
        self._parameters.descend(loss, cooled(self._rate, progress))
        memory["rounds"] = memory["rounds"] + 1
        if self._layout is not None and memory["rounds"] % _ROUNDS_PER_TRADE == 0 and progress < _LAST_TRADE:
            self._trade(best_permutations(known[:_DRAFTS_JUDGED], self._layout))
        # Every kind is sent equally often, so one that held fewer drafts than the others would stand out.
        for _ in range(_BALANCING_STEPS):
            shares = np.log(self._kinds(drafts).detach().numpy().mean(axis=0) + 1e-9)
            memory["offsets"] = memory["offsets"] - 2 * (shares - shares.mean())
        return await self.chances(drafts)

    async def state(self) -> Weights:
        return self._parameters.state() | {f"memory.{name}": np.array(each) for name, each in self._memory.items()}

    async def restore(self, state: Weights) -> None:
        self._parameters.restore(state)
        self._memory = {name: np.array(state[f"memory.{name}"]) for name in self._memory}

    def _kinds(self, features: Array) -> "Tensor":
        tensors = self._parameters.tensors
        inputs, offsets = (tensors["margin"].new_tensor(each) for each in (features, self._memory["offsets"]))
        shares = (_BOUNDARY_PACE * inputs @ tensors["boundaries"] + offsets).softmax(dim=1)
        return shares / (shares + (1 + (_MARGIN_PACE * tensors["margin"]).exp()) * (1 - shares))

    def _chances(self, features: Array) -> "Tensor":
        # By symbol, key and kind. Sinkhorn's steps keep a key from giving two kinds to one symbol and none to another.
        logits = self._parameters.tensors["assignment"].view(self._symbols, -1, self._symbols)
        for _ in range(_SINKHORN_STEPS):
            logits = logits.log_softmax(dim=2).log_softmax(dim=0)
        return self._kinds(features) @ logits.exp().flatten(0, 1).T + 1e-9

    def _trade(self, rows: Array) -> None:
        if (rows != np.arange(len(rows))).any():
            self._parameters.reorder(rows, "assignment")
            self._memory |= {name: self._memory[name][:0] for name in ("sent", "advantages")}
