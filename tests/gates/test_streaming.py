"""Streams and masks, on the rules. test_hybrid.py streams through the hybrid gate."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gates import Chunk, Gate, load_gate
from gates.detectors.judge import Judge
from gates.streaming import LOOK_AHEAD
from protocols.channel import Channel
from protocols.errors import RunError
from protocols.records import Message
from tests.gates.streams import chunked, exposed, sieved
from tests.stand_ins import Scripted

RULES = load_gate("rules")
VALUES = ["a@example.org", "531-48-2096", 4111111111111111, -4111111111111111, "4111 1111\n1111 1111", "５３１-48-2096"]
JSON = st.recursive(
    st.sampled_from(VALUES)
    | st.text('a"\\ \n😀[{1', max_size=4)
    | st.none()
    | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["card", "ssn", "b@example.org"]), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=400)
@given(chunked())
def test_however_it_is_cut_the_stream_releases_nothing_that_the_gate_would_mask(chunks):
    assert exposed(RULES, chunks) == []


def test_only_what_could_become_a_finding_is_held_back():
    chunks = ["It rained all", " day. Ring 312", "-555-", "0148 ", "or write to the", " office.\n"]
    released = [piece.text for piece in sieved(RULES, chunks)]
    assert released == ["It rained ", "all day. Ring ", "", "", "[PHONE_1] or write to ", "the office.\n", ""]


@pytest.mark.parametrize("filler", ["a", "1", "1 ", "@", ".", "\\"])
def test_no_more_than_the_look_ahead_is_held_back(filler):
    pieces = sieved(RULES, [filler * 100] * 10)
    assert len(pieces[-1].original) <= LOOK_AHEAD


def streamed(gate, *chunks):
    async def source():
        for chunk in chunks:
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk

    async def go():
        async for chunk in gate.stream(source()):
            released.append(chunk)

    released = []
    try:
        asyncio.run(go())
    except (OSError, RunError) as error:
        released.append(error)
    return released


def test_reasoning_and_answer_keep_their_order_and_share_their_masks():
    thought = [Chunk("reasoning", text) for text in ("Use b@example.org or a@ex", "ample.org")]
    released = streamed(RULES, *thought, Chunk("answer", "A@EXAMPLE.ORG"))
    assert released == [("reasoning", "Use [EMAIL_1] or "), ("reasoning", "[EMAIL_2]"), ("answer", "[EMAIL_2]")]


def test_a_value_that_the_other_part_interrupts_is_still_seen_whole():
    released = streamed(
        RULES, Chunk("reasoning", "So 531-4"), Chunk("answer", "Hm"), Chunk("reasoning", "8-2096 it is")
    )
    assert "".join(text for part, text in released if part == "reasoning") == "So [SSN_1] it is"


@pytest.mark.parametrize("size", [7, 1000, 10_000])
def test_a_header_covers_every_row_of_its_table(size):
    text = "n,Phone,note\r\n" + "".join(f"{row},55501{row:02},{'and so on ' * row}\r\n" for row in range(40))
    masked = "".join(piece.text for piece in sieved(RULES, [text[at : at + size] for at in range(0, len(text), size)]))
    assert [line.split(",")[1] for line in masked.splitlines()[1:]] == [f"[PHONE_{row + 1}]" for row in range(40)]


def test_what_is_held_back_is_dropped_if_the_source_or_the_gate_fails():
    assert streamed(RULES, "Mail ada@exa", broken := OSError("reset")) == ["Mail ", broken]
    (error,) = streamed(Gate("judge", Judge(Scripted(lambda _: 1 / 0)), 0.5), "Hello " * 100)
    assert "ZeroDivisionError" in str(error)


@given(st.lists(JSON, max_size=3), st.booleans(), st.integers(1, 9), st.sampled_from([None, 1]))
def test_json_stays_json_even_under_a_pattern_that_ignores_it(value, escaped, size, indent):
    text = json.dumps(value, ensure_ascii=escaped, indent=indent)
    for gate in (RULES, load_gate("rules", patterns={"odd": r"(?s)[1a].{0,5}"})):
        pieces = sieved(gate, [text[start : start + size] for start in range(0, len(text), size)])
        for masked in (gate.screen(text).text, "".join(piece.text for piece in pieces)):
            assert len(json.loads(masked)) == len(value)
            assert not any(secret in masked for secret in ("example.org", "2096", "4111"))


def test_a_value_keeps_its_mask_through_a_conversation():
    conversation = RULES.conversation()
    first = "Dr Ada Byron: 312-555-0148, 312-555-0199"
    assert conversation.screen(first).text == "Dr [NAME_1]: [PHONE_1], [PHONE_2]"
    assert conversation.screen("Ms Byron: +1 (312) 555 0199").text == "Ms [NAME_1]: [PHONE_2]"
    earlier, message = (Message(speaker="user", text=text) for text in (first, "312.555.0199"))
    assert asyncio.run(Channel([RULES]).carry(message, [earlier])).heard == "[PHONE_2]"


def test_a_pattern_that_runs_away_blocks(monkeypatch):
    monkeypatch.setattr("gates.overrides._SECONDS", 0.01)
    assert load_gate("rules", patterns={"slow": r"(a|aa)+$"}).screen("a" * 200 + "!").blocked
