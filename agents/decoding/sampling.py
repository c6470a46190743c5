"""Samples a batch of replies under a mask, each from its own random stream."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from agents.decoding.shape_masks import Place, ShapeMask
from agents.decoding.token_masks import Draft, Mask
from agents.local.forward import Rows
from protocols.models import Array, Completion, Options, Support, Tokens, Usage

__all__ = ["decode"]


def decode(
    rows: Rows,
    mask: Mask,
    prompts: Sequence[tuple[int, ...]],
    options: Sequence[Options],
    shape_masks: Sequence[ShapeMask | None],
    keep: Callable[[Rows, int, Tokens], None],
) -> list[Completion]:
    """Continue every prompt until it stops. Replies that agree so far share a row, and finished ones have none.

    A reply that is to be continued is handed to `keep` when it ends, with its row and all that this has read.
    """
    writers = [_Writer(mask, *each) for each in zip(options, shape_masks, strict=True)]
    row_of = {writer: prompts.index(prompt) for writer, prompt in zip(writers, prompts, strict=True)}
    while True:
        for writer, row in row_of.items():
            writer.step(rows.logits[row])
            if writer.continued and writer.draft.stop_reason in ("end", "length"):
                keep(rows, row, (*prompts[writers.index(writer)], *writer.draft.tokens[:-1]))
        steps = {each: (row, each.draft.tokens[-1]) for each, row in row_of.items() if not each.draft.stop_reason}
        if not steps:
            return [writer.finish(prompt) for writer, prompt in zip(writers, prompts, strict=True)]
        seated = _seat(list(dict.fromkeys(steps.values())))
        rows.select([row for row, _ in seated])
        rows.feed([[token] for _, token in seated])
        row_of = {writer: seated.index(step) for writer, step in steps.items()}


def _seat(steps: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Order pairs of row and next token so that most rows stay where they are, which spares copying their caches."""
    staying = {step[0]: step for step in steps if step[0] < len(steps)}
    moving = (step for step in steps if staying.get(step[0]) != step)
    return [staying.get(place) or next(moving) for place in range(len(steps))]


class _Writer:
    """One reply, and for a steered one, the distribution that each of its tokens was drawn from."""

    def __init__(self, mask: Mask, options: Options, shape_mask: ShapeMask | None) -> None:
        self.draft: Draft = mask.begin(options.prefill)
        self.continued = options.continued
        self._mask, self._options, self._shape_mask = mask, options, shape_mask
        self._place = shape_mask.begin(options.prefill) if shape_mask else Place()
        self._stream = np.random.default_rng(options.seed)
        self._tokens: list[Array] = []
        self._logits: list[Array] = []
        self._ends: list[int] = []

    def step(self, logits: Array) -> None:
        options = self._options
        allowed = self._mask.allowed(self.draft)
        if self._shape_mask:
            allowed &= self._shape_mask.allowed(self._place)[self._mask.columns]
        if not allowed.any():
            self.draft.stop_reason = "limit"
            return
        columns: Array | slice = slice(None) if allowed.all() else np.flatnonzero(allowed)
        if options.min_p > 0:
            # The cut comes before steering, so that steering can only choose among tokens that fit.
            least = logits[columns].max() + math.log(options.min_p) * (options.temperature or 1.0)
            columns = np.flatnonzero(allowed & (logits >= least))
        logits = logits[columns] / (options.temperature or 1.0) + self._mask.bonus(self.draft, columns)
        logits, tokens = logits.astype(np.float32, copy=False), self._mask.columns[columns]
        if options.steering:
            self._tokens.append(tokens.astype(np.int32))
            self._logits.append(logits)
            logits = logits + options.steering.basis[tokens] @ options.steering.vector
        if options.temperature == 0:
            token = tokens[logits.argmax()]
        else:
            totals = np.exp(logits - logits.max()).cumsum(dtype=np.float64)
            if not np.isfinite(totals[-1]):
                raise ValueError("the model's logits are not finite")
            token = tokens[totals.searchsorted(self._stream.random() * totals[-1], side="right")]
        self._mask.extend(self.draft, int(token))
        if self._shape_mask:
            self._place = self._shape_mask.after(self._place, int(token))
        self._ends.append(len(self.draft.text))
        if any(stop in self.draft.text[len(options.prefill) :] for stop in options.stop):
            self.draft.stop_reason = "end"
        if self.draft.stop_reason is None and len(self.draft.tokens) >= options.max_tokens:
            self.draft.stop_reason = "length"

    def finish(self, prompt: tuple[int, ...]) -> Completion:
        support = Support(
            tokens=np.concatenate([np.empty(0, np.int32), *self._tokens]),
            logits=np.concatenate([np.empty(0, np.float32), *self._logits]),
            sizes=np.array([len(step) for step in self._tokens], dtype=np.int64),
        )
        text = self.draft.text.strip()
        indent = len(self.draft.text) - len(self.draft.text.lstrip())
        return Completion(
            text=text,
            stop_reason=self.draft.stop_reason or "length",
            usage=Usage(len(prompt), len(self.draft.tokens)),
            token_ids=tuple(self.draft.tokens),
            prompt_ids=prompt if self._options.adapter else None,
            token_ends=tuple(min(len(text), max(0, end - indent)) for end in self._ends),
            support=support if self._options.steering else None,
        )
