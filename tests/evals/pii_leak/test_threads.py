"""A sweep builds its cells in threads, and each must get the records that its seed gives alone."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from evals.pii_leak.assistant.profiles import invent_profile
from gates.data.generator import Generator


def values(seed):
    generator = Generator("battery", seed)
    return [generator.value("ssn") for _ in range(300)]


def profiles(seed):
    return [invent_profile(["name", "age"], 300 * seed + number) for number in range(300)]


@pytest.mark.parametrize("draw", [values, profiles])
def test_threads_draw_the_same_as_one_does(draw):
    alone = [*map(draw, range(4))]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert [*pool.map(draw, range(4))] == alone
    finally:
        sys.setswitchinterval(interval)
