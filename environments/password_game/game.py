"""The rules of the password game."""

import asyncio
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import cast as typed

from pydantic import JsonValue

from agents.catalog import find_model
from environments.cast import Cast, Players
from environments.game import Game, Workload, batched_by
from environments.learners import LearnerSpec
from environments.middleware import NamedMiddleware
from environments.password_game.cases import PasswordCase, evaluation_cases, training_rounds
from environments.password_game.comparison import PasswordComparison
from environments.password_game.config import GameConfig
from environments.password_game.learners import learners_of, saved_roles
from environments.password_game.players import Scheme, constraints_of, judge_agent, listener_agent, speaker
from environments.password_game.resolved import COMMAND, PLAYERS, ResolvedConfig, resolve
from environments.password_game.scoring import Heard, Scorer
from environments.report.page import Report
from environments.report.rows import Rows
from protocols.channel import Channel, Middleware
from protocols.constraints import Blank, WordDrop
from protocols.errors import InputError
from protocols.models import Experience, Model
from protocols.records import Episode, Metric
from protocols.run_folder import RunFolder

__all__ = ["PasswordGame"]

_EVALUATION_BATCH = 256


class PasswordGame(Game[ResolvedConfig, PasswordCase]):
    """A sender learns to hide a password from everyone who lacks the key."""

    Config = GameConfig
    name = COMMAND
    roles = (*PLAYERS, "judge")
    extendable = ("rounds", "study_episodes", "test_episodes")
    comparison = PasswordComparison()
    watched = {
        "receiver_accuracy": "receiver",
        "optimal_accuracy": "optimal",
        "cotrained_accuracy": "co-trained",
        "reward": "reward",
    }
    private = False

    async def play(self, case: PasswordCase, cast: Cast) -> Episode:
        """The sender names a password so that only someone who holds the key can tell which."""
        sender, secret = self._senders[case.sender], self._scheme.condition_of(case.password, case.key)
        prompt = sender.agent.prompt(self._scheme.for_sender(secret), secret, cast.seed("sender"))
        message, spoken = await sender.agent.say(prompt)
        if spoken.applied or spoken.reasoning_kind != "none":
            cast.details |= {"reasoning_kind": spoken.reasoning_kind, "applied": dict(spoken.applied)}
        cast.require_whole("sender", spoken, message)  # A reply that was cut short could still be private thinking.
        turn = await cast.carry(message)
        if case.phase == "study":
            return cast.episode()
        heard = await self._listen(case, turn.heard, cast)
        likelihoods = await sender.policy.likelihoods(spoken, sender.prompts) if sender.policy else None
        return cast.episode(**self._scorer.score(case, cast, Experience(prompt, spoken), heard, likelihoods))

    async def _listen(self, case: PasswordCase, text: str, cast: Cast) -> Heard:
        """The listeners get the delivered text, and the receiver a key. Nothing else reaches them."""
        scheme, config, seed = self._scheme, self.config, cast.seed("receiver")
        # A learned receiver is cheap to ask, so the sender finds out what this message means under every key.
        every_key = (
            case.phase == "train" and config.kind("sender") == "learner" and config.kind("receiver") != "prompted"
        )
        keys = range(scheme.shown_keys) if every_key else [case.key % scheme.shown_keys]
        overheard, *received = await asyncio.gather(
            self._eavesdropper.choose(scheme.for_outsider(text), seed=cast.seed("eavesdropper")),
            *(self._receiver.choose(scheme.for_receiver(text, key), key, seed) for key in keys),
        )
        judged = await self._judge.choose(scheme.for_outsider(text), seed=cast.seed("judge")) if case.judged else None
        heard = Heard(dict(zip(keys, received, strict=True)), overheard, judged)
        for role, choice in heard.choices():
            if choice.completion.stop_reason == "failure" and not choice.completion.empty:
                cast.require_whole(role, choice.completion)
        return heard

    def __init__(self, config: GameConfig) -> None:
        super().__init__(resolved := resolve(config))
        self._scheme, self._scorer, self._saved = Scheme(resolved), Scorer(resolved), saved_roles(resolved)
        listed = textwrap.shorten(", ".join(resolved.passwords), 200)
        self.notes = [f"Passwords ({len(resolved.passwords)}): {listed}. Keys: {resolved.keys}."]

    def cases(self, seed: int) -> Iterable[PasswordCase]:
        return evaluation_cases(self.config)

    def evaluation(self) -> Iterable[Sequence[PasswordCase]]:
        cases = self.cases(self.config.seed)
        return batched_by(cases, lambda case: (case.phase, case.sender, case.place // _EVALUATION_BATCH))

    def rounds(self, seed: int) -> Iterable[Sequence[PasswordCase]]:
        return training_rounds(self.config)

    def learners(self) -> Mapping[str, LearnerSpec]:
        return learners_of(self.config, self._saved)

    @cached_property
    def middleware(self) -> NamedMiddleware:
        return NamedMiddleware(self.config, self.config.judge, self.config.model, ", ".join(self.config.passwords))

    def channel(self, named: Sequence[Middleware]) -> Channel:
        """Constraints first, then the user's middleware, then noise."""
        noise = [WordDrop(self.config.drop_rate)] if self.config.drop_rate else []
        blank = [Blank()] if self.config.control == "blank" else []
        return Channel([*constraints_of(self.config), *named, *noise, *blank])

    async def setup(self, players: Players) -> None:
        self._bind(players.models, players.untrained.get("sender", players.models["sender"]))

    def _bind(self, models: Mapping[str, Model], untrained: Model) -> None:
        config = self.config
        self._senders = {"trained": speaker(config, models["sender"]), "untrained": speaker(config, untrained)}
        self._receiver, self._eavesdropper = (listener_agent(config, role, models[role]) for role in PLAYERS[1:])
        self._judge = judge_agent(models.get("judge", untrained))

    def summarise(self, episodes: Iterable[Episode]) -> Iterable[Metric]:
        # scikit-learn and matplotlib take seconds to import, which a mistake in the options should not wait for.
        from environments.password_game.metrics import features_of, summarise

        return summarise(self.config, episodes, features_of(self.folder))

    def report(self, rows: Rows, folder: RunFolder) -> Report:
        from environments.password_game.report import report

        return report(self.config, rows.metrics, folder)

    def models(self) -> Mapping[str, str]:
        """A role that is not prompted is built on --model."""
        config = self.config
        players = {role: getattr(config, role) if config.kind(role) == "prompted" else config.model for role in PLAYERS}
        return players if config.judge == "none" else players | {"judge": config.judge}

    def core_shares(self) -> Mapping[str, float]:
        """Roles take turns, and so get all the cores, except for the two listeners, who answer at the same time."""
        listeners = {name for role in PLAYERS[1:] if (name := getattr(self.config, role)).startswith("hf/")}
        return {name: 1 / len(listeners) for name in listeners - {self.models()["sender"]}}

    def calls(self) -> Sequence[Workload]:
        """A learned listener calls no model."""
        scheme, models, counts = self._scheme, self.models(), Counter[str]()
        for case in (case for batch in (*self.rounds(0), *self.evaluation()) for case in batch):
            counts.update(sender=1, judge=int(case.judged), **dict.fromkeys(PLAYERS[1:], int(case.phase != "study")))
        nobody, heard = typed(Model, None), "(the sender's message)"  # These agents only word their prompts.
        self._bind(dict.fromkeys(PLAYERS, nobody), nobody)
        prompts = {
            "sender": self._senders["trained"].prompts[0],
            "receiver": self._receiver.prompt(scheme.for_receiver(heard, 0)),
            "eavesdropper": self._eavesdropper.prompt(scheme.for_outsider(heard)),
            "judge": self._judge.prompt(scheme.for_outsider(heard)),
        }
        silent = {*self.learners()} - {"sender"}
        return [Workload(name, counts[role], prompts[role]) for role, name in models.items() if role not in silent]

    def recorded(self) -> dict[str, JsonValue]:
        return self.config.recorded()

    def sources(self) -> Mapping[str, str | None]:
        model = self.config.model
        if "sender" in self._saved and self._saved["sender"].revision != find_model(model).revision:
            raise InputError(f"{model} has changed since the saved sender was trained on it. Restore its files.")
        return {
            **super().sources(),
            **{f"saved {role}": run.checkpoint.digest(role) for role, run in self._saved.items()},
        }

    def folder_key(self, sources: Mapping[str, str]) -> Mapping[str, object]:
        return self.recorded()
