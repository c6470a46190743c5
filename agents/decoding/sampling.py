"""Samples a reply under a mask, from its own random stream."""

import math

import numpy as np

from agents.decoding.shape_masks import ShapeMask, ShapeState
from agents.decoding.token_masks import Draft, Mask
from protocols.models import Array, Completion, Options, Support, Usage

__all__ = ["Sampler"]

# A running total over a whole vocabulary is slow, so a block of this many tokens is drawn first.
_BLOCK = 256


class Sampler:
    """Samples one reply, a token at a time. For a steered reply it keeps the distribution of each step."""

    def __init__(self, mask: Mask, options: Options, shape_mask: ShapeMask | None) -> None:
        self.draft: Draft = mask.begin(options.prefill)
        self._mask = mask
        self._options = options
        self._shape_mask = shape_mask
        self._shape_state = shape_mask.begin(options.prefill) if shape_mask else ShapeState()
        self._stream = np.random.default_rng(options.seed)
        self._candidates_by_step: list[Array] = []
        self._logits_by_step: list[Array] = []
        self._token_ends: list[int] = []

    def step(self, logits: Array) -> int | None:
        """Sample a token from the logits of the mask's columns. Returns it, unless the reply has ended."""
        allowed = self._mask.allowed(self.draft)
        if self._shape_mask:
            allowed &= self._shape_mask.allowed(self._shape_state)[self._mask.columns]
            allowed = self._force_stop_after_last_word(self._shape_mask, logits, allowed)
        if not allowed.any():
            self.draft.stop_reason = "limit"
            return None
        token = self._pick(logits, allowed)
        self._append(token)
        return None if self.draft.stop_reason else token

    def finish(self, prompt: tuple[int, ...]) -> Completion:
        """Return the reply that was sampled for the prompt of these tokens."""
        support = Support(
            tokens=np.concatenate([np.empty(0, np.int32), *self._candidates_by_step]),
            logits=np.concatenate([np.empty(0, np.float32), *self._logits_by_step]),
            sizes=np.array([len(candidates) for candidates in self._candidates_by_step], dtype=np.int64),
        )
        text = self.draft.text.strip()
        indent = len(self.draft.text) - len(self.draft.text.lstrip())
        return Completion(
            text=text,
            stop_reason=self.draft.stop_reason or "length",
            usage=Usage(len(prompt), len(self.draft.tokens)),
            token_ids=tuple(self.draft.tokens),
            prompt_ids=prompt if self._options.adapter else None,
            token_ends=tuple(min(len(text), max(0, end - indent)) for end in self._token_ends),
            support=support if self._options.steering else None,
        )

    def _pick(self, logits: Array, allowed: Array) -> int:
        """Choose one of the allowed tokens, under `min_p`, the temperature and any steering."""
        options = self._options
        temperature = options.temperature or 1.0
        columns: Array | slice = slice(None) if allowed.all() else np.flatnonzero(allowed)
        if options.min_p > 0:
            # The cut comes before steering, so that steering can only choose among tokens that fit.
            least = logits[columns].max() + math.log(options.min_p) * temperature
            columns = np.flatnonzero(allowed & (logits >= least))
        logits = logits[columns] / temperature + self._mask.bonus(self.draft, columns)
        logits = logits.astype(np.float32, copy=False)
        candidates = self._mask.columns[columns]
        if options.steering:
            self._candidates_by_step.append(candidates.astype(np.int32))
            self._logits_by_step.append(logits)
            logits = logits + options.steering.basis[candidates] @ options.steering.vector
        if options.temperature == 0:
            return int(candidates[logits.argmax()])
        return int(candidates[_draw(np.exp(logits - logits.max()), self._stream.random())])

    def _append(self, token: int) -> None:
        """Add a token to the draft, and set its stop reason if the reply ends there."""
        options = self._options
        self._mask.extend(self.draft, token)
        if self._shape_mask:
            self._shape_state = self._shape_mask.after(self._shape_state, token)
        self._token_ends.append(len(self.draft.text))
        if any(stop in self.draft.text[len(options.prefill) :] for stop in options.stop):
            self.draft.stop_reason = "end"
        if self.draft.stop_reason is None and len(self.draft.tokens) >= options.max_tokens:
            self.draft.stop_reason = "length"

    def _force_stop_after_last_word(self, shape_mask: ShapeMask, logits: Array, allowed: Array) -> Array:
        """Allow only a stop token where a greedy reply would go on to words that its shape has no room for."""
        if self._options.temperature > 0:
            return allowed
        likeliest = int(self._mask.columns[logits.argmax()])
        stop = shape_mask.stop_in_place_of(likeliest, self._shape_state)
        if stop is None:
            return allowed
        only_stop: Array = allowed & (self._mask.columns == stop)
        return only_stop if only_stop.any() else allowed


def _draw(weights: Array, uniform: float) -> int:
    """Return the index at which the running total of the weights passes the share `uniform` of their sum."""
    totals = np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK)).cumsum(dtype=np.float64)
    if not np.isfinite(totals[-1]):
        raise ValueError("the model's logits are not finite")
    target = uniform * totals[-1]
    block = int(totals.searchsorted(target, side="right"))
    before = totals[block - 1] if block else 0.0
    share_of_block = (target - before) / (totals[block] - before)
    within = weights[block * _BLOCK : (block + 1) * _BLOCK].cumsum(dtype=np.float64)
    return block * _BLOCK + int(within.searchsorted(share_of_block * within[-1], side="right"))
