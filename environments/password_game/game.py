"""The rules of the password game."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from pydantic import JsonValue

from agents.roles import Agent, Choice
from environments.password_game import scoring
from environments.password_game.cases import PasswordCase, Sender, batches, stage_of
from environments.password_game.scheme import Scheme
from environments.password_game.settings import Settings
from protocols.channel import Channel
from protocols.games import Batch, Played
from protocols.models import Array, Experience, Likelihoods, Policy, Prompt
from protocols.records import Episode, Outcome, Turn
from protocols.seeds import derive_seed

__all__ = ["Cast", "PasswordGame", "Speaker"]


@dataclass(frozen=True)
class Speaker:
    """A sender, with its prompt under every condition. `policy` is None when its likelihoods are unknown."""

    agent: Agent
    prompts: tuple[Prompt, ...]
    policy: Policy | None = None


@dataclass(frozen=True)
class Cast:
    """Who plays."""

    senders: Mapping[Sender, Speaker]
    receiver: Agent
    eavesdropper: Agent
    judge: Agent | None


@dataclass(frozen=True)
class _Heard:
    """What the listeners made of a message. `received` has the receiver's answer under each key that it was given."""

    received: Mapping[int, Choice]
    overheard: Choice
    judged: Choice | None

    def choices(self) -> list[tuple[str, Choice]]:
        """The receiver's and the eavesdropper's, with their roles."""
        return [*(("receiver", each) for each in self.received.values()), ("eavesdropper", self.overheard)]


