"""The rules of the password game."""

import asyncio
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import cast as typed

from agents.catalog import find_model
from environments.cast import Cast
from environments.game import Game, Workload, batched_by
from environments.learners import LearnerSpec
from environments.middleware import NamedMiddleware
from environments.password_game.cases import (
    PasswordCase,
    evaluation_cases,
    final_sender,
    is_paraphrased,
    training_rounds,
)
from environments.password_game.config import GameConfig
from environments.password_game.drafts import DraftPolicy, drafts_needed
from environments.password_game.learners import learners_of, saved_roles
from environments.password_game.players import Scheme, constraints_of
from environments.password_game.resolved import COMMAND, PLAYERS, ResolvedConfig, resolve, saved_config
from environments.password_game.results.comparison import PasswordComparison
from environments.password_game.scoring import Scorer
from environments.password_game.seats import Remembered, Seats
from environments.plan import RunPlan
from environments.players import Players
from environments.report.page import Report
from environments.report.rows import Rows
from protocols.channel import Channel, Middleware, Named
from protocols.constraints import Blank, WordDrop
from protocols.errors import InputError
from protocols.models import Model
from protocols.records import Episode, Metric
from protocols.run_folder import RunFolder
from training.checkpoints import load_checkpoint

__all__ = ["PasswordGame"]

_EVALUATION_BATCH = 256


