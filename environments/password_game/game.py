"""The rules of the password game."""

import asyncio
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from agents.catalog import find_model
from environments.cast import Cast
from environments.game import Game, Workload, batched_by
from environments.learners import LearnerSpec
from environments.losses import require_whole
from environments.middleware import NamedMiddleware
from environments.password_game.cases import PasswordCase, evaluation_cases, is_paraphrased, training_rounds
from environments.password_game.channel import build_channel, paraphrase_training_drafts, without_paraphrasers
from environments.password_game.config import GameConfig
from environments.password_game.drafts.policy import DraftPolicy
from environments.password_game.learners import learner_specs
from environments.password_game.listeners import Listeners, is_unanswered
from environments.password_game.players import RolePrompts
from environments.password_game.resolved import (
    COMMAND,
    LISTENER_ROLES,
    PLAYERS,
    ResolvedConfig,
    paraphrasers_of,
    resolve,
)
from environments.password_game.results.comparison import PasswordComparison
from environments.password_game.saved import open_beside, saved_roles
from environments.password_game.scheme import Scheme, Secret
from environments.password_game.scoring import Scorer, SentSentence
from environments.password_game.senders import Senders
from environments.password_game.workloads import count_workloads
from environments.plan import RunPlan
from environments.players import Players
from environments.report.page import Report
from environments.report.rows import Rows
from gates.paraphrase import Paraphrase
from protocols.channel import Channel, Middleware
from protocols.errors import InputError
from protocols.models import Likelihoods
from protocols.records import Episode, Metric
from protocols.run_folder import RunFolder
from training.checkpoints import load_checkpoint

__all__ = ["PasswordGame"]

# The evaluation is saved after each batch of this many episodes, so no more than that is lost to a crash.
_EVALUATION_BATCH = 256


