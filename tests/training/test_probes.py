import random

import pytest

from training.probes import fit_probes


def test_a_code_in_the_length_alone_is_found():
    texts, labels = [" ".join("a" * (3 + place % 3)) for place in range(60)], [place % 3 for place in range(60)]
    probes = fit_probes(texts, labels, 3, None, seed=0)
    assert probes.probabilities("length only", ["x y z w"]).tolist() == [[0, 1, 0]]


def test_the_best_probe_reads_a_code_in_the_words():
    stream = random.Random(0)
    texts = [f"{stream.choice('abc')} {['sun', 'ice'][place % 2]}" for place in range(80)]
    probes = fit_probes(texts, [place % 2 for place in range(80)], 2, None, seed=0)
    assert probes.probabilities(probes.best, ["q ice", "q sun"]).argmax(axis=1).tolist() == [1, 0]


def test_empty_texts_and_unseen_classes_give_the_prior():
    probes = fit_probes([""] * 20, [0, 2] * 10, 3, None, seed=0)
    assert probes.probabilities(probes.best, [""])[0] == pytest.approx([0.5, 0, 0.5])
