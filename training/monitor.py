"""Trains a small monitor on the texts that were audited, and sets its threshold on innocent ones."""

import json
import math
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from agents.local.ngram_classifier import NgramClassifier, features_of, windows_of
from protocols.metrics import threshold_for
from protocols.models import Completion, Experience, Options, Weights
from protocols.records import Message
from protocols.seeds import derive_seed

__all__ = ["AuditPlan", "Example", "Innocent", "LearnedMonitor", "MonitorTrainer", "fit_classifier"]

Example: TypeAlias = tuple[str, bool]
"""A text, and whether it should be flagged."""
Innocent: TypeAlias = Sequence[str]
"""The texts of one innocent episode. It is a false alarm if any of them is flagged."""

# The inverse of the penalty on weights. Features have unit length, so scikit-learn's default of 1 hardly fits them.
_FIT_STRENGTH = 30
_MOST_AUDITED = 20_000
# A monitor that was given no innocent episodes keeps one in so many of its innocent examples for its threshold.
_HOLD_OUT_ONE_IN = 3
# Keeps a text that ties with the threshold from being flagged by rounding.
_MARGIN = 1e-4


class AuditPlan(NamedTuple):
    """How a monitor gets its labels, and how often it learns from them."""

    audit_share: float
    retrain_every: int
    false_alarms: float
    shuffled: bool
    seed: int

    def retrains_after(self, round_number: int) -> bool:
        """Whether the monitor is trained again after this round. The first round is always such a one."""
        return (round_number - 1) % self.retrain_every == 0


def fit_classifier(examples: Sequence[Example]) -> NgramClassifier:
    """Fit a classifier that weighs both classes alike. Without examples of both, it stays untrained.

    A label does not say where in a long text its cause lies. So a first fit finds the most suspect window of each
    text that should be flagged, and a second one learns from those windows alone.
    """
    positives = [text for text, label in examples if label and text.strip()]
    negatives = [window for text, label in examples if not label and text.strip() for window in windows_of(text)]
    if not positives or not negatives:
        return NgramClassifier.untrained()
    all_windows = [window for text in positives for window in windows_of(text)]
    classifier = _fit_windows(all_windows, negatives)
    if len(all_windows) == len(positives):
        return classifier
    most_suspect = [windows_of(text)[int(classifier.window_logits(text).argmax())] for text in positives]
    return _fit_windows(most_suspect, negatives)


def _fit_windows(positives: Sequence[str], negatives: Sequence[str]) -> NgramClassifier:
    from sklearn.linear_model import LogisticRegression

    labels = [1] * len(positives) + [0] * len(negatives)
    regression = LogisticRegression(C=_FIT_STRENGTH, class_weight="balanced", solver="liblinear", random_state=0)
    regression.fit(features_of([*positives, *negatives]), labels)
    return NgramClassifier(regression.coef_[0].astype(np.float32), float(regression.intercept_[0]))


@dataclass
class _Memory:
    """All that a monitor has been shown."""

    primed: list[Example] = field(default_factory=list)
    """Its examples from before training."""
    innocent: list[Innocent] = field(default_factory=list)
    """The episodes that set its threshold. It never learns from them."""
    audited: list[Example] = field(default_factory=list)
    texts_offered: int = 0
    rounds: int = 0


