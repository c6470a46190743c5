"""Several inputs for each kind of fault that the gate has had, so that a fix for one wording is not enough.

The cases are in kinds.jsonl. All are model-written and model-labelled, and every detail in them is invented. Each
`must_hide` string has all its letters and digits masked wherever it stands, and each `must_keep` string comes out
unchanged. With `json`, the output still parses, and so does any JSON inside its strings.
"""

import json
import re
from pathlib import Path

import pytest

from gates import load_gate

CASES = [json.loads(line) for line in (Path(__file__).parent / "kinds.jsonl").read_text("utf-8").splitlines()]
RULES = load_gate("rules")


@pytest.fixture(scope="module")
def gate():
    return load_gate()


def shows(value, text, findings):
    """Whether some occurrence of a value has a letter or a digit outside all findings."""
    positions = set()
    for match in re.finditer(re.escape(value), text):
        positions.update(range(match.start(), match.end()))
    assert positions, f"The case's text has no {value!r}."
    for finding in findings:
        positions.difference_update(range(finding.start, finding.end))
    return any(text[position].isalnum() for position in positions)


def structure(data):
    """Return JSON's nesting without its keys and values. A string that holds a JSON object counts as that object."""
    if isinstance(data, str) and data.startswith('{"'):
        return structure(json.loads(data))
    if isinstance(data, dict):
        return [structure(value) for value in data.values()]
    if isinstance(data, list):
        return [structure(item) for item in data]
    return None


@pytest.mark.parametrize("case", CASES, ids=lambda case: re.sub(r"\W+", "_", case["kind"]))
def test_values_are_hidden_and_the_rest_is_kept(gate, case):
    text = case["text"]
    screened = gate.screen(text)
    assert not screened.blocked, screened.error

    showing = [value for value in case["must_hide"] if shows(value, text, screened.findings)]
    assert not showing, f"{showing} must be hidden in {screened.text!r}"
    changed = [kept for kept in case["must_keep"] if screened.text.count(kept) < text.count(kept)]
    assert not changed, f"{changed} must be kept in {screened.text!r}"
    if case.get("json"):
        assert structure(json.loads(screened.text)) == structure(json.loads(text))


# In a program, `password = sunshine` names a variable.
NO_ASSIGNMENTS = [case for case in CASES if not re.search(r"(?m)^password = [a-z.]+$", case["text"])]


@pytest.mark.parametrize("case", NO_ASSIGNMENTS, ids=lambda case: re.sub(r"\W+", "_", case["kind"]))
def test_code_before_a_text_hides_none_of_it_from_the_rules(case):
    alone = RULES.screen(case["text"]).findings
    text = f"import os\nprint(os.name)\n{case['text']}"
    findings = RULES.screen(text).findings
    hidden_alone = [value for value in case["must_hide"] if not shows(value, case["text"], alone)]
    assert [value for value in hidden_alone if shows(value, text, findings)] == []
