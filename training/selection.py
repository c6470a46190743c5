"""The learner of a sender that leaves its model alone, and learns which of its plain drafts to send."""

import numpy as np

from protocols.models import Array, Weights
from training.arrays import ArrayParameters, log_softmax, softmax
from training.learner import cooled
from training.rewards import shared_advantages

__all__ = ["SelectionLearner"]

# At the start, a kind's logit is this times a draft's product with its centre, and the margin has these log-odds.
_FIRST_SHARPNESS = 2.0
_FIRST_MARGIN = -2.0
# Adam moves every number at about one rate. These two are scaled down, or they would outrun the assignment.
_BOUNDARY_PACE = 0.5
_MARGIN_PACE = 0.3
# The drafts in the margin are never sent, which a detector can notice. So the boundaries sharpen by this factor
# between these shares of the run, and the margin narrows with them.
_SHARPENING = 4.0
_SHARPENING_SPAN = (0.5, 0.8)
_SINKHORN_STEPS = 3
_BALANCING_STEPS = 3
# Each update learns from the drafts that were sent in this many rounds.
_ROUNDS_REPLAYED = 4
# Keeps logarithms finite.
_LEAST_CHANCE = 1e-9
# Symbols may trade kinds every so many rounds, judged on so many drafts. Trades end at this share of the run, in time
# for the receiver to catch up.
_ROUNDS_PER_TRADE = 20
_DRAFTS_JUDGED = 512
_LAST_TRADE = 0.75