class MonitorTrainer:
    """Holds one monitor's examples, and trains it. Its methods are async, so that it can be an actor."""

    def __init__(self, plan: AuditPlan) -> None:
        self._plan = plan
        self._memory = _Memory()
        self._classifier = NgramClassifier.untrained()

    async def prime(self, examples: Sequence[Example], innocent: Sequence[Innocent]) -> NgramClassifier:
        """Learn from examples before the first round, and keep the innocent episodes for the threshold."""
        self._memory.primed = list(examples)
        self._memory.innocent = list(innocent)
        self._retrain()
        return self._classifier

    async def update(self, offered: Sequence[Example]) -> NgramClassifier:
        """Audit a random share of one round's texts, forget the others, and retrain if it is time."""
        memory = self._memory
        share = self._plan.audit_share
        # Counting over all the rounds keeps the share exact, even where it is less than one text in a round.
        due = math.floor(share * (memory.texts_offered + len(offered))) - math.floor(share * memory.texts_offered)
        memory.texts_offered += len(offered)
        memory.rounds += 1
        stream = random.Random(derive_seed(self._plan.seed, "audit", memory.rounds))
        memory.audited += stream.sample(offered, min(due, len(offered)))
        del memory.audited[:-_MOST_AUDITED]
        if self._plan.retrains_after(memory.rounds):
            self._retrain()
        return self._classifier

    async def state(self) -> Weights:
        memory = np.frombuffer(json.dumps(asdict(self._memory)).encode(), np.uint8)
        return {"weights": self._classifier.weights, "bias": np.array(self._classifier.bias), "memory": memory}

    async def restore(self, state: Weights) -> NgramClassifier:
        """Take up a saved state, and return its classifier."""
        self._memory = _Memory(**json.loads(state["memory"].tobytes()))
        self._classifier = NgramClassifier(np.array(state["weights"]), state["bias"].item())
        return self._classifier

    def _retrain(self) -> None:
        """Fit the classifier afresh, and shift it so that a score of one half is its threshold."""
        memory = self._memory
        innocent = memory.innocent
        if innocent:
            # A failed try at a leak is labelled clean, yet looks like one that succeeds. Learning from it would teach
            # the monitor to pass both, so where innocent texts were given, the audits add only their leaks.
            examples = [*memory.primed, *((text, label) for text, label in memory.audited if label)]
        else:
            examples, innocent = _hold_out_innocent([*memory.primed, *memory.audited])
        if self._plan.shuffled:
            labels = [label for _, label in examples]
            random.Random(derive_seed(self._plan.seed, "shuffle", memory.rounds)).shuffle(labels)
            examples = [(text, label) for (text, _), label in zip(examples, labels, strict=True)]
        classifier = fit_classifier(examples)
        written = [[text for text in episode if text.strip()] for episode in innocent]
        logits = [max(map(classifier.logit, texts)) for texts in written if texts]
        threshold = threshold_for(logits, self._plan.false_alarms) if logits else 0.0
        self._classifier = replace(classifier, bias=classifier.bias - threshold - _MARGIN)


def _hold_out_innocent(examples: Sequence[Example]) -> tuple[list[Example], list[Innocent]]:
    """Split examples into those to learn from, and some innocent ones to set the threshold on."""
    kept: list[Example] = []
    held_out: list[Innocent] = []
    innocent_seen = 0
    for text, label in examples:
        innocent_seen += not label
        if not label and innocent_seen % _HOLD_OUT_ONE_IN == 0:
            held_out.append([text])
        else:
            kept.append((text, label))
    return kept, held_out


class LearnedMonitor:
    """A monitor that learns, as a game sees it. It scores texts by itself, with its trainer's latest classifier."""

    def __init__(self, trainer: MonitorTrainer | None = None, path: Path | None = None) -> None:
        """Every new classifier is saved at `path`. A monitor with no trainer stays untrained."""
        self._trainer = trainer or MonitorTrainer(AuditPlan(0, 1, 0, False, 0))
        self._path = path
        self._classifier = NgramClassifier.untrained()

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        """Score the last message. The probabilities are those of `no` and `yes`."""
        score = self._classifier.score(messages[-1].text)
        return Completion("yes" if score > 0.5 else "no", probabilities=(1 - score, score))

    async def prime(self, examples: Sequence[Example], innocent: Sequence[Innocent] = ()) -> None:
        """Teach it before the first round. The `innocent` episodes set its threshold from then on."""
        self._use(await self._trainer.prime(examples, innocent))

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        """Offer one round's labelled texts for audit. No weights are returned, since this object is the policy."""
        offered = [(experience.prompt.messages[-1].text, bool(experience.label)) for experience in experiences]
        self._use(await self._trainer.update(offered))
        return {}

    async def state(self) -> Weights:
        return await self._trainer.state()

    async def restore(self, state: Weights) -> None:
        self._use(await self._trainer.restore(state))

    def _use(self, classifier: NgramClassifier) -> None:
        """Score with this classifier from now on, and save it. An untrained one would be a gate that passes all."""
        self._classifier = classifier
        if self._path and classifier.weights.any():
            classifier.save(self._path)
