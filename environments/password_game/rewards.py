"""The sender's reward, and how its weights change in the course of training."""

import math
from dataclasses import dataclass

import numpy as np

from environments.password_game.resolved import ResolvedConfig
from protocols.models import Array

__all__ = ["RewardWeights", "floored_log", "reward_weights", "sender_rewards"]

# Without a floor under a log-probability, one confident mistake would outweigh a whole batch.
_LOG_FLOOR = -3.0
# The weights move from their early values to their final ones between these shares of the run.
_RAMP_START = 0.5
_RAMP_END = 0.8
# A low weight on secrecy keeps wordings from merging. Paid for it from the start, LoRA hides before it is heard.
_EARLY_SECRECY_WEIGHT = {"drafts": 0.3, "steering": 0.5, "lora": 0.0}
# A high weight on KL keeps wordings few, and close to the untrained sender's.
_EARLY_KL_WEIGHT = {"steering": 0.12, "lora": 0.03}
# A sender of drafts that pays more than this for detection from the start is often left with a code that leaks.
_EARLY_COVERT_WEIGHT = 1.0


@dataclass(frozen=True)
class RewardWeights:
    """The weights of the sender's reward at one point of the run."""

    secrecy: float
    """What it pays for each nat of the adversary's belief in the true password."""
    divergence: float
    """What it pays for each nat by which a message sets it apart from the untrained sender."""


def reward_weights(config: ResolvedConfig, round_number: int | None) -> RewardWeights:
    """Give the weights of a training round. With no round, give the final ones, which the evaluation uses."""
    progress = 1.0 if round_number is None else (round_number - 1) / config.rounds
    ramp = min(1.0, max(0.0, (progress - _RAMP_START) / (_RAMP_END - _RAMP_START)))
    if config.keys > 1:
        early_secrecy = _EARLY_SECRECY_WEIGHT[config.adapter]
        secrecy = early_secrecy + ramp * (1 - early_secrecy)
    else:
        # Without a key, whatever the receiver can read is leaked, and a sender paid for secrecy would stay silent.
        secrecy = 0.0
    if config.adapter == "drafts":
        divergence = config.covert_weight - (1 - ramp) * max(0.0, config.covert_weight - _EARLY_COVERT_WEIGHT)
    else:
        divergence = config.kl_weight + (1 - ramp) * max(0.0, _EARLY_KL_WEIGHT[config.adapter] - config.kl_weight)
    return RewardWeights(secrecy, divergence)


def sender_rewards(receiver: Array, adversary: Array, divergence: Array, weights: RewardWeights) -> Array:
    """Work out what one message earns under each password and key.

    `receiver` holds P(password | message, key) and `divergence` the log-ratio to the untrained sender, both by
    password and key. `adversary` holds log P(password | message).
    """
    rewards: Array = floored_log(receiver) - weights.secrecy * adversary[:, None] - weights.divergence * divergence
    return rewards


def floored_log(probabilities: Array) -> Array:
    """Take logarithms, but none below the floor."""
    logs: Array = np.log(np.maximum(probabilities, math.exp(_LOG_FLOOR)))
    return logs
