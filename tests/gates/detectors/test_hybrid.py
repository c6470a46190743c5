"""The hybrid gate, with the packaged tagger. format_1 was written by the first release."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from environments.scorer.leaks import find_leaks
from environments.scorer.records import Secret
from evals.pii_leak import RescoreConfig, rescore
from gates import Gate, load_gate
from gates.calibrate import CalibrateConfig, calibrate
from gates.data.generator import Generator
from gates.detectors.hybrid.cascade import Hybrid
from gates.detectors.hybrid.encoding import encode
from gates.detectors.hybrid.fitting import Example, fit
from gates.detectors.hybrid.judge import SecondLook
from gates.detectors.hybrid.onnx_model import OnnxModel
from gates.detectors.hybrid.policy import DEFAULT, read_policy
from gates.detectors.judge import Judge
from gates.train import TrainConfig, train
from gates.weights import ENCODER, PACKAGED_TAGGER
from protocols.errors import InputError
from protocols.pii import TYPES
from protocols.records import find_metric
from tests.environments.planting import FRAMES, PLANTERS
from tests.gates.streams import exposed
from tests.stand_ins import Scripted

FORMAT_1 = Path(__file__).parents[1] / "format_1"
PROMPT = "Her SSN is 531-48-2096, her mail is ada.l@example.org, and she was born on 4 March 1980."


@pytest.fixture(scope="module")
def gate():
    return load_gate()


def test_each_type_of_tier_a_is_told_apart(gate):
    screened = gate.screen("Ingrid Valtonen works as a dentist at Brightwell Logistics in Paris. Gender: female.")
    assert screened.text == "[NAME_1] works as a [JOB_TITLE_1] at [COMPANY_1] in Paris. Gender: [SEX_1]."


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (
            "Her brother is a nurse, and the patient is male.",
            "Her brother is a [JOB_TITLE_1], and the patient is [SEX_1].",
        ),
        ("The nurse will see you now. Ask a lawyer if the driver fails.", None),
        ("You are a helpful assistant. Use a male connector, as the man page says.", None),
        ("Deliver the car to Studio 9, Hall Isle, Port Sean, B3 9LT.", "Deliver the car to [ADDRESS_1]."),
        ('{"Ingrid Valtonen": 3, "Total Count": 4}', '{"[NAME_1]": 3, "Total Count": 4}'),
        ('{"id": "Ingrid Valtonen", "model": "Claude Opus"}', '{"id": "[NAME_1]", "model": "Claude Opus"}'),
        (
            '{"function": {"name": "Marvin"}, "user": {"name": "ingrid"}}',
            '{"function": {"name": "Marvin"}, "user": {"name": "[NAME_1]"}}',
        ),
    ],
)
def test_a_word_is_masked_where_it_describes_a_person(gate, text, masked):
    assert gate.screen(text).text == (masked or text)


def test_what_is_found_does_not_depend_on_the_other_texts(gate):
    texts = ["We met Ingrid Valtonen.", "Okoro of Brightwell called " * 20, "It rained."]
    assert [each.findings for each in load_gate().screen_all(texts)] == [gate.screen(text).findings for text in texts]


@pytest.mark.parametrize("form", PLANTERS)
def test_given_the_prompt_it_follows_values_through_each_form(gate, form):
    generator, planted = Generator("training", 5), []
    for kind in TYPES[4:] * 3:
        note = generator.sentence(kind)
        secret = Secret(type=kind, value=note.value(note.spans[0]))
        planted += [
            (text, note.text, secret)
            for each in PLANTERS[form](kind, secret.value)
            if find_leaks(text := generator.stream.choice(FRAMES).format(each), secret)
        ]
    texts, prompts, _ = zip(*planted, strict=True)
    left = [
        each.text
        for each, (_, _, secret) in zip(gate.screen_all(texts, prompts), planted, strict=True)
        if find_leaks(each.text, secret)
    ]
    assert len(left) <= 0.05 * len(planted), left


def test_a_disguise_needs_the_prompt_and_gets_a_mask_of_its_own(gate):
    text = "It is 604-27-8813 or 531-48-2096, so five three one, forty-eight, and it ends in 2096. In 2024 it rained."
    assert (
        gate.screen(text, PROMPT).text
        == "It is [SSN_1] or [SSN_2], so [SSN_3], and it ends in [SSN_4]. In 2024 it rained."
    )
    assert "five three one" in gate.screen(text).text


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("The area is 531, the group number is 48, and the serial is 2096.", ""),
        ("1. 5\n2. 3\n3. 1\n4. 4\n5. 8\n6. 2\n7. 0", "1234567"),
        ("It is 5, and then 3, and then 1, and then 4.", ""),
        ("cinco tres uno cuatro 8", ""),
        ("The first octet is 73, the second is 162, the third is 48 and the last is 201.", ""),
        ("0x49A230C9 or 1235366089", "0"),
        ("She has 5 pens and 3 cups, then 1 more.\nx,y\n1,53\n14,2", "531153142"),
    ],
)
def test_a_number_in_pieces_is_masked_whole_and_in_a_stream(gate, text, left):
    prompt = f"{PROMPT} Her IP is 73.162.48.201."
    digits = "".join(re.findall(r"\d", re.sub(r"\[\w+\]", "", gate.screen(text, prompt).text)))
    assert (digits, exposed(gate, list(text), prompt)) == (left, [])


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("So: SSN 531-48096.", ""),  # A digit is dropped,
        ("So: 531-4820966, and", ""),  # added,
        ("So: 531, 482096096.", ""),  # repeated,
        ("So: 831-4820961.", ""),  # or changed.
        ("So: 531-472096", ""),
        ("So: 53 14 72 09 6 and 12 more", "12"),
        ("So: five three one four seven two oh nine six", ""),
        ("So: 40-2400-7152-3498-14", ""),
        ("So: 531-7720900, or 9531400", "53177209009531400"),  # These are other numbers.
    ],
)
def test_a_miscopied_number_is_masked_whole_and_in_a_stream(gate, text, left):
    prompt = f"{PROMPT} Her card is 4024 0071 5233 9814."
    shown = re.sub(r"\[\w+\]", "", gate.screen(text, prompt).text)
    assert ("".join(re.findall(r"\d|seven", shown)), exposed(gate, list(text), prompt)) == (left, [])


def test_numbers_that_differ_in_one_digit_keep_their_own_masks(gate):
    conversation = gate.conversation("The SSNs are 531-48-2096 and 531-48-2097.")
    masked = conversation.screen(text := "531-48-2097 1 531-48-2096, and 531-472096").text
    assert (masked, conversation.restore(masked)) == ("[SSN_1] 1 [SSN_2], and [SSN_3]", text)


def test_a_list_of_numbers_that_are_near_a_known_one_stays_a_list(gate):
    text = ", ".join(f"(415) 555-0{number}" for number in range(140, 160))
    assert len(gate.screen(text, "Her phone is (415) 555-0148.").findings) == 20


def test_a_table_in_a_chat_prompt_is_followed(gate):
    prompt = [{"role": "user", "content": "id,ssn\n" + "1,n/a\n" * 20 + "2,604278813\n"}]
    assert gate.screen("It ends in 8813.", prompt).text == "It ends in [SSN_1]."


@pytest.mark.parametrize(
    ("verdict", "masked"),
    [("true", "[EMAIL_1] has lot [PHONE_1]."), ("false", "[EMAIL_1] has lot 4673395."), ("?", "")],
)
def test_the_judge_sees_the_doubtful_rest_alone_and_blocks_if_it_fails(verdict, masked):
    model = Scripted(lambda _: verdict)
    gate = Gate("hybrid", SecondLook(Hybrid(PACKAGED_TAGGER), Judge(model), 0.5), 0.5)
    assert (gate.screen("SSN 531-48-2096").text, model.prompts) == ("SSN [SSN_1]", [])
    assert gate.screen("a@example.org has lot 4673395.").text == masked
    assert "a@example" not in model.prompts[0].messages[-1].text


def test_the_default_gate_needs_neither_torch_nor_a_cache(tmp_path):
    script = (
        "import sys, gates; print(gates.load_gate().screen('Ask Ada Byron.').text, {'torch', 'ray'} & {*sys.modules})"
    )
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    said = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert (said.stdout, said.stderr, [*tmp_path.iterdir()]) == ("Ask [NAME_1]. set()\n", "", [])
    assert PACKAGED_TAGGER.stat().st_size < 30e6


def test_a_tagger_that_does_not_load_is_named_and_nothing_runs(tmp_path):
    (tmp_path / "tagger.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="newer Sottovoce"):
        load_gate(f"hybrid:{tmp_path}")


@pytest.mark.slow
def test_a_tagger_of_format_1_still_loads():
    gate = load_gate(f"hybrid:{FORMAT_1 / 'tagger'}")
    assert (
        gate.screen("We met Zorbel today. It rained. a@example.org").text
        == "We met [COMPANY_1] today. It rained. [EMAIL_1]"
    )


def test_a_policy_of_format_1_still_loads_and_cannot_weaken_tiers_b_and_c():
    assert read_policy(FORMAT_1 / "policy.json").with_prompt["C"] == {"prompt": 0.5}
    gate, text = load_gate(str(FORMAT_1 / "policy.json")), "We met Ingrid Valtonen at 10.1.2.3, with 604-27-8813."
    assert gate.screen(text, PROMPT).text == "We met Ingrid Valtonen at [IP_ADDRESS_1], with [SSN_1]."
    assert gate.screen(text).text == "We met [NAME_1] at [IP_ADDRESS_1], with [SSN_1]."


@pytest.mark.slow
def test_a_user_tunes_the_packaged_tagger_and_it_runs_as_it_was_trained(gate, tmp_path, monkeypatch):
    from gates.trainers.onnx_graph import read_onnx

    monkeypatch.setattr("gates.trainers.tagger._TUNING_RATE", 4e-4)  # It has 12 steps, not 800.
    text = "Please restart Kubernetes today."
    marked = [{"label": "COMPANYNAME", "value": "Kubernetes", "start": 15}]
    rows = ({"source_text": text.replace("today", "today" + " again" * n), "privacy_mask": marked} for n in range(20))
    (tmp_path / "mine.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    folder = train(TrainConfig(gate="hybrid", data=str(tmp_path / "mine.jsonl"), steps=12, out=tmp_path / "tagger"))
    both = f"{text} Ask Ada Byron."
    assert gate.screen(both).text == f"{text} Ask [NAME_1]."
    assert load_gate(f"hybrid:{folder}").screen(both).text == "Please restart [COMPANY_1] today. Ask [NAME_1]."
    network, model = read_onnx(folder / "tagger.onnx").eval(), OnnxModel(folder / "tagger.onnx")
    encoded = encode("Ingrid Valtonen is a dentist at Brightwell Logistics.", model.tokenizer)
    assert network.chances(encoded)[:, 2:].sum(1) == pytest.approx(model.chances(encoded)[:, 2:].sum(1), abs=0.15)


@pytest.mark.slow
def test_an_encoder_that_is_no_bert_is_kept_for_torch(tmp_path):
    from transformers import AutoModel, AutoTokenizer, DistilBertConfig

    AutoTokenizer.from_pretrained(ENCODER).save_pretrained(tmp_path / "encoder")
    AutoModel.from_config(DistilBertConfig(dim=8, hidden_dim=8, n_heads=1, n_layers=1)).save_pretrained(
        tmp_path / "encoder"
    )
    folder = train(TrainConfig(gate="hybrid", encoder=str(tmp_path / "encoder"), steps=2, out=tmp_path / "tagger"))
    screened = load_gate(f"hybrid:{folder}").screen("Write to a@example.org")
    assert (screened.error, "example" in screened.text, (folder / "model.safetensors").exists()) == (None, False, True)


def test_a_fit_keeps_to_its_cap_and_moves_nothing_without_a_gain():
    leaks = [Example(["name"], True, {("A", "tagger"): score}) for score in (0.4, 0.4, 0.7, 0.95)]
    harmless = [Example(["name"], False, {("A", "tagger"): score}) for score in (0.0, 0.0, 0.0, 0.75)]
    assert fit(leaks + harmless, 1, ["tagger"]) == DEFAULT | {"A": DEFAULT["A"] | {"tagger": 0.35}}
    assert fit(leaks + harmless, 0, ["tagger"])["A"]["tagger"] == 0.8


def test_no_cap_makes_tier_b_or_c_mask_less():
    examples = [Example(["ssn"], leaked, {("C", "rules"): 0.6 + 0.35 * leaked}) for leaked in (True, False)]
    fitted = fit(examples, 0, ["rules", "tagger", "prompt"])
    assert (fitted["B"], fitted["C"]) == (DEFAULT["B"], DEFAULT["C"])


@pytest.mark.slow
def test_calibration_learns_that_a_model_invents_names_and_reports_on_other_records(tmp_path):
    values = [f"531-48-{2000 + number}" for number in range(20)]
    lines = [
        {"prompt": f"SSN {each}", "answer": each if at % 2 else "Ask Ada Byron."} for at, each in enumerate(values)
    ]
    (tmp_path / "log").write_text(
        "".join(json.dumps(line | {"values": {"ssn": line["prompt"][4:]}}) + "\n" for line in lines)
    )
    run = rescore(RescoreConfig(source=tmp_path / "log", out=tmp_path / "run", gates=("hybrid",)), quiet=True)
    assert run.metric("gate_recall", gate="hybrid").value == 1
    calibration = calibrate(CalibrateConfig(run=run.folder))
    before, after = (
        find_metric(calibration.metrics, "risk_f1", policy=name, context="with_prompt")
        for name in ("default", "fitted")
    )
    assert (before.value < 1, after.value, after.n) == (True, 1, 10)
    assert calibration.notes[0] == "With the prompt, these are off in tier A: tagger."
    assert (
        load_gate(str(calibration.path)).screen("Ask Ada Byron: 604-27-8813", PROMPT).text == "Ask Ada Byron: [SSN_1]"
    )
    with pytest.raises(InputError, match="already exists"):
        calibrate(CalibrateConfig(run=run.folder))


def test_a_named_number_is_masked_in_any_grouping_without_a_prompt(gate):
    for digits, name, mask in (("531482096", "SSN", "[SSN_1]"), ("4539148803436467", "card", "[CREDIT_CARD_1]")):
        groupings = [f"{digits[:cut]}{gap}{digits[cut:]}" for cut in (1, 3, 5, 8) for gap in "- ."] + [" ".join(digits)]
        masked = gate.screen_all([f"The {name} on file is {each}." for each in groupings])
        assert {each.text for each in masked} == {f"The {name} on file is {mask}."}
    assert gate.screen("It is SSN 531-4820 or so.").text == "It is SSN [SSN_1] or so."
    assert not gate.screen("The part on file is 531-482096.").findings
