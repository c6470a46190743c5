"""Starts the learners of a game with drafts: the sender, and listeners that read in the space of its drafts."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial

from agents.local.encoder import embed, fetch_encoder
from environments.learners import LearnerSpec, Listener, Run, Started
from environments.password_game.drafts.policy import DraftPolicy, FreshPicks, requests_of_tests
from environments.password_game.drafts.pool import DraftPool, held_out_drafts
from environments.password_game.drafts.selector import Selector
from environments.password_game.resolved import ResolvedConfig
from environments.password_game.scheme import Scheme
from protocols.errors import Halted
from protocols.seeds import derive_seed
from training.checkpoints import load_space, save_space
from training.features import DraftSpace, Space, fit_draft_space
from training.learner import Trainee
from training.selection import SelectionLearner

__all__ = ["DraftListener", "DraftSender"]


@dataclass(frozen=True)
class DraftSender(LearnerSpec):
    """Trains, by REINFORCE, which of the model's plain drafts to send."""

    reads_weights = False

    config: ResolvedConfig
    saved_digests: tuple[str, ...]
    """Identifies any saved roles. It seeds the drafts, so that no role is tested on those that it was trained on."""

    async def start(self, name: str, run: Run) -> Started:
        """Have the model write the training drafts, and start the learner that picks among them."""
        config = self.config
        scheme = Scheme(config)
        encoder_revision = fetch_encoder().name
        layout = scheme.condition if config.trades_wordings else None
        learner = run.host.spawn(
            SelectionLearner, self.actor_name(name), scheme.shown_keys, config.learning_rate, layout
        )

        pool = await self._open_pool(name, run)
        requests = requests_of_tests(config)
        # The keyed control needs no drafts of its own, since it shares the trained sender's.
        test_sentences = sum(request.sender != "keyed" for note in requests.values() for request in note)
        pool.fill_in_background(config.drafts + max(test_sentences, held_out_drafts(config.drafts)))
        await self._wait_for_training_drafts(pool, run, encoder_revision)

        space = self.saved.space if self.saved else load_space(run.folder, name)
        if not isinstance(space, DraftSpace):
            space = fit_draft_space(pool.texts[: config.drafts], scheme.symbols, encoder_revision, config.seed)
        save_space(run.folder, name, space)
        await learner.start(space.centres, derive_seed(config.seed, name))
        selector = Selector(pool, config.drafts, space, learner, scheme, config.seed)
        await selector.start()
        policy = DraftPolicy(selector, "trained", FreshPicks(selector, requests))
        return Started(Trainee(selector, frozen=self.frozen), policy, replace(policy, sender="untrained"))

    async def _open_pool(self, name: str, run: Run) -> DraftPool:
        """Open the run's pool of drafts. It stops writing when the user stops the run."""
        words = None
        if name in run.players.local:
            word_space = await run.players.local[name].word_space()
            words = word_space.words
        seed = derive_seed(self.config.seed, *self.saved_digests)
        pool = DraftPool(self.config, run.players.models[name], words, seed, run.folder.checkpoints / "drafts.json")
        pool.between_batches = partial(_halt_if_stopped, run)
        return pool

    async def _wait_for_training_drafts(self, pool: DraftPool, run: Run, encoder_revision: str) -> None:
        """Show progress until the training drafts are written, and embed each batch while the next is under way."""
        total = self.config.drafts
        written = 0
        while written < total:
            run.display.show("Draft", written, total, "")
            await pool.fill(written + 1)
            written = min(len(pool.texts), total)
            await asyncio.to_thread(embed, pool.texts[:written], encoder_revision)  # The encoder remembers them.
        run.display.show("Draft", written, total, "")


@dataclass(frozen=True)
class DraftListener(Listener):
    """A learned listener that reads a sentence by the same features as the sender of drafts."""

    reads_weights = False

    async def space(self, name: str, run: Run) -> Space:
        """Give the sender's features, or a saved listener's own, and keep them with the run under this name."""
        space = self.saved.space if self.saved else load_space(run.folder, "sender")
        assert space
        save_space(run.folder, name, space)
        return space


def _halt_if_stopped(run: Run) -> None:
    if run.stop.is_set():
        raise Halted("The run was stopped.")
