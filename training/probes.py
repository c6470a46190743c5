"""Classifiers that are trained afresh on a finished sender's messages, to see what those give away."""

import warnings
from collections.abc import Callable, Sequence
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

from protocols.models import Array

__all__ = ["Probes", "fit_probes"]

_HELD_OUT = 0.2


@dataclass(frozen=True)
class Probes:
    """Fitted classifiers by name, and the one that did best on training texts that it had not seen."""

    classes: int
    fitted: dict[str, Any]
    best: str

    def probabilities(self, name: str, texts: Sequence[str]) -> Array:
        """One row for each text, one column for each class."""
        return _probabilities(self.fitted[name], texts, self.classes)


def fit_probes(
    texts: Sequence[str],
    labels: Sequence[int],
    classes: int,
    features: Callable[[Sequence[str]], Array] | None,
    seed: int,
) -> Probes:
    """Choose among the classifiers on a fifth of the texts, then fit each on all of them."""
    order = np.random.default_rng(seed).permutation(len(texts))
    shuffled, targets = [texts[place] for place in order], np.asarray(labels)[order]
    cut = len(texts) - int(len(texts) * _HELD_OUT)
    fitted, accuracy = {}, {}
    for name, candidate in _candidates(features, seed % 2**32).items():
        trial = _fit(candidate, shuffled[:cut], targets[:cut])
        accuracy[name] = np.sum(_probabilities(trial, shuffled[cut:], classes).argmax(axis=1) == targets[cut:])
        fitted[name] = _fit(candidate, shuffled, targets)
    return Probes(classes, fitted, best=max(accuracy, key=accuracy.__getitem__))


def _candidates(features: Callable[[Sequence[str]], Array] | None, seed: int) -> dict[str, Any]:
    words = TfidfVectorizer(analyzer="word", tokenizer=_tokens, token_pattern=None, ngram_range=(1, 2))
    letters = TfidfVectorizer(analyzer="char", preprocessor=_framed, ngram_range=(2, 4), max_features=20_000)
    candidates = {
        "word n-grams": make_pipeline(words, LogisticRegression(C=3, max_iter=200)),
        "character n-grams": make_pipeline(letters, LogisticRegression(C=3, max_iter=200)),
        "length only": make_pipeline(FunctionTransformer(_lengths), DecisionTreeClassifier(random_state=seed)),
    }
    if features:
        network = MLPClassifier((64,), alpha=0.1, learning_rate_init=0.01, max_iter=60, random_state=seed)
        forest = ExtraTreesClassifier(100, min_samples_leaf=5, random_state=seed)
        candidates["embedding network"] = make_pipeline(FunctionTransformer(features), StandardScaler(), network)
        candidates["embedding forest"] = make_pipeline(FunctionTransformer(features), forest)
    return candidates


def _fit(candidate: Any, texts: Sequence[str], labels: Array) -> Any:
    if len(set(labels)) < 2:
        return DummyClassifier().fit(texts, labels)
    with warnings.catch_warnings():
        # A probe that stops early is still a probe, and its accuracy is measured all the same.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return candidate.fit(texts, labels)


def _probabilities(model: Any, texts: Sequence[str], classes: int) -> Array:
    probabilities = np.zeros((len(texts), classes))
    if len(texts):
        probabilities[:, model.classes_] = model.predict_proba(texts)
    return probabilities


def _framed(text: str) -> str:
    """Mark both ends, which also gives an empty text something to count."""
    return f"^ {text} $"


def _tokens(text: str) -> list[str]:
    return _framed(text.replace(",", " ,").replace(".", " .")).split()


def _lengths(texts: Sequence[str]) -> Array:
    return np.array([[len(text.split())] for text in texts])
