"""Choosing one token from logits."""

import numpy as np
import pytest

from agents.decoding.sampling import Sampler, _draw
from protocols.forms.patterns import matching
from protocols.models import Options, Rules


@pytest.mark.parametrize(
    ("pattern", "likeliest", "expected"),
    [(r"15\.?[0-9]?", " Here", "15."), (r"15\.?[0-9]?", "Here", "15.5"), (r"15\.5?( [A-Z]+)?", " Here", "15.5")],
)
def test_a_number_is_not_prolonged_because_the_model_would_go_on_in_words(local_model, pattern, likeliest, expected):
    mask, _ = local_model._mask_and_head(Rules(), None, True)
    sampler = Sampler(mask, Options(1, 0, prefill="15."), local_model._shape_mask(matching(pattern), False))
    logits = np.zeros(len(mask.columns), np.float32)
    logits[local_model._table.texts.index(likeliest)] = 9
    logits[local_model._table.texts.index("5")] = 5
    sampler.step(logits)
    assert sampler.finish(()).text == expected


def test_drawing_by_blocks_picks_what_one_running_total_does():
    random = np.random.default_rng(0)
    weights = random.integers(0, 3, 1000).astype(np.float32)
    weights[256:600] = 0
    totals = weights.cumsum(dtype=np.float64)
    for uniform in (0.0, *random.random(500), np.nextafter(1, 0)):
        assert _draw(weights, uniform) == totals.searchsorted(uniform * totals[-1], side="right")
