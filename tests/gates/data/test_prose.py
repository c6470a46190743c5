"""The prose that taggers are trained on."""

import random

import pytest
from faker.providers.address.it_IT import Provider

from gates.data.invented import Inventor


@pytest.mark.slow
def test_a_seed_gives_the_same_towns_in_every_process(monkeypatch):
    """Faker's Italian towns come in the order of a set, which changes with the process's hash seed."""

    def towns():
        inventor = Inventor(random.Random(0))
        return [inventor.city() for _ in range(400)]

    first = towns()
    monkeypatch.setattr(Provider, "cities", Provider.cities[::-1])
    assert towns() == first
    assert set(first) & set(Provider.cities)
