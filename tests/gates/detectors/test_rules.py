"""Each rule's own examples are its tests."""

import re

import pytest

from gates import load_gate
from gates.detectors.rules.catalog import SCORES, all_fields, all_rules
from gates.detectors.rules.engine import apply_rules
from gates.detectors.rules.fields import field_candidate

by_id = pytest.mark.parametrize("rule", all_rules(), ids=lambda rule: rule.id)


def marked(rule, text):
    """The text with what the rule alone finds between the marks that examples use."""
    least = SCORES["plausible"] if rule.cue or rule.level != "doubtful" else SCORES["doubtful"]
    found = [candidate for candidate in apply_rules([rule], text, "") if candidate.score >= least]
    for candidate in reversed(found):
        text = f"{text[: candidate.start]}⟦{text[candidate.start : candidate.end]}⟧{text[candidate.end :]}"
    return text


@by_id
def test_a_rule_finds_what_its_examples_mark(rule):
    assert rule.matches
    assert [marked(rule, re.sub("[⟦⟧]", "", example)) for example in rule.matches] == rule.matches


@by_id
def test_a_rule_leaves_its_counterexamples_alone(rule):
    assert rule.misses
    assert [marked(rule, example) for example in rule.misses] == rule.misses


@pytest.mark.parametrize("field", all_fields().values(), ids=lambda field: field.id)
def test_a_label_counts_only_for_a_value_that_could_be_of_its_kind(field):
    assert {field_candidate(value, (label,), guess=False).rule for label, value in field.matches} == {field.id}
    assert {field_candidate(value, (label,), guess=False) for label, value in field.misses} == {None}


def test_no_two_rules_share_an_id():
    ids = [entry.id for entry in (*all_rules(), *all_fields().values())]
    assert len(ids) == len(set(ids))


def test_every_finding_names_what_made_it():
    gate = load_gate(patterns={"ticket": r"TCK-\d+"}).following({"drug": "sertraline"})
    text = "Ingrid Valtonen: a@example.org has TCK-7. She takes sertraline. It ends in 2096. "
    text += '{"pwd": "zq965Xvk", "note": "zq965Xvk"}'
    assert [finding.rule for finding in gate.screen(text, "Her SSN is 531-48-2096.").findings] == [
        "tagger", "email", "pattern:ticket", "private-field", "prompt-value", "labelled-password", "known-value",
    ]  # fmt: skip
    assert [finding.rule for finding in load_gate("rules-basic").screen("a@b").findings] == ["rules-basic"]