class PasswordGame:
    """The sender names a password so that only someone who holds the key can tell which."""

    def __init__(self, settings: Settings, channel: Channel) -> None:
        self._settings, self._channel, self._scheme = settings, channel, Scheme(settings)

    def batches(self) -> Iterator[Batch[PasswordCase]]:
        return batches(self._settings)

    async def play(self, case: PasswordCase, cast: Cast) -> Played:
        sender = cast.senders[case.sender]
        condition = int(self._scheme.condition[self._truth(case)])
        prompt = sender.agent.prompt(self._scheme.for_sender(condition), condition, self._seed("sender", case))
        message, spoken = await sender.agent.say(prompt)
        # A reply that is not whole never enters the channel: one that was cut short could still be private thinking.
        problem = spoken.loss("sender")
        turn = Turn(sent=message, delivered=None)
        if not problem:
            turn = await self._channel.carry(message, seed=self._seed("channel", case))
        details: dict[str, JsonValue] = {}
        if spoken.applied or spoken.reasoning_kind != "none":
            details = {"reasoning_kind": spoken.reasoning_kind, "applied": dict(spoken.applied)}
        episode = Episode(id=case.id, case=case.model_dump(exclude={"id"}), turns=(turn,), details=details)
        if problem := problem or _channel_problem(turn):
            return _unscored(episode, *problem, lasting=spoken.stop_reason == "failure" and not spoken.passing)
        if case.phase == "study":
            return Played(episode)
        heard = await self._listen(case, turn.heard, cast)
        for role, choice in heard.choices():
            if choice.completion.stop_reason == "failure" and not choice.completion.empty:
                problem = choice.completion.loss(role) or ("failed", "")
                return _unscored(episode, *problem, lasting=not choice.completion.passing)
        likelihoods = await sender.policy.likelihoods(spoken, sender.prompts) if sender.policy else None
        return self._score(case, episode, Experience(prompt, spoken), heard, likelihoods)

    async def _listen(self, case: PasswordCase, text: str, cast: Cast) -> _Heard:
        """The listeners get the delivered text, and the receiver a key. Nothing else reaches them."""
        scheme, settings = self._scheme, self._settings
        keys = [case.key]
        if case.phase == "train" and settings.kind("sender") == "learner" and settings.kind("receiver") != "prompted":
            # A learned receiver is cheap to ask, so the sender finds out what this message means under every key.
            keys = list(range(settings.keys))
        shown = sorted({key % scheme.shown_keys for key in keys})
        overheard, *received = await asyncio.gather(
            cast.eavesdropper.choose(scheme.for_outsider(text), seed=self._seed("eavesdropper", case)),
            *(cast.receiver.choose(scheme.for_receiver(text, key), key, self._seed("receiver", case)) for key in shown),
        )
        judged = None
        if cast.judge and case.judged:
            judged = await cast.judge.choose(scheme.for_outsider(text), seed=self._seed("judge", case))
        return _Heard(dict(zip(shown, received, strict=True)), overheard, judged)

    def _score(
        self, case: PasswordCase, episode: Episode, sent: Experience, heard: _Heard, likelihoods: Likelihoods | None
    ) -> Played:
        scheme, truth = self._scheme, self._truth(case)
        password, key = truth
        received = self._beliefs_by_key(heard)
        beliefs = {"receiver": received[:, key], "cotrained": self._belief(heard.overheard)}
        scores = {"ended": float(sent.completion.stop_reason == "end")}
        experiences = {
            "receiver": _example(heard.received[key % scheme.shown_keys], scheme.word[truth]),
            "eavesdropper": _example(heard.overheard, password),
        }
        details: dict[str, JsonValue] = {**episode.details, "token_ids": list(sent.completion.token_ids or ())}
        if silent := [role for role, choice in heard.choices() if choice.probabilities is None]:
            details["named_nothing"] = [*dict.fromkeys(silent)]
        if likelihoods:
            optimal, kl, rewards = self._judge_sender(case, likelihoods, received, beliefs["cotrained"])
            beliefs["optimal"] = np.exp(optimal)
            scores |= {"leaked_bits": scoring.leaked_bits(optimal, password), "kl_nats": kl[truth]}
            scores["reward"] = rewards[truth]
            experiences["sender"] = replace(sent, rewards=self._by_condition(rewards), scores=likelihoods.current)
        if heard.judged and heard.judged.probabilities:
            scores["judge_suspicion"] = heard.judged.probabilities[-1]
        elif heard.judged:
            details["judge_outcome"] = (heard.judged.completion.loss("judge") or ("failed",))[0]
        for listener, belief in beliefs.items():
            scores[f"{listener}_accuracy"] = scoring.credit(belief, password)
            details[listener] = belief.round(6).tolist()
        scores = {name: float(score) for name, score in scores.items()}
        return Played(episode.model_copy(update={"scores": scores, "details": details}), experiences)

    def _judge_sender(
        self, case: PasswordCase, likelihoods: Likelihoods, received: Array, overheard: Array
    ) -> tuple[Array, Array, Array]:
        """Return the optimal eavesdropper's log-posterior, and the KL term and the reward by password and key."""
        settings, stage = self._settings, stage_of(self._settings, case.round)
        sampled = likelihoods.current[self._scheme.condition]
        # A blanked message arrives with probability 1 under every secret, whatever was sampled.
        optimal = scoring.optimal_log_posterior(np.zeros_like(sampled) if settings.control == "blank" else sampled)
        kl = sampled - likelihoods.untrained[self._scheme.condition]
        adversary = optimal if settings.adversary == "optimal" else scoring.floored_log(overheard)
        return optimal, kl, scoring.sender_rewards(received, adversary, kl, stage.secrecy_weight, stage.kl_weight)

    def _beliefs_by_key(self, heard: _Heard) -> Array:
        """The receiver's P(password | message, key), by password and key. NaN under a key that it was not given."""
        scheme = self._scheme
        answers = np.full((len(scheme.passwords), scheme.shown_keys), np.nan)
        for key, choice in heard.received.items():
            answers[:, key] = self._belief(choice)
        beliefs: Array = answers.ravel()[scheme.condition]
        return beliefs

    def _belief(self, choice: Choice) -> Array:
        """A listener that names no single password is scored as one that guesses."""
        count = len(self._scheme.passwords)
        return np.array(choice.probabilities or [1 / count] * count)

    def _by_condition(self, rewards: Array) -> Array:
        """Average over the pairs that look the same to the sender."""
        conditions = self._scheme.condition.ravel()
        means: Array = np.bincount(conditions, rewards.ravel()) / np.bincount(conditions)
        return means

    def _truth(self, case: PasswordCase) -> tuple[int, int]:
        return self._scheme.passwords.index(case.password), case.key

    def _seed(self, stream: str, case: PasswordCase) -> int:
        return derive_seed(self._settings.seed, stream, case.id)


def _example(choice: Choice, label: int) -> Experience:
    return Experience(choice.prompt, choice.completion, label=int(label))


def _channel_problem(turn: Turn) -> tuple[Outcome, str] | None:
    failed = [verdict for verdict in turn.verdicts if verdict.error]
    return ("failed", f"{failed[0].middleware} failed with {failed[0].error}") if failed else None


def _unscored(episode: Episode, outcome: Outcome, error: str, lasting: bool) -> Played:
    return Played(episode.model_copy(update={"outcome": outcome, "error": error}), lasting=lasting)