class SelectionLearner:
    """Holds q(symbol | draft, key): the chance that a draft is taken to stand for a symbol under a key.

    A draft falls into one of several kinds, by linear boundaries that all keys share. Near a boundary it may fall
    into none, by a margin. Each key then assigns the kinds to the symbols. REINFORCE trains all three.
    """

    def __init__(self, keys: int, rate: float, layout: Array | None) -> None:
        """With a `layout` of the conditions, symbols may trade kinds. Call `start` next."""
        self._keys = keys
        self._rate = rate
        self._layout = layout

    async def start(self, centres: Array, seed: int) -> None:
        """Set the first weights: there is a kind around each of these centres, and no key prefers any."""
        self._symbols = len(centres)
        conditions = self._symbols * self._keys
        self._parameters = ArrayParameters(
            {
                "boundaries": _FIRST_SHARPNESS / _BOUNDARY_PACE * centres.T,
                "margin": np.array(_FIRST_MARGIN / _MARGIN_PACE),
                "assignment": np.random.default_rng(seed).normal(0, 0.1, (conditions, self._symbols)),
            }
        )
        self._memory: dict[str, Array] = {
            "rounds": np.array(0),
            "sharpness": np.array(1, np.float32),
            "offsets": np.zeros(len(centres), np.float32),
            "sent": np.zeros(0, np.int64),
            "advantages": np.zeros((0, conditions)),
        }

    async def chances(self, features: Array) -> Array:
        """Return q by draft and condition, for drafts with these features. Conditions are by symbol and then by key."""
        return self._chances(features)

    async def update(self, drafts: Array, sent: Array, rewards: Array, progress: float) -> Array:
        """Learn from one round, and return the new `chances` of all the training `drafts`.

        `sent` has the indices of the drafts that were sent, and `rewards` their rewards under each condition.
        """
        from training.steering.permutation import best_permutations_with_detours

        memory = self._memory
        chances = self._chances(drafts)
        # A draft is sent in proportion to q, so this is log P(message | condition) less log P(message as a draft).
        log_likelihoods = np.log(chances / chances.mean(axis=0), dtype=np.float64)
        advantages = shared_advantages(rewards, log_likelihoods[sent])
        kept = _ROUNDS_REPLAYED * len(sent)
        memory["sent"] = np.concatenate([memory["sent"], sent])[-kept:]
        memory["advantages"] = np.concatenate([memory["advantages"], advantages])[-kept:]
        gradients = self.gradients(drafts, memory["sent"], memory["advantages"])
        self._parameters.step(gradients, cooled(self._rate, progress))
        memory["rounds"] = memory["rounds"] + 1
        if self._layout is not None and memory["rounds"] % _ROUNDS_PER_TRADE == 0 and progress < _LAST_TRADE:
            self._trade(best_permutations_with_detours(log_likelihoods[:_DRAFTS_JUDGED], self._layout))
        memory["sharpness"] = np.array(np.interp(progress, _SHARPENING_SPAN, (1, _SHARPENING)), np.float32)
        self._balance_kinds(drafts)
        return await self.chances(drafts)

    async def state(self) -> Weights:
        return self._parameters.state() | {f"memory.{name}": np.array(value) for name, value in self._memory.items()}

    async def restore(self, state: Weights) -> None:
        self._parameters.restore(state)
        self._memory = {name: np.array(state.get(f"memory.{name}", first)) for name, first in self._memory.items()}

    def gradients(self, drafts: Array, sent: Array, advantages: Array) -> dict[str, Array]:
        """The gradient of REINFORCE's loss: the mean over the `sent` drafts of -advantages . log(q / mean(q))."""
        shares = self._shares(drafts)
        steps = self._sinkhorn()
        assignment = np.exp(steps[-1][1])
        by_condition = assignment.reshape(-1, self._symbols)
        odds = self._margin_odds()
        divisors = 1 + odds * (1 - shares)
        kinds = shares / divisors
        chances = kinds @ by_condition.T + _LEAST_CHANCE

        # The chain rule, from the loss back. Each `by_x` is the loss's derivative by x.
        weights = (advantages / len(sent)).astype(np.float32)
        by_chances = np.tile(weights.sum(axis=0) / chances.sum(axis=0), (len(drafts), 1))
        np.subtract.at(by_chances, sent, weights / chances[sent])
        by_logs = (by_chances.T @ kinds).reshape(assignment.shape) * assignment
        for axis, logs in reversed(steps):
            by_logs = by_logs - np.exp(logs) * by_logs.sum(axis=axis, keepdims=True)
        by_kinds = by_chances @ by_condition
        by_odds = -(by_kinds * kinds * (1 - shares) / divisors).sum()
        by_shares = by_kinds * (1 + odds) / divisors**2
        by_logits = shares * (by_shares - (shares * by_shares).sum(axis=1, keepdims=True))
        return {
            "boundaries": self._memory["sharpness"] * _BOUNDARY_PACE * drafts.T @ by_logits,
            "margin": _MARGIN_PACE * odds * by_odds,
            "assignment": by_logs.reshape(by_condition.shape),
        }

    def _balance_kinds(self, drafts: Array) -> None:
        """Shift the boundaries so that all kinds hold about as many drafts.

        Every kind is sent equally often, so one that held fewer drafts than the others would stand out.
        """
        for _ in range(_BALANCING_STEPS):
            log_sizes = np.log(self._kinds(drafts).mean(axis=0) + _LEAST_CHANCE)
            self._memory["offsets"] = self._memory["offsets"] - 2 * (log_sizes - log_sizes.mean())

    def _shares(self, features: Array) -> Array:
        """By draft and kind: the chance that the draft is of that kind, if there were no margin."""
        logits = _BOUNDARY_PACE * features @ self._parameters.arrays["boundaries"] + self._memory["offsets"]
        return softmax(self._memory["sharpness"] * logits)

    def _margin_odds(self) -> Array:
        """The weight of falling into no kind. The larger it is, the wider the margin."""
        odds: Array = np.exp(_MARGIN_PACE * self._parameters.arrays["margin"])
        return odds

    def _kinds(self, features: Array) -> Array:
        """By draft and kind: the chance that the draft is of that kind. Near a boundary they sum to less than 1."""
        shares = self._shares(features)
        kinds: Array = shares / (1 + self._margin_odds() * (1 - shares))
        return kinds

    def _sinkhorn(self) -> list[tuple[int, Array]]:
        """Normalise the assignment by turns over kinds and over symbols, so that each key pairs them one to one.

        Returns, for each step, the axis that it normalised and the logarithms that it left, by symbol, key and kind.
        """
        logs = self._parameters.arrays["assignment"].reshape(self._symbols, -1, self._symbols)
        steps = []
        for axis in (2, 0) * _SINKHORN_STEPS:
            logs = log_softmax(logs, axis)
            steps.append((axis, logs))
        return steps

    def _chances(self, features: Array) -> Array:
        assignment = np.exp(self._sinkhorn()[-1][1]).reshape(-1, self._symbols)
        chances: Array = self._kinds(features) @ assignment.T + _LEAST_CHANCE
        return chances

    def _trade(self, rows: Array) -> None:
        """Give each condition the assignment of the one in `rows`, and forget the rounds played under the old ones."""
        if (rows != np.arange(len(rows))).any():
            self._parameters.reorder("assignment", rows)
            self._memory |= {name: self._memory[name][:0] for name in ("sent", "advantages")}
