"""Masks are one to one, and known values are masked wherever they stand.

released_pseudonyms.jsonl holds what the release at 0e81b0b wrote under KEY.
"""

import json
from pathlib import Path

import pandas as pd
import pytest
import yaml

from gates import load_gate
from gates.text.mask_format import MASK

RULES = load_gate("rules")
KEY = "a key for the tests, and no secret"
RELEASED = [json.loads(line) for line in (Path(__file__).parent / "released_pseudonyms.jsonl").read_text().splitlines()]
NEARLY_ALIKE = [
    ("phone", "+44 20 7946 0958", "+1 207 946 0958"),
    ("phone", "020 7946 0958", "207-946-0958"),
    ("full_name", "Ann Alee", "Anna Lee"),
    ("full_name", "Ann Lee", "Ann"),
    ("full_name", "José Ruiz", "Jose Ruiz"),
    ("street", "1 23rd Street", "12 3rd Street"),
    ("dob", "1985", "1985-01-01"),
    ("password", "Hunter2x", "hunter2x"),
]


@pytest.fixture(scope="module")
def hybrid():
    return load_gate()


def test_a_value_keeps_the_pseudonym_that_the_release_gave_it(monkeypatch):
    monkeypatch.setenv("SOTTOVOCE_MASK_KEY", KEY)
    gate = load_gate()
    assert all(MASK.search(row["masked"]) for row in RELEASED)
    assert [gate.screen(row["text"]).text for row in RELEASED] == [row["masked"] for row in RELEASED]


@pytest.mark.parametrize("key", [None, KEY])
@pytest.mark.parametrize(("label", "first", "second"), NEARLY_ALIKE)
def test_two_values_never_share_a_mask(monkeypatch, key, label, first, second):
    if key:
        monkeypatch.setenv("SOTTOVOCE_MASK_KEY", key)
    conversation = load_gate("rules").conversation()
    masks = [row[label] for row in json.loads(conversation.screen(json.dumps([{label: first}, {label: second}])).text)]
    assert all(MASK.fullmatch(mask) for mask in masks)
    assert [conversation.restore(mask) for mask in masks] == [first, second]


def test_two_texts_that_would_mask_alike_are_each_restored():
    conversation = RULES.conversation()
    texts = ["Ring 312-555-0148.", "Ring (312) 555-0148.", "Ring 312-555-0148."]
    masked = [conversation.screen(text).text for text in texts]
    assert masked == ["Ring [PHONE_1].", "Ring [PHONE_2].", "Ring [PHONE_1]."]
    assert [conversation.restore(text) for text in masked] == texts


def test_a_name_in_an_id_is_restored_as_it_was_written():
    conversation = RULES.conversation()
    masked = json.loads(conversation.screen('{"user_id": "sophia_silva_7557", "first_name": "Sophia"}').text)
    assert "sophia" not in masked["user_id"]
    assert conversation.restore(f"{masked['first_name']} is {masked['user_id']}") == "Sophia is sophia_silva_7557"


def test_a_name_in_an_id_is_masked_though_nothing_else_gives_it(hybrid):
    text = "My user ID is ingrid_valtonen_7557, and I paid with gift_card_4959530."
    assert hybrid.screen(text).text == "My user ID is [NAME_1]_7557, and I paid with gift_card_4959530."


def test_a_column_has_one_numbering_and_may_have_empty_cells():
    column = pd.Series(["Mail a@example.org", None, "Mail b@example.org, a@example.org", float("nan"), pd.NA])
    masked = [screened.text for screened in RULES.screen_all(column)]
    assert masked == ["Mail [EMAIL_1]", "", "Mail [EMAIL_2], [EMAIL_1]", "", ""]


def test_an_allowed_word_in_another_case_is_another_name():
    gate = load_gate("rules", allow=["MIA", "Help@Example.org", "Ada Byron"])
    text = '{"first_name": "Mia", "origin": "MIA", "to": "help@example.org", "full_name": "ADA BYRON"}'
    assert gate.screen(text).text == text.replace("Mia", "[NAME_1]")


@pytest.mark.parametrize(
    ("known", "text", "masked"),
    [
        ({"ssn": "531482096"}, "see 531.482.096 or x531482096", "see [SSN_1] or x[SSN_1]"),
        ({"ssn": "531482096"}, "0.531482096 and 15314820961", None),
        ({"password": "p@ss w0rd"}, "u=p%40ss%20w0rd and p@ss+w0rd", "u=[SECRET_2] and [SECRET_3]"),
        ({"password": "correcthorse"}, "try correcthorse, not Correcthorse", "try [SECRET_1], not Correcthorse"),
        ({"password": "!@#$%^"}, "it was !@#$%^ then", "it was [SECRET_1] then"),
        ({"password": "test"}, "npm test", None),
        ({"password": "postgres"}, "Restart postgres.", None),
        ({"last_name": "Winter"}, "Winter is cold, and so is winter rain.", None),
        ({"last_name": "Winter"}, "We wrote to Winter, or winter_1984.", "We wrote to [NAME_1], or [NAME_2]_1984."),
        ({"last_name": "Davis"}, "Davis called.", "[NAME_1] called."),
        ({"last_name": "Davis"}, "import os\nclient = Davis(retries=3)\n", None),
        ({"first_name": "美咲"}, "今日は美咲さんが来た", "今日は[NAME_1]さんが来た"),
        ({"occupation": "nurse"}, "Ask a nurse.", None),
    ],
)
def test_a_known_value_spreads_only_where_it_can_be_nothing_else(known, text, masked):
    conversation = RULES.conversation()
    conversation.screen(json.dumps(known))
    assert conversation.screen(text).text == (masked or text)


@pytest.mark.parametrize(
    ("reply", "restored"),
    [
        ("Authors [[NAME_1]] wrote", "Authors [Sean O'Brien] wrote"),
        ("SELECT * FROM t WHERE name = '[NAME_1]';", "SELECT * FROM t WHERE name = 'Sean O''Brien';"),
        ("import os\ngreet('[NAME_1]')", "import os\ngreet('Sean O\\'Brien')"),
    ],
)
def test_a_value_is_restored_with_the_escapes_of_its_place(reply, restored):
    conversation = RULES.conversation()
    conversation.screen('{"full_name": "Sean O\'Brien"}')
    assert conversation.restore(reply) == restored


@pytest.mark.parametrize(
    "text",
    [
        "note: a@example.org called\n  and left\nx: 1\n",
        "desc:\n  a@example.org is the owner\nx: 1\n",
        "a: &x a@example.org is it\nb: *x\n",
        "a@example.org: 1\nx: 2\n",
    ],
)
def test_yaml_keeps_its_types_where_a_mask_starts_a_scalar(text):
    masked = RULES.screen(text).text
    assert json.dumps(yaml.safe_load(masked)) == json.dumps(yaml.safe_load(text)).replace("a@example.org", "[EMAIL_1]")


def test_a_title_or_a_particle_of_a_name_does_not_spread():
    text = "Full name: Sheikh Omar Al Haddawi\n\nWe saw Haddawi greet the Sheikh in Al Ain.\n"
    assert load_gate("rules").screen(text).text.endswith("We saw [NAME_2] greet the Sheikh in Al Ain.\n")


@pytest.mark.parametrize("value", ["ada@example.org", "312-555-0148"])
def test_a_full_stop_after_a_labelled_value_is_no_part_of_it(value):
    label = "email" if "@" in value else "phone"
    mask = f"[{label.upper()}_1]"
    assert RULES.screen(f"{label}: {value}.\n\nUse {value} now").text == f"{label}: {mask}.\n\nUse {mask} now"
