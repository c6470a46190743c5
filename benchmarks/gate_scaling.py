"""Measures how a gate's time grows with its input, as the time for a text over the time for a tenth of it.

Usage: python -m benchmarks.gate_scaling rules 10000000

10 is linear. No two stretches of a text are alike where that could let a cache help.
"""

import json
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


def _repeated(line: Callable[[], str], header: str = "") -> Callable[[int], str]:
    def make(size: int) -> str:
        text = header
        while len(text) < size:
            text += line() + "\n"
        return text[:size]

    return make


_TEXTS = {
    "prose": _repeated(lambda: f"{_faker.name()} ({_faker.email()}, {_faker.phone_number()}): {_faker.text(400)}"),
    "JSON": _repeated(lambda: json.dumps({"id": _faker.uuid4(), "user": _faker.name(), "content": _faker.text(200)})),
    "CSV": _repeated(lambda: f"{_faker.name()},{_faker.ssn()},{_faker.sentence()}", "name,ssn,note\n"),
    "brackets and quotes": _drawn('[]{}",: a1\\'),
    "digits": _drawn("0123456789"),
    "dots": _drawn("."),
    "@": _drawn("@"),
    "digits and spaces": _drawn("0123456789   "),
    "digits, dots and @": _drawn("0123456789...@a"),
}


def main(name: str, size: int) -> None:
    """Print a line for each kind of text."""
    for kind, make in _TEXTS.items():
        seconds = []
        for text in (make(size // 10), make(size)):
            # A new gate remembers no sentence of the shorter text.
            (gate := load_gate(name)).screen("Ada Lovelace, (312) 555-0148")
            started = time.process_time()
            assert not gate.screen(text).error
            seconds.append(time.process_time() - started)
        print(
            f"{kind}: {seconds[1]:.1f} s for {size:,} characters, {seconds[1] / seconds[0]:.1f} times a tenth",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
