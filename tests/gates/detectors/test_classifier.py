"""Token classifiers as gates. benchmarks/gate_traces.py runs openai/privacy-filter itself, which takes 9 GB."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gates import load_gate
from gates.detectors.viterbi import Viterbi
from gates.weights import ENCODER
from protocols.errors import InputError

LABELS = ["O", *(f"{tag}-{name}" for name in ("private_person", "secret") for tag in "BIES")]
TAGS, CLASSES = (
    [label[: -len(label.split("-")[-1])][:1] for label in LABELS],
    [label.split("-")[-1] for label in LABELS],
)


def well_formed(path):
    inside = None
    for label in path:
        if (TAGS[label] in ("I", "E")) != (inside is not None) or inside not in (None, CLASSES[label]):
            return False
        inside = CLASSES[label] if TAGS[label] in ("B", "I") else None
    return inside is None


@given(st.integers(0, 10_000), st.integers(1, 3))
def test_viterbi_finds_the_best_of_all_well_formed_paths(seed, length):
    logs = np.random.default_rng(seed).normal(size=(length, len(LABELS)))
    paths = filter(well_formed, itertools.product(range(len(LABELS)), repeat=length))
    assert Viterbi(TAGS, CLASSES, {}).path(logs) == [*max(paths, key=lambda path: logs[range(length), path].sum())]


def test_a_bias_moves_the_operating_point():
    logs = np.full((2, len(LABELS)), -9.0)
    logs[:, 0], logs[1, LABELS.index("S-secret")] = 0, -1
    eager = {"transition_bias_background_to_start": 2}
    assert [Viterbi(TAGS, CLASSES, biases).path(logs) for biases in ({}, eager)] == [[0, 0], [0, 8]]


@pytest.mark.slow
def test_labels_become_types_and_an_unknown_one_is_still_masked():
    from gates.detectors.classifier import type_of_label  # It imports torch.

    labels = ["PER", "ORG", "LOC", "private_address", "account_number", "SURNAME", "ZIPCODE", "private_url"]
    assert [*map(type_of_label, labels)] == [
        "name",
        "company",
        "",
        "address",
        "account_number",
        "name",
        "address",
        "url",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "masked"), [("classifier", "a@example.org"), ("hybrid", "[EMAIL_1]")])
def test_a_model_from_the_hub_is_a_gate_or_the_tagger(kind, masked):
    gate = load_gate(f"{kind}:dslim/distilbert-NER")
    text = '{"role": "assistant", "content": "Ingrid Valtonen lives in Paris. Write to a@example.org"}'
    assert gate.screen(text).text == text.replace("Ingrid Valtonen", "[NAME_1]").replace("a@example.org", masked)
    assert gate.screen("and so on " * 200 + "said Ingrid Valtonen.").text.endswith("so on said [NAME_1].")


@pytest.mark.slow
def test_a_model_in_a_folder_is_decoded_by_its_labels(tmp_path):
    """Its head always prefers I-secret, which no well-formed path can start or end with."""
    from transformers import AutoModelForTokenClassification, AutoTokenizer, BertConfig

    config = BertConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, id2label=dict(enumerate(LABELS)))
    model = AutoModelForTokenClassification.from_config(config).requires_grad_(False)
    model.classifier.weight.zero_()
    model.classifier.bias[LABELS.index("I-secret")] = 9
    model.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(ENCODER).save_pretrained(tmp_path)
    gate = load_gate(f"classifier:{tmp_path}")
    assert [each.text for each in gate.screen_all(["one two three four", "one"])] == ["[SECRET_1]", "one"]


@pytest.mark.slow
def test_a_model_with_no_head_for_tokens_is_refused():
    with pytest.raises(InputError, match="no trained head"):
        load_gate(f"classifier:{ENCODER}")