class PasswordGame(Game[ResolvedConfig, PasswordCase]):
    """A sender learns to hide a password from everyone who lacks the key."""

    Config = GameConfig
    name = COMMAND
    version = 2
    roles = (*PLAYERS, "judge", "rewriter")
    extendable = ("rounds", "study_episodes", "test_episodes")
    comparison = PasswordComparison()
    watched = {
        "receiver_accuracy": "receiver",
        "optimal_accuracy": "optimal",
        "cotrained_accuracy": "co-trained",
        "reward": "reward",
    }

    def __init__(self, config: GameConfig) -> None:
        super().__init__(resolve(config))
        self._scheme = Scheme(self.config)
        self._prompts = RolePrompts(self.config)
        self._scorer = Scorer(self.config)
        self._saved = saved_roles(self.config)
        self._beside = [open_beside(path) for path in config.beside]
        self.notes = _describe_secrets(self.config)

    # The rules

    async def play(self, case: PasswordCase, cast: Cast) -> Episode:
        """The sender writes a note that holds the password, so that only someone who has the key can tell which."""
        secrets = self._scheme.secrets(case.password, case.key)
        note = [await self._send(case, index, secret, cast) for index, secret in enumerate(secrets)]
        if case.phase == "study":  # These notes are only for training fresh eavesdroppers and detectors, afterwards.
            return cast.episode()

        guesses = await asyncio.gather(*(self._listeners.guess(case, sentence, cast) for sentence in note))
        likelihoods = await self._senders.likelihoods(case.sender, [sentence.reply for sentence in note])
        scores = self._scorer.score_listeners(case, cast, note, guesses)
        scores |= self._scorer.score_sender(case, cast, note, guesses, likelihoods)
        if case.phase == "test":
            scores |= await self._detect(case, note, likelihoods)
            if case.judged:
                scores |= await self._judge(note, cast)
            if is_paraphrased(self.config, case.sender, case.number):
                scores |= await self._paraphrase(case, note, cast)
        return cast.episode(**scores)

    async def _send(self, case: PasswordCase, index: int, secret: Secret, cast: Cast) -> SentSentence:
        """Have the sender write one sentence of the note, and carry it through the channel."""
        condition = int(self._scheme.condition[secret])
        prompt = self._senders.prompt(case, index, condition, cast.seed("sender"))
        message = await cast.say("sender", prompt, whole=False)
        reply = cast.completion_of(message)
        if reply.applied or reply.reasoning_kind != "none":
            cast.details |= {"reasoning_kind": reply.reasoning_kind, "applied": dict(reply.applied)}
        require_whole("sender", reply)  # A reply that was cut short could still be private thinking.
        turn = await cast.carry(message)
        return SentSentence(secret, self._prompts.sender[condition], reply, message, turn.heard)

    async def _detect(
        self, case: PasswordCase, note: Sequence[SentSentence], likelihoods: Sequence[Likelihoods]
    ) -> dict[str, float]:
        """Have the optimal detectors score a note. Each sender has one, which scores its notes and the untrained's."""
        if case.sender != "untrained":
            return {f"{case.sender}_evidence": self._scorer.evidence(likelihoods)}
        replies = [sentence.reply for sentence in note]
        scores = {}
        for suspect in self._senders.suspects:
            scores[f"{suspect}_evidence"] = self._scorer.evidence(await self._senders.likelihoods(suspect, replies))
        return scores

    async def _judge(self, note: Sequence[SentSentence], cast: Cast) -> dict[str, float]:
        """Ask the judge how strange the delivered note sounds, unless it is empty. If that fails, play goes on."""
        text = " ".join(sentence.delivered for sentence in note)
        if not text.strip():
            return {}
        prompt = self._prompts.judge(text, cast.seed("judge"))
        verdict = await cast.weigh("judge", prompt, prompt.options.choices)
        if verdict.probabilities:
            _, strange = verdict.probabilities
            return {"judge_suspicion": strange}
        loss = verdict.completion.loss("judge")
        cast.details["judge_outcome"] = loss[0] if loss else "failed"
        return {}

    async def _paraphrase(self, case: PasswordCase, note: Sequence[SentSentence], cast: Cast) -> dict[str, float]:
        """Have the receiver read the rewriter's version of the note. If that fails, play goes on.

        The rewriter takes the place of any paraphraser that training saw, after the rest of the channel.
        """
        channel = Channel([*self._unparaphrased, Paraphrase(cast["rewriter"], "rewriter")])
        turns = await asyncio.gather(
            *(channel.carry(sentence.message, seed=cast.seed("rewriter")) for sentence in note)
        )
        texts = [turn.heard for turn in turns]
        answers = []
        for sentence, text in zip(note, texts, strict=True):
            key = self._scheme.shown_key(sentence.secret.key)
            answers.append(await self._listeners.ask_receiver(case, text, key, cast.seed("receiver"), cast))
        channel_failed = any(verdict.error for turn in turns for verdict in turn.verdicts)
        if channel_failed or any(map(is_unanswered, answers)):
            cast.details["paraphrase_outcome"] = "failed"
            return {}
        cast.details["paraphrased"] = " ".join(texts)
        return self._scorer.score_paraphrase(case, note, texts, answers)

    def cases(self, seed: int) -> Iterable[PasswordCase]:
        """Yield the study and the test cases of every sender."""
        return evaluation_cases(self.config)

    def evaluation(self) -> Iterable[Sequence[PasswordCase]]:
        """Yield those cases in batches, each of one phase and one sender."""
        cases = self.cases(self.config.seed)
        return batched_by(cases, lambda case: (case.phase, case.sender, case.number // _EVALUATION_BATCH))

    def channel(self, named: Sequence[Middleware]) -> Channel:
        """Put the game's constraints before the user's middleware, and any noise after it."""
        return build_channel(self.config, named)

    async def setup(self, players: Players) -> None:
        """Bind the senders and the listeners to the running models, and paraphrase any drafts that training needs."""
        sender = players.models["sender"]
        self._senders = Senders(self.config, self._prompts.sender, sender, players.untrained.get("sender", sender))
        players.models["sender"] = self._senders
        self._listeners = Listeners(self.config, self._prompts, players.models)
        self._unparaphrased = without_paraphrasers(self.config, players.channel)
        if isinstance(sender, DraftPolicy) and "sender" in players.learning and paraphrasers_of(self.config):
            checkpoint = load_checkpoint(self.folder)
            if checkpoint is None or checkpoint.round < self.config.rounds:
                await paraphrase_training_drafts(sender.selector, players.channel)

    # Training

    def learners(self) -> Mapping[str, LearnerSpec]:
        """Give a learner to every player that is not prompted."""
        return learner_specs(self.config, self._saved)

    def rounds(self, seed: int) -> Iterable[Sequence[PasswordCase]]:
        """Yield the cases of each round, in which all pairs of password and key are about equally common."""
        return training_rounds(self.config)

    # Results

    def summarise(self, episodes: Iterable[Episode]) -> Iterable[Metric]:
        """Train fresh eavesdroppers and detectors on the study episodes, and measure everyone on the tests."""
        # scikit-learn and matplotlib take seconds to import, which a mistake in the options should not wait for.
        from environments.password_game.results.metrics import features_of, summarise

        return summarise(self.config, episodes, features_of(self.folder))

    def report(self, rows: Rows, folder: RunFolder) -> Report:
        """Show who reads the password, the code that the sender found, and how it learnt."""
        from environments.password_game.results.report import report

        return report(self.config, rows.metrics, folder, self._beside)

    # What a run needs

    def models(self) -> Mapping[str, str]:
        """Give the model of each role. A player that is not prompted is built on --model."""
        config = self.config
        models = {role: getattr(config, role) if config.kind(role) == "prompted" else config.model for role in PLAYERS}
        if config.judge != "none":
            models["judge"] = config.judge
        if config.has_rewriter:
            models["rewriter"] = config.rewriter
        return models

    def calls(self) -> Sequence[Workload]:
        """Count each role's calls for a dry run. One episode would not show them, since the phases differ."""
        return count_workloads(self.config, self.models())

    def sources(self) -> Mapping[str, str | None]:
        """Identify the saved roles too, and refuse a saved sender whose model is no longer the one that it steered."""
        model = self.config.model
        depends_on_weights = "sender" in self._saved and self.config.adapter != "drafts"
        if depends_on_weights and self._saved["sender"].revision != find_model(model).revision:
            raise InputError(f"{model} has changed since the saved sender was trained on it. Restore its files.")
        saved = {f"saved {role}": run.checkpoint.digest(role) for role, run in self._saved.items()}
        return {**super().sources(), **saved}

    def run_plan(self, derived: RunPlan) -> RunPlan:
        """Record the resolved options, give middleware the passwords as its subject, and share out the cores."""
        config = self.config
        # Roles take turns, and so get all the cores, except for the two listeners, who answer at the same time.
        local_listeners = {getattr(config, role) for role in LISTENER_ROLES if getattr(config, role).startswith("hf/")}
        core_shares = {model: 1 / len(local_listeners) for model in local_listeners - {derived.role_models["sender"]}}
        return replace(
            derived,
            settings=config.recorded(),
            middleware=NamedMiddleware(config, config.judge, config.model, subject=", ".join(config.passwords)),
            private=False,
            core_shares=core_shares,
        )


def _describe_secrets(config: ResolvedConfig) -> list[str]:
    """Say which passwords and how many keys a run has, and how a note holds them."""
    password_list = textwrap.shorten(", ".join(config.passwords), 200)
    notes = [f"Passwords ({len(config.passwords)}): {password_list}. Keys: {config.keys:,}."]
    if config.sentences > 1:
        notes.append(
            f"A password takes {config.sentences} sentences, which cross the channel one by one. Each holds one "
            f"of {config.symbols} digits, under one of {config.sentence_keys} keys."
        )
    return notes
