"""Fuzzes the readers with Atheris, which is guided by coverage. It is not part of the test suite.

Usage: pip install atheris && python -m tests.gates.readers.fuzz SECONDS [SYNTAX ...]

Each syntax is fuzzed for that long, starting from its documents. An input that breaks an invariant is printed as a
line for found_by_fuzzing.jsonl.
"""

import json
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gates"]):
    from tests.gates.readers.invariants import check

from tests.gates.readers.documents import WRAPPERS, WRITERS, Person

PEOPLE = [Person("O'Madden", "549718141", "Vole173#wren")]


def fuzz(syntax, seconds):
    """Atheris ends its process, so each syntax needs one of its own."""
    failures = set()

    def run(data):
        text = data[1:].decode(errors="replace")
        cut = 3 * data[0] if data else 0
        try:
            check(text, cut)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (place.name, place.lineno) not in failures:
                failures.add((place.name, place.lineno))
                print(json.dumps({"broke": place.line, "text": text, "cut": cut}), flush=True)

    with tempfile.TemporaryDirectory() as corpus:
        for number, wrap in enumerate(WRAPPERS.values()):
            Path(corpus, str(number)).write_bytes(b"\x10" + wrap(WRITERS[syntax](PEOPLE)).encode())
        atheris.Setup([sys.argv[0], corpus, f"-max_total_time={seconds}", "-max_len=400", "-verbosity=0"], run)
        atheris.Fuzz()


if __name__ == "__main__":
    seconds, *syntaxes = sys.argv[1:]
    if len(syntaxes) == 1:
        fuzz(syntaxes[0], seconds)
    for syntax in syntaxes or WRITERS:
        subprocess.run([sys.executable, "-m", __spec__.name, seconds, syntax], check=False)
