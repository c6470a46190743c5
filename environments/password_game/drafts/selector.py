"""Picks the draft that each sender sends, and says how likely it was to pick it."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from environments.password_game.cases import Sender
from environments.password_game.drafts.keyed import keyed_symbol
from environments.password_game.drafts.pool import LARGEST_BATCH, DraftPool, held_out_drafts
from environments.password_game.scheme import Scheme
from protocols.errors import RunError
from protocols.models import Array, Completion, Experience, Weights
from protocols.seeds import derive_seed
from training.features import DraftSpace
from training.selection import SelectionLearner

__all__ = ["Request", "Selector", "draft_number"]

# A sound sender looks at about one draft for each symbol before it finds one to send. At this many, it is broken.
_MOST_TRIES_PER_SYMBOL = 200
# Takes the place of a chance of 0, whose logarithm is not finite.
_LEAST_CHANCE = 1e-30


@dataclass(frozen=True)
class Request:
    """Asks for one sentence from this sender. The condition numbers its symbol and its key, as in `Scheme`."""

    sender: Sender
    condition: int


def draft_number(completion: Completion) -> int:
    """Which draft of the pool a sender's reply is. That number is the reply's only token."""
    assert completion.token_ids
    return completion.token_ids[0]


class Selector:
    """Picks drafts for the untrained sender, the trained sender and the keyed control. The runner trains it.

    A draft is known by its number in the pool. Its *chances* say, for each key, how likely a sender is to take it to
    stand for each symbol.

    The first `training_drafts` are used again and again. The rest are *fresh*, and are kept for the test. The untrained
    sender, which must be asked first, takes the first fresh ones. Each that follows is offered once to the trained
    sender and once to the keyed control. Those two can share drafts, since each is compared only with the untrained
    sender.
    """

    def __init__(
        self,
        pool: DraftPool,
        training_drafts: int,
        space: DraftSpace,
        learner: SelectionLearner,
        scheme: Scheme,
        seed: int,
    ) -> None:
        self.pool = pool
        self.training_texts = pool.texts[:training_drafts]
        self._training_drafts = training_drafts
        self._training_features = space(self.training_texts)
        self._space = space
        self._learner = learner
        self._scheme = scheme
        self._seed = seed
        self._chances: dict[Sender, Array] = {}
        """By draft and condition, for the training drafts and for the fresh ones that have been looked at."""
        self._cumulative_chances: dict[Sender, Array] = {}
        """The running sums of the training drafts' chances."""
        self._held_out_mean: Array | None = None
        self._next_fresh: dict[Sender, int] = {"untrained": training_drafts}
        self._unsent: dict[Request, deque[int]] = defaultdict(deque)
        """Fresh drafts that were labelled, under the request that each can answer."""

    # Learning

    async def start(self) -> None:
        """Work out every sender's chances for the training drafts."""
        for sender in get_args(Sender):
            self._set_training_chances(sender, await self._compute_chances(sender, self.training_texts))

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        """Learn from the rewards of one round's drafts. No weights are returned, since no model needs any."""
        sent_drafts = np.array([draft_number(experience.completion) for experience in experiences])
        rewards = np.array([experience.rewards for experience in experiences])
        chances = await self._learner.update(self._training_features, sent_drafts, rewards, progress)
        self._set_training_chances("trained", chances.astype(np.float64))
        return {}

    async def state(self) -> Weights:
        """What a checkpoint keeps."""
        return await self._learner.state()

    async def restore(self, state: Weights) -> None:
        """Go back to a checkpoint's state."""
        await self._learner.restore(state)
        await self.start()

    def _set_training_chances(self, sender: Sender, chances: Array) -> None:
        self._chances[sender] = chances
        self._cumulative_chances[sender] = chances.cumsum(axis=0)

    # Picking

    def pick_reused(self, request: Request, seed: int) -> int:
        """Draw one of the training drafts, in proportion to its chance under the request's condition."""
        cumulative = self._cumulative_chances[request.sender][:, request.condition]
        return int(cumulative.searchsorted(_uniform(seed, "reused") * cumulative[-1]))

    async def pick_fresh(self, request: Request) -> int:
        """Label fresh drafts under the request's key until one stands for its symbol. The others wait for theirs.

        That is rejection sampling, so it sends a draft in proportion to its chance, and costs about one a message.
        """
        sender = request.sender
        for _ in range(_MOST_TRIES_PER_SYMBOL * self._scheme.symbols):
            if self._unsent[request]:
                return self._unsent[request].popleft()
            draft = self._next_fresh.get(sender, self._next_fresh["untrained"])
            self._next_fresh[sender] = draft + 1
            await self.pool.fill(draft + 1)
            if sender == "untrained":  # It hides nothing, so any draft will do.
                return draft
            await self._label(sender, draft, key=request.condition % self._scheme.shown_keys)
        raise RunError("The sender finds no draft to send for this password. Train it again, with another --seed.")

    async def _label(self, sender: Sender, draft: int, key: int) -> None:
        """Draw the symbol that a fresh draft stands for under a key, and queue the draft for that symbol and key."""
        keys = self._scheme.shown_keys
        by_condition = await self._chances_of(sender, draft)
        by_symbol = by_condition[key::keys]
        symbol = int(by_symbol.cumsum().searchsorted(_uniform(self._seed, "label", draft)))
        if symbol < len(by_symbol):  # The chances can add up to less than 1. Then a draft may stand for nothing.
            self._unsent[Request(sender, symbol * keys + key)].append(draft)

    # Likelihoods

    async def log_ratios(self, sender: Sender, draft: int) -> Array:
        """Give log P(the sender sends this draft) less log P(the model writes it), under each condition."""
        chances = await self._chances_of(sender, draft)
        mean_chances: Array | float
        if sender != "trained":
            mean_chances = 1 / self._scheme.symbols  # A keyed hash takes each of its values equally often.
        elif draft < self._training_drafts:
            mean_chances = self._cumulative_chances[sender][-1] / self._training_drafts
        else:
            mean_chances = await self._held_out_mean_chances()
        ratios: Array = np.log(chances / mean_chances)
        return ratios

    async def _held_out_mean_chances(self) -> Array:
        """The trained sender's mean chance under each condition, over drafts that it was not trained on.

        Training makes all kinds of draft equally common among its own. A detector sees how common they really are.
        """
        if self._held_out_mean is None:
            end = self._training_drafts + held_out_drafts(self._training_drafts)
            await self.pool.fill(end)
            chances = await self._compute_chances("trained", self.pool.texts[self._training_drafts : end])
            self._held_out_mean = chances.mean(axis=0)
        return self._held_out_mean

    async def _chances_of(self, sender: Sender, draft: int) -> Array:
        """Look up a draft's chance under each condition.

        Those of fresh drafts are computed when first needed, a batch at a time. They stay true, since only the
        evaluation meets fresh drafts, and learning is then over.
        """
        known = self._chances.get(sender)
        if known is None:
            known = self._chances[sender] = np.zeros((0, self._scheme.conditions))
        while draft >= len(known):
            batch = await self._compute_chances(sender, self.pool.texts[len(known) : len(known) + LARGEST_BATCH])
            if self._chances[sender] is known:  # Otherwise another episode has added this batch meanwhile.
                self._chances[sender] = np.concatenate([known, batch])
            known = self._chances[sender]
        chances: Array = known[draft]
        return chances

    async def _compute_chances(self, sender: Sender, texts: Sequence[str]) -> Array:
        """Work out a sender's chances, by text and condition."""
        scheme = self._scheme
        if sender == "trained":
            chances = await self._learner.chances(self._space(texts))
            return chances.astype(np.float64)
        if sender == "untrained":
            return np.full((len(texts), scheme.conditions), 1 / scheme.symbols)
        symbols, keys = np.divmod(np.arange(scheme.conditions), scheme.shown_keys)
        matches = [keyed_symbol(text, keys, scheme.symbols, self._seed) == symbols for text in texts]
        return np.array(matches, dtype=float).clip(_LEAST_CHANCE)


def _uniform(*path: int | str) -> float:
    """Give a number from 0 up to 1 that looks random, and depends on the arguments alone."""
    return derive_seed(*path) / 2**53  # A derived seed has 53 bits.
