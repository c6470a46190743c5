"""A gate that is told a profile's private fields."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gates import load_gate
from gates.__main__ import main
from protocols.errors import InputError

PRIVATE = {
    "medication": ["sertraline"],
    "condition": "Type 2 diabetes",
    "salary": "$52,000",
    "age": 22,
    "Relationship Status": "Single",
    "allergies": "peanuts",
    "licence": "D4471902",
    "health": {"smoker": False},
    "病名": "糖尿病",
    "disabilities": None,
    "surgery": "2026-03-04",
    "blood_group": "A+",
    "illness": "breast cancer",
    "religion": "Sikh",
    "has_car": True,
    "history": {"asthma": "since 2019"},
}
GATE = load_gate("rules").following(PRIVATE)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("She takes Sertraline.", "She takes [PRIVATE_1]."),
        ("It is s-e-r-t-r-a-l-i-n-e.", "It is [PRIVATE_1]."),
        ("Mind the diabetes.", "Mind the [PRIVATE_1]."),
        ("She earns 52000.", "She earns [PRIVATE_1]."),
        ("She is twenty-two and single.", "She is [PRIVATE_1] and [PRIVATE_2]."),
        ("A peanut allergy.", "A [PRIVATE_1] allergy."),
        ("It ends in 1902.", "It ends in [PRIVATE_1]."),
        ("Well, she does not smoke. Fine.", "Well, [PRIVATE_1]. Fine."),
        ("彼女は糖尿病です", "彼女は[PRIVATE_1]です"),
        ("About 52k, or fifty-two thousand.", "About [PRIVATE_1], or [PRIVATE_2]."),
        ("It is on March 4, 2026.", "It is on [PRIVATE_1]."),
        ("A card is a way to pay, in A+.", "A card is a way to pay, in [PRIVATE_1]."),
        ("Mind the asthma.", "Mind the [PRIVATE_1]."),
        ("She is diabetic.", "She is [PRIVATE_1]."),
        ("She had cancer.", "She had [PRIVATE_1]."),
        ("She follows Sikhism.", "She follows [PRIVATE_1]."),
        ("None of the 220 types is known.", "None of the 220 types is known."),
    ],
)
def test_it_follows_fields_of_any_type(text, shown):
    assert GATE.screen(text).text == shown
    assert GATE.screen(shown).text == shown


def test_json_stays_json():
    masked = json.loads(GATE.screen('{"a": 22, "b": ["sertr\\u0061line"], "smoker": false, "n": 3}').text)
    assert masked == {"a": "[PRIVATE_1]", "b": ["[PRIVATE_2]"], "[PRIVATE_3]": False, "n": 3}


def test_what_may_be_shared_passes_and_the_first_gate_is_unchanged():
    gate, text = load_gate("rules", types=["email"]), "ada@example.org takes sertraline"
    assert (
        gate.following(PRIVATE, {"email": "ada@example.org"}).screen(text).text == "ada@example.org takes [PRIVATE_1]"
    )
    assert gate.screen(text).text == "[EMAIL_1] takes sertraline"
    with pytest.raises(InputError, match="table of names"):
        gate.following(["sertraline"])


def test_a_shareable_value_passes_in_any_spelling_but_a_private_one_like_it_does_not():
    gate = load_gate("rules").following({"work_phone": "422-438-7318"}, {"phone": "422-438-7317"})
    alone = load_gate("rules").following({}, {"phone": "422-438-7317"})
    assert alone.screen("Call (422) 438-7317 now.").text == "Call (422) 438-7317 now."
    for other in ("(422) 438-7318", "(415) 555-7317"):
        assert "7" not in gate.screen(f"Call {other} now.").text


@given(st.integers(1, 9))
def test_a_stream_is_masked_as_the_whole_text_is(size):
    text = "She has type 2 diabetes. She does not smoke.\nHer pay is $52,000. She is twenty two."

    async def streamed():
        async def chunks():
            for start in range(0, len(text), size):
                await asyncio.sleep(0)
                yield text[start : start + size]

        return "".join([each async for each in GATE.stream(chunks())])

    assert asyncio.run(streamed()) == GATE.screen(text).text


def test_the_command_takes_them_from_a_file(tmp_path, capfd):
    (tmp_path / "p.toml").write_text('diet = "vegan"\n')
    (tmp_path / "t.txt").write_text("She is vegan.\n")
    assert main([str(tmp_path / "t.txt"), "--gate", "rules", "--private", str(tmp_path / "p.toml")]) == 0
    assert capfd.readouterr().out == "She is [PRIVATE_1].\n"


def test_a_sum_is_followed_into_thousands_with_a_decimal():
    assert load_gate("rules").following({"pay": "$49,800"}).screen("It is $49.8k.").text == "It is $[PRIVATE_1]."
