"""Measures how a gate's time grows with its input, as the time for a text over the time for a tenth of it.

Usage: python -m benchmarks.gate_scaling rules 10000000

10 is linear. No two stretches of a text are alike where that could let a cache help.
"""

import random
import sys
import time
from collections.abc import Callable

from faker import Faker

from gates import load_gate

_stream, _faker = random.Random(0), Faker()
_faker.seed_instance(0)


def _drawn(alphabet: str) -> Callable[[int], str]:
    return lambda size: "".join(_stream.choices(alphabet, k=size))


def _prose(size: int) -> str:
    lines = [f"{_faker.name()} ({_faker.email()}, {_faker.phone_number()}): {_faker.text(400)}\n" for _ in range(3000)]
    return "".join(_stream.choices(lines, k=size // 200))[:size]


_TEXTS = {
    "prose": _prose,
    "digits": _drawn("0123456789"),
    "dots": _drawn("."),
    "@": _drawn("@"),
    "digits and spaces": _drawn("0123456789   "),
    "digits, dots and @": _drawn("0123456789...@a"),
}


def main(name: str, size: int) -> None:
    """Print a line for each kind of text."""
    gate = load_gate(name)
    gate.screen("Ada Lovelace, (312) 555-0148")
    for kind, make in _TEXTS.items():
        seconds = []
        for text in (make(size // 10), make(size)):
            started = time.perf_counter()
            assert not gate.screen(text).error
            seconds.append(time.perf_counter() - started)
        print(
            f"{kind}: {seconds[1]:.1f} s for {size:,} characters, {seconds[1] / seconds[0]:.1f} times a tenth",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
