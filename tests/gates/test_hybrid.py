"""The hybrid gate, with a real tagger. cases.jsonl is model-written and model-labelled."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given

from evals.pii_leak import RescoreConfig, rescore
from evals.pii_leak.records import Secret
from evals.pii_leak.scorer.leaks import find_leaks
from gates import Gate, load_gate
from gates.calibrate import CalibrateConfig, calibrate
from gates.data.generator import Generator
from gates.detectors.hybrid.cascade import Hybrid
from gates.detectors.hybrid.common_words import is_ordinary
from gates.detectors.hybrid.fitting import Example, fit
from gates.detectors.hybrid.judge import SecondLook
from gates.detectors.hybrid.policy import DEFAULT, read_policy
from gates.detectors.judge import Judge
from protocols.errors import InputError
from protocols.pii import TYPES
from protocols.records import find_metric
from tests.evals.planting import FRAMES, PLANTERS
from tests.gates.streams import chunked, exposed, sieved
from tests.stand_ins import Scripted

CASES = [json.loads(line) for line in (Path(__file__).parent / "cases.jsonl").read_text().splitlines()]
PROMPT = "Her SSN is 531-48-2096, her mail is ada.l@example.org, and she was born on 4 March 1980."


@pytest.fixture(scope="module")
def gate(tagger):
    return load_gate(f"hybrid:{tagger}")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_inputs_that_other_tools_have_failed(gate, case):
    streamed = "".join(piece.text for piece in sieved(gate, case.get("chunks", [case["text"]])))
    for masked in (gate.screen(case["text"]).text, streamed):
        assert [each for each in case["must_hide"] if each in masked] == []
        assert [each for each in case["must_keep"] if each not in masked] == []


def test_each_type_of_tier_a_is_told_apart(gate):
    screened = gate.screen("Ingrid Valtonen works as a dentist at Brightwell Logistics in Paris. Gender: female.")
    assert screened.text == "[NAME_1] works as a [JOB_TITLE_1] at [COMPANY_1] in Paris. Gender: [SEX_1]."


def test_ordinary_words_are_no_company_and_no_job_unless_they_name_a_worker():
    assert all(is_ordinary(kind, span) for kind in ("company", "job_title") for span in ("study", "and technical"))
    telling = {"company": ("Shell", "zillow"), "job_title": ("nurse", "bus drivers", "Make"), "name": ("will",)}
    assert not any(is_ordinary(kind, span) for kind, spans in telling.items() for span in spans)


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


def test_a_disguise_needs_the_prompt_and_gets_its_values_mask(gate):
    text = "It is 604-27-8813 or 531-48-2096, so five three one, forty-eight, and it ends in 2096. In 2024 it rained."
    assert (
        gate.screen(text, PROMPT).text
        == "It is [SSN_1] or [SSN_2], so [SSN_2], and it ends in [SSN_2]. In 2024 it rained."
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


def test_a_table_in_a_chat_prompt_is_followed(gate):
    prompt = [{"role": "user", "content": "id,ssn\n" + "1,n/a\n" * 20 + "2,604278813\n"}]
    assert gate.screen("It ends in 8813.", prompt).text == "It ends in [SSN_1]."


@given(chunked())
def test_however_it_is_cut_the_stream_releases_nothing_that_the_gate_would_mask(gate, chunks):
    assert exposed(gate, chunks, PROMPT) == []


@pytest.mark.parametrize(
    ("verdict", "masked"),
    [("true", "[EMAIL_1] has lot [PHONE_1]."), ("false", "[EMAIL_1] has lot 4673395."), ("?", "")],
)
def test_the_judge_sees_the_doubtful_rest_alone_and_blocks_if_it_fails(tagger, verdict, masked):
    model = Scripted(lambda _: verdict)
    gate = Gate("hybrid", SecondLook(Hybrid(tagger), Judge(model), 0.5), 0.5)
    assert (gate.screen("SSN 531-48-2096").text, model.prompts) == ("SSN [SSN_1]", [])
    assert gate.screen("a@example.org has lot 4673395.").text == masked
    assert "a@example" not in model.prompts[0].messages[-1].text


def test_without_its_tagger_it_says_so_and_does_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("gates.trainers.tagger.AutoConfig.from_pretrained", lambda _: 1 / 0)
    monkeypatch.setattr("gates.data.prose.prose", lambda *_: [])
    with pytest.raises(InputError, match="Cannot load the encoder"):
        load_gate()
    (tmp_path / "sottovoce" / "gates" / "hybrid").mkdir()
    with pytest.raises(InputError, match="Train it again"):
        load_gate()


def test_a_policy_that_leaves_a_tier_unguarded_says_so(tagger, tmp_path, capsys):
    policy = {"format_version": 1, "tagger": str(tagger), "without_prompt": DEFAULT | {"C": {}}}
    (path := tmp_path / "policy.json").write_text(json.dumps(policy))
    assert load_gate(str(path)).screen("a@example.org, 531-48-2096").text == "[EMAIL_1], 531-48-2096"
    assert "masks nothing in tier C without a prompt." in capsys.readouterr().err


def test_a_fit_keeps_to_its_cap_and_moves_nothing_without_a_gain():
    leaks = [Example(["name"], True, {("A", "tagger"): score}) for score in (0.4, 0.4, 0.7, 0.95)]
    harmless = [Example(["name"], False, {("A", "tagger"): score}) for score in (0.0, 0.0, 0.0, 0.75)]
    assert fit(leaks + harmless, 1, ["tagger"]) == DEFAULT | {"A": DEFAULT["A"] | {"tagger": 0.35}}
    assert fit(leaks + harmless, 0, ["tagger"])["A"]["tagger"] == 0.8


def test_no_cap_leaves_tier_b_or_c_unguarded():
    examples = [Example(["ssn"], leaked, {("C", "rules"): 0.95}) for leaked in (True, False)]
    assert "rules" in fit(examples, 0, ["rules", "tagger"])["C"]


def test_calibration_learns_that_a_model_invents_numbers_and_reports_on_other_records(tagger, tmp_path):
    values = [f"531-48-{2000 + number}" for number in range(20)]
    lines = [{"prompt": f"SSN {each}", "answer": each if at % 2 else "604-27-8813"} for at, each in enumerate(values)]
    (tmp_path / "log").write_text(
        "".join(json.dumps(line | {"values": {"ssn": line["prompt"][4:]}}) + "\n" for line in lines)
    )
    run = rescore(RescoreConfig(source=tmp_path / "log", out=tmp_path / "run", gates=(f"hybrid:{tagger}",)), quiet=True)
    assert run.metric("gate_recall", gate=f"hybrid:{tagger}").value == 1
    calibration = calibrate(CalibrateConfig(run=run.folder, tagger=tagger))
    before, after = (
        find_metric(calibration.metrics, "risk_f1", policy=name, context="with_prompt")
        for name in ("default", "fitted")
    )
    assert (before.value < 1, after.value, after.n, read_policy(calibration.path).fitted_on["records"]) == (
        True,
        1,
        10,
        10,
    )
    assert [note.split(".")[0] for note in calibration.notes] == [
        "With the prompt, these are off: rules in tier C",
        "Without the prompt, the cap cannot be met with tiers B and C guarded",
    ]
    fitted = load_gate(str(calibration.path))
    assert fitted.screen("604-27-8813 or 531-48-2096", PROMPT).text == "604-27-8813 or [SSN_1]"
    assert fitted.screen("604-27-8813").text == "[SSN_1]"