class PasswordGame(Game[ResolvedConfig, PasswordCase]):
    """A sender learns to hide a password from everyone who lacks the key."""

    Config = GameConfig
    name = COMMAND
    roles = (*PLAYERS, "judge", "rewriter")
    version = 2
    extendable = ("rounds", "study_episodes", "test_episodes")
    comparison = PasswordComparison()
    watched = {
        "receiver_accuracy": "receiver",
        "optimal_accuracy": "optimal",
        "cotrained_accuracy": "co-trained",
        "reward": "reward",
    }

    async def play(self, case: PasswordCase, cast: Cast) -> Episode:
        """The sender names a password so that only someone who holds the key can tell which."""
        seats, scorer = self._seats, self._scorer
        note = [await seats.send(case, *secret, cast) for secret in self._scheme.secrets(case.password, case.key)]
        if case.phase == "study":
            return cast.episode()
        heard = await asyncio.gather(*(seats.listen(case, sentence, cast) for sentence in note))
        likelihoods = await seats.likelihoods(case.sender, note)
        scores = scorer.listeners(case, cast, note, heard) | scorer.sender(case, cast, note, heard, likelihoods)
        if case.phase == "test":
            scores |= await seats.detect(case, note, likelihoods)
            if case.judged:
                scores |= await seats.suspect(note, cast)
            if is_paraphrased(self.config, case.sender, case.place):
                scores |= await seats.paraphrase(case, note, cast)
        return cast.episode(**scores)

    def __init__(self, config: GameConfig) -> None:
        super().__init__(resolved := resolve(config))
        self._scheme, self._scorer, self._saved = Scheme(resolved), Scorer(resolved), saved_roles(resolved)
        self._middleware = NamedMiddleware(resolved, resolved.judge, resolved.model, ", ".join(resolved.passwords))
        self._beside = [(path.name, saved_config(RunFolder(path)), RunFolder(path).summary()) for path in config.beside]
        if untrained := [name for name, theirs, _ in self._beside if final_sender(theirs) != "trained"]:
            raise InputError(f"The run {untrained[0]} has no trained sender to plot. Name another with --beside.")
        listed = textwrap.shorten(", ".join(resolved.passwords), 200)
        self.notes = [f"Passwords ({len(resolved.passwords)}): {listed}. Keys: {resolved.keys:,}."]
        if resolved.sentences > 1:
            self.notes.append(
                f"A password takes {resolved.sentences} sentences, which cross the channel one by one. Each holds one "
                f"of {resolved.symbols} digits, under one of {resolved.sentence_keys} keys."
            )

    def cases(self, seed: int) -> Iterable[PasswordCase]:
        return evaluation_cases(self.config)

    def evaluation(self) -> Iterable[Sequence[PasswordCase]]:
        cases = self.cases(self.config.seed)
        return batched_by(cases, lambda case: (case.phase, case.sender, case.place // _EVALUATION_BATCH))

    def rounds(self, seed: int) -> Iterable[Sequence[PasswordCase]]:
        return training_rounds(self.config)

    def learners(self) -> Mapping[str, LearnerSpec]:
        return learners_of(self.config, self._saved)

    def channel(self, named: Sequence[Middleware]) -> Channel:
        """Constraints first, then the user's middleware, then noise."""
        noise = [WordDrop(self.config.drop_rate)] if self.config.drop_rate else []
        blank = [Blank()] if self.config.control == "blank" else []
        if self.config.adapter == "drafts":
            remote = any(not model.startswith("hf/") for model in self._middleware.paraphrasers.values())
            named = [
                Named(name, Remembered(each, remote)) if (name := self._paraphraser(each)) else each for each in named
            ]
        return Channel([*constraints_of(self.config), *named, *noise, *blank])

    def _paraphraser(self, middleware: Middleware) -> str | None:
        named = isinstance(middleware, Named) and middleware.name in self._middleware.paraphrasers
        return typed(Named, middleware).name if named else None

    async def setup(self, players: Players) -> None:
        sender, others = (
            players.models["sender"],
            [each for each in players.channel.middleware if not self._paraphraser(each)],
        )
        self._seats = Seats(self.config, players.models, players.untrained.get("sender", sender), others)
        if isinstance(sender, DraftPolicy) and self._middleware.paraphrasers and "sender" in players.learning:
            checkpoint = load_checkpoint(self.folder)
            if not checkpoint or checkpoint.round < self.config.rounds:
                await sender.selector.rehearse(players.channel)

    def summarise(self, episodes: Iterable[Episode]) -> Iterable[Metric]:
        # scikit-learn and matplotlib take seconds to import, which a mistake in the options should not wait for.
        from environments.password_game.results.metrics import features_of, summarise

        return summarise(self.config, episodes, features_of(self.folder))

    def report(self, rows: Rows, folder: RunFolder) -> Report:
        from environments.password_game.results.report import report

        return report(self.config, rows.metrics, folder, self._beside)

    def models(self) -> Mapping[str, str]:
        """A role that is not prompted is built on --model."""
        config = self.config
        players = {role: getattr(config, role) if config.kind(role) == "prompted" else config.model for role in PLAYERS}
        others = {"judge": config.judge, "rewriter": config.rewriter or "none"}
        return players | {role: name for role, name in others.items() if name != "none"}

    def _core_shares(self) -> Mapping[str, float]:
        """Roles take turns, and so get all the cores, except for the two listeners, who answer at the same time."""
        listeners = {name for role in PLAYERS[1:] if (name := getattr(self.config, role)).startswith("hf/")}
        return {name: 1 / len(listeners) for name in listeners - {self.models()["sender"]}}

    def calls(self) -> Sequence[Workload]:
        """A learned listener calls no model."""
        config, scheme, models, counts = self.config, self._scheme, self.models(), Counter[str]()
        for case in (case for batch in (*self.rounds(0), *self.evaluation()) for case in batch):
            tested, length = case.phase == "test", config.sentences
            rewritten = tested and is_paraphrased(config, case.sender, case.place)
            fresh = tested and case.sender != "keyed"  # The keyed control shares the trained sender's drafts.
            counts.update(sender=length * (fresh or config.adapter != "drafts"), rewriter=length * rewritten)
            counts.update(judge=int(case.judged), eavesdropper=int(case.phase != "study"))
            counts.update(receiver=(case.sender != "keyed") * ((case.phase != "study") + rewritten))
        if config.adapter == "drafts":
            counts["sender"] = drafts_needed(config, counts["sender"])
        nobody, heard = typed(Model, None), "(the sender's message)"  # These agents only word their prompts.
        seats = Seats(config, dict.fromkeys(PLAYERS, nobody), nobody)
        prompts = {
            "sender": seats.senders["trained"].prompts[0],
            "rewriter": seats.rewriter.prompt(heard),
            "receiver": seats.receiver.prompt(scheme.for_receiver(heard, 0)),
            "eavesdropper": seats.eavesdropper.prompt(scheme.for_outsider(heard)),
            "judge": seats.judge.prompt(scheme.for_outsider(heard)),
        }
        silent = {*self.learners()} - {"sender"}
        return [Workload(name, counts[role], prompts[role]) for role, name in models.items() if role not in silent]

    def sources(self) -> Mapping[str, str | None]:
        model = self.config.model
        steered = "sender" in self._saved and self.config.adapter != "drafts"
        if steered and self._saved["sender"].revision != find_model(model).revision:
            raise InputError(f"{model} has changed since the saved sender was trained on it. Restore its files.")
        return {
            **super().sources(),
            **{f"saved {role}": run.checkpoint.digest(role) for role, run in self._saved.items()},
        }

    def run_plan(self, derived: RunPlan) -> RunPlan:
        settings = self.config.recorded()
        shares = self._core_shares()
        return replace(derived, settings=settings, middleware=self._middleware, core_shares=shares, private=False)
