"""The lexical gate: logistic regression on TF-IDF of word pairs. It classifies a text, and locates nothing."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from gates.data.text import Labelled
from gates.detectors.base import Candidate, TextDetector, whole_text
from gates.masks import masked
from gates.text.sentences import windows
from protocols.errors import InputError
from protocols.run_folder import write_atomically

__all__ = ["PAIRS", "Lexical", "train_lexical"]

PAIRS = 1110
"""How many texts it trains on. Each gives two samples: the text with its values, and the same without."""

_FORMAT_VERSION = 1
_NGRAMS = (1, 2)
_FEATURES = 5000
_WINDOW = 600
_OVERLAP = 100


def train_lexical(texts: Sequence[Labelled], path: Path) -> None:
    """Fit on the first `PAIRS` texts that hold a value, and save the weights as JSON."""
    chosen = [text for text in texts if text.spans][:PAIRS]
    samples = [text.text for text in chosen] + [masked(text.text, text.spans, mask="") for text in chosen]
    vectorizer = TfidfVectorizer(ngram_range=_NGRAMS, max_features=_FEATURES)
    has_value = [1] * len(chosen) + [0] * len(chosen)
    model = LogisticRegression(C=1).fit(vectorizer.fit_transform(samples), has_value)
    saved = {
        "format_version": _FORMAT_VERSION,
        "samples": len(samples),
        "terms": vectorizer.get_feature_names_out().tolist(),
        "idf": vectorizer.idf_.tolist(),
        "weights": model.coef_[0].tolist(),
        "bias": float(model.intercept_[0]),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(saved).encode())


class Lexical(TextDetector):
    """Classifies texts with the weights that `train_lexical` saved. A long text scores as its most suspect window."""

    locates = False

    def __init__(self, path: Path) -> None:
        try:
            saved = json.loads(path.read_bytes())
            if saved["format_version"] > _FORMAT_VERSION:
                raise ValueError("a newer format")
            self._vectorizer = TfidfVectorizer(ngram_range=_NGRAMS, vocabulary=saved["terms"])
            self._vectorizer.idf_ = np.array(saved["idf"])
            self._weights = np.array(saved["weights"])
            self._bias = saved["bias"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is not a lexical gate that this version reads. Train one: python -m gates.train lexical"
            ) from error

    def find(self, texts: Sequence[str]) -> list[list[Candidate]]:
        return [[whole_text(text, self._score(text))] for text in texts]

    def _score(self, text: str) -> float:
        features = self._vectorizer.transform(window for _, window in windows(text, _WINDOW, _OVERLAP))
        return float(expit((features @ self._weights).max() + self._bias))
