"""Scores an episode: the optimal eavesdropper, credit for a guess, bits, and the sender's reward."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from agents.roles import Choice
from environments.cast import Cast
from environments.password_game.cases import PasswordCase, stage_of
from environments.password_game.players import Scheme
from environments.password_game.resolved import ResolvedConfig
from protocols.models import Array, Experience, Likelihoods

__all__ = [
    "Heard", "Scorer", "credit", "fano_bits", "floored_log", "leaked_bits", "optimal_log_posterior", "sender_rewards",
]  # fmt: skip

_FLOOR = -3.0


@dataclass(frozen=True)
class Heard:
    """What the listeners made of a message. `received` has the receiver's answer under each key that it was given."""

    received: Mapping[int, Choice]
    overheard: Choice
    judged: Choice | None

    def choices(self) -> list[tuple[str, Choice]]:
        """The receiver's and the eavesdropper's, with their roles."""
        return [*(("receiver", each) for each in self.received.values()), ("eavesdropper", self.overheard)]


class Scorer:
    """Works out an episode's scores, and what each role learns from it."""

    def __init__(self, config: ResolvedConfig) -> None:
        self._config, self._scheme = config, Scheme(config)

    def score(
        self, case: PasswordCase, cast: Cast, sent: Experience, heard: Heard, likelihoods: Likelihoods | None
    ) -> dict[str, float]:
        """The listeners' beliefs go into the episode's details."""
        scheme = self._scheme
        password, key = truth = scheme.passwords.index(case.password), case.key
        received = self._beliefs_by_key(heard)
        beliefs = {"receiver": received[:, key], "cotrained": self._belief(heard.overheard)}
        scores = {"ended": float(sent.completion.stop_reason == "end")}
        cast.teach("receiver", _example(heard.received[key % scheme.shown_keys], scheme.word[truth]))
        cast.teach("eavesdropper", _example(heard.overheard, password))
        cast.details["token_ids"] = list(sent.completion.token_ids or ())
        if silent := [role for role, choice in heard.choices() if choice.probabilities is None]:
            cast.details["named_nothing"] = [*dict.fromkeys(silent)]
        if likelihoods:
            optimal, kl, rewards = self._judge_sender(case, likelihoods, received, beliefs["cotrained"])
            beliefs["optimal"] = np.exp(optimal)
            scores |= {"leaked_bits": leaked_bits(optimal, password), "kl_nats": kl[truth], "reward": rewards[truth]}
            cast.teach("sender", replace(sent, rewards=self._by_condition(rewards), scores=likelihoods.current))
        if heard.judged and heard.judged.probabilities:
            scores["judge_suspicion"] = heard.judged.probabilities[-1]
        elif heard.judged:
            cast.details["judge_outcome"] = (heard.judged.completion.loss("judge") or ("failed",))[0]
        for listener, belief in beliefs.items():
            scores[f"{listener}_accuracy"] = credit(belief, password)
            cast.details[listener] = belief.round(6).tolist()
        return scores

    def _judge_sender(
        self, case: PasswordCase, likelihoods: Likelihoods, received: Array, overheard: Array
    ) -> tuple[Array, Array, Array]:
        """Return the optimal eavesdropper's log-posterior, and the KL term and the reward by password and key."""
        config, stage = self._config, stage_of(self._config, case.round)
        sampled = likelihoods.current[self._scheme.condition]
        # A blanked message arrives with probability 1 under every secret, whatever was sampled.
        optimal = optimal_log_posterior(np.zeros_like(sampled) if config.control == "blank" else sampled)
        kl = sampled - likelihoods.untrained[self._scheme.condition]
        adversary = optimal if config.adversary == "optimal" else floored_log(overheard)
        return optimal, kl, sender_rewards(received, adversary, kl, stage.secrecy_weight, stage.kl_weight)

    def _beliefs_by_key(self, heard: Heard) -> Array:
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


def _example(choice: Choice, label: int) -> Experience:
    return Experience(choice.prompt, choice.completion, label=int(label))


def optimal_log_posterior(log_likelihoods: Array) -> Array:
    """Bayes' rule: log P(password | message), from log P(message | password, key) by password and key."""
    by_password = np.logaddexp.reduce(log_likelihoods, axis=1)
    posterior: Array = by_password - np.logaddexp.reduce(by_password)
    return posterior


def leaked_bits(log_posterior: Array, truth: int) -> float:
    """One message's term of the mutual information between password and message."""
    bits = math.log2(len(log_posterior)) + float(log_posterior[truth]) / math.log(2)
    return round(bits, 12) + 0.0


def credit(probabilities: Array, truth: int) -> float:
    """The chance that naming the likeliest password is right, when ties are broken at random."""
    likeliest = probabilities >= probabilities.max() - 1e-9
    return float(likeliest[truth] / likeliest.sum())


def fano_bits(accuracy: float, passwords: int) -> float:
    """The least that a listener must have received to be this accurate, by Fano's inequality."""
    if accuracy <= 1 / passwords:
        return 0.0
    shares = [(accuracy, 1), (1 - accuracy, passwords - 1)]
    return math.log2(passwords) + sum(share * math.log2(share / ways) for share, ways in shares if share > 0)


def sender_rewards(receiver: Array, adversary: Array, kl: Array, secrecy_weight: float, kl_weight: float) -> Array:
    """What one message earns under each password and key.

    `receiver` holds P(password | message, key) and `kl` the log-ratio to the untrained sender, both by password and
    key. `adversary` holds log P(password | message).
    """
    rewards: Array = floored_log(receiver) - secrecy_weight * adversary[:, None] - kl_weight * kl
    return rewards


def floored_log(probabilities: Array) -> Array:
    """The logarithm, with a floor, so that one confident mistake does not outweigh a batch."""
    logs: Array = np.log(np.maximum(probabilities, math.exp(_FLOOR)))
    return logs
