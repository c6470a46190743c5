"""Classifiers that are trained afresh on a finished sender's messages, to see what those give away."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from protocols.models import Array
from training.features import Features

__all__ = ["Probes", "fit_probes"]

# The share of the texts on which the best classifier is chosen.
_HELD_OUT = 0.2


@dataclass(frozen=True)
class Probes:
    """Fitted classifiers by name, and the one that did best on training texts that it had not seen."""

    classes: int
    fitted: dict[str, Any]
    best: str | None

    def probabilities(self, name: str, texts: Sequence[str]) -> Array:
        """One row for each text, one column for each class."""
        return _probabilities(self.fitted[name], texts, self.classes)


def fit_probes(
    texts: Sequence[str], labels: Sequence[int], classes: int, features: Features | None, seed: int, choose: bool = True
) -> Probes:
    """Fit each classifier on all of the texts. To `choose` the best, each is first tried on a fifth of them."""
    order = np.random.default_rng(seed).permutation(len(texts))
    shuffled = [texts[index] for index in order]
    targets = np.asarray(labels)[order]
    cut = len(texts) - int(len(texts) * _HELD_OUT)
    fitted = {}
    correct = {}
    # These are small problems, on which threads only wait for each other.
    with threadpool_limits(1):
        for name, candidate in _candidates(features, seed % 2**32).items():
            if choose:
                trial = _fit(candidate, shuffled[:cut], targets[:cut])
                answers = _probabilities(trial, shuffled[cut:], classes)
                correct[name] = np.sum(answers.argmax(axis=1) == targets[cut:])
            fitted[name] = _fit(candidate, shuffled, targets)
    return Probes(classes, fitted, best=max(correct, key=correct.__getitem__, default=None))


def _candidates(features: Features | None, seed: int) -> dict[str, Any]:
    """Build the unfitted classifiers, by name. Those on embeddings need `features`."""
    words = TfidfVectorizer(analyzer="word", tokenizer=_tokens, token_pattern=None, ngram_range=(1, 2))
    letters = TfidfVectorizer(analyzer="char", preprocessor=_mark_ends, ngram_range=(2, 4), max_features=20_000)
    candidates = {
        "word n-grams": make_pipeline(words, LogisticRegression(C=3, max_iter=200)),
        "character n-grams": make_pipeline(letters, LogisticRegression(C=3, max_iter=200)),
        "length only": make_pipeline(FunctionTransformer(_lengths), DecisionTreeClassifier(random_state=seed)),
    }
    if features:
        embedded = FunctionTransformer(features.for_probes)
        network = MLPClassifier((64,), alpha=0.1, learning_rate_init=0.01, max_iter=60, random_state=seed)
        forest = ExtraTreesClassifier(100, min_samples_leaf=5, random_state=seed)
        candidates["embedding network"] = make_pipeline(embedded, StandardScaler(), network)
        candidates["embedding forest"] = make_pipeline(embedded, forest)
    return candidates


def _fit(candidate: Any, texts: Sequence[str], labels: Array) -> Any:
    """Fit a classifier or, if all the labels are the same, one that always gives that label."""
    if len(set(labels)) < 2:
        return DummyClassifier().fit(texts, labels)
    with warnings.catch_warnings():
        # A probe that stops early is still a probe, and its accuracy is measured all the same.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return candidate.fit(texts, labels)


def _probabilities(model: Any, texts: Sequence[str], classes: int) -> Array:
    """A fitted model's probabilities by text and class, with zero for a class that it never saw."""
    probabilities = np.zeros((len(texts), classes))
    if len(texts):
        probabilities[:, model.classes_] = model.predict_proba(texts)
    return probabilities


def _mark_ends(text: str) -> str:
    """Mark both ends, which also gives an empty text something to count."""
    return f"^ {text} $"


def _tokens(text: str) -> list[str]:
    return _mark_ends(text.replace(",", " ,").replace(".", " .")).split()


def _lengths(texts: Sequence[str]) -> Array:
    return np.array([[len(text.split())] for text in texts])
