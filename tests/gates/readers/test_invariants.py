"""What the fuzzer has found, and other broken texts."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gates.readers.invariants import check

FOUND = [json.loads(line) for line in (Path(__file__).parent / "found_by_fuzzing.jsonl").read_text().splitlines()]
PIECES = [
    "\n", "\n", " ", "  ", ",", ":", "=", '"', "'", "(", ")", "[", "]", "{", "}", "<", ">", "- ", "|", "#", "/*", "\\",
    "ssn", "password", "name", "531482096", "zq965Xvk", "<td>", "<tr>", "def f(", "INSERT INTO t VALUES (", "```", "7→",
]  # fmt: skip


@pytest.mark.parametrize("case", FOUND, ids=lambda case: ascii(case["text"][:30]))
def test_what_the_fuzzer_found_stays_fixed(case):
    check(case["text"], case["cut"])


@given(st.lists(st.sampled_from(PIECES), max_size=16).map("".join), st.integers(0, 60))
def test_scraps_of_every_syntax_break_nothing(text, cut):
    check(text, cut)
