"""Streams and masks, on the rules. test_properties.py has what holds for every stream."""

import asyncio

import pytest

from gates import Chunk, Gate, load_gate
from gates.detectors.judge import Judge
from gates.streaming import LOOK_AHEAD
from protocols.channel import Channel
from protocols.errors import RunError
from protocols.records import Message
from tests.gates.streams import fed
from tests.stand_ins import Scripted

RULES = load_gate("rules")


def test_a_sentence_a_line_or_a_value_goes_as_soon_as_it_ends():
    chunks = ["It rained all", " day. Ring 312", "-555-", "0148 ", "or write.\n", '{"a": "b', 'c", "d": "e', '"}']
    released = [piece.text for piece in fed(RULES, chunks)]
    assert released == [
        "",
        "It rained all day. ",
        "",
        "",
        "Ring [PHONE_1] or write.\n",
        '{"a":',
        ' "bc", "d":',
        ' "e"}',
        "",
    ]


@pytest.mark.parametrize("filler", ["a", "1", "1 ", "@", ".", "\\"])
def test_no_more_than_the_look_ahead_is_held_back(filler):
    pieces = fed(RULES, [filler * (3000 // len(filler))] * 7)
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
    assert released == [("reasoning", "Use [EMAIL_1] or [EMAIL_2]"), ("answer", "[EMAIL_2]")]


def test_a_value_that_the_other_part_interrupts_is_still_seen_whole():
    released = streamed(
        RULES,
        Chunk("reasoning", "So 531-4"),
        Chunk("answer", "Hm. Let me see. Yes. "),
        Chunk("reasoning", "8-2096 it is"),
    )
    assert "".join(text for part, text in released if part == "reasoning") == "So [SSN_1] it is"


@pytest.mark.parametrize("size", [7, 1000, 10_000])
def test_a_header_covers_every_row_of_its_table(size):
    text = "n,Phone,note\r\n" + "".join(f"{row},55501{row:02},{'and so on ' * row}\r\n" for row in range(40))
    masked = "".join(piece.text for piece in fed(RULES, [text[at : at + size] for at in range(0, len(text), size)]))
    assert [line.split(",")[1] for line in masked.splitlines()[1:]] == [f"[PHONE_{row + 1}]" for row in range(40)]


def test_what_is_held_back_is_dropped_if_the_source_or_the_gate_fails():
    assert streamed(RULES, "Hello. Mail ada@exa", broken := OSError("reset")) == ["Hello. ", broken]
    (error,) = streamed(Gate("judge", Judge(Scripted(lambda _: 1 / 0)), 0.5), "Hello " * 100)
    assert "ZeroDivisionError" in str(error)


def test_a_value_keeps_its_mask_through_a_conversation():
    conversation = RULES.conversation()
    first = "Dr Ada Byron: 312-555-0148, 312-555-0199"
    assert conversation.screen(first).text == "Dr [NAME_1]: [PHONE_1], [PHONE_2]"
    assert conversation.screen("Ms Byron: +1 (312) 555 0199").text == "Ms [NAME_2]: [PHONE_2]"
    earlier, message = (Message(speaker="user", text=text) for text in (first, "312.555.0199"))
    assert asyncio.run(Channel([RULES]).carry(message, [earlier])).heard == "[PHONE_2]"


def test_a_private_key_is_held_until_it_ends():
    key = (
        "-----BEGIN RSA PRIVATE KEY-----\n"
        + "MIIEowIBAAKCAQEAx4fm7dngEmOULNmAs1IGZ9Apfzh\n" * 40
        + "-----END RSA PRIVATE KEY-----"
    )
    lines = f"Here.\n{key}\nDone.".splitlines(keepends=True)
    assert "".join(piece.text for piece in fed(RULES, lines)) == "Here.\n[SECRET_1]\nDone."


def test_a_value_is_found_in_a_sentence_that_never_ends():
    text = "and so on 531-48-2096 " * 1200
    masked = "".join(piece.text for piece in fed(RULES, [text[at : at + 997] for at in range(0, len(text), 997)]))
    assert masked == "and so on [SSN_1] " * 1200


def test_a_pattern_that_runs_away_blocks(monkeypatch):
    monkeypatch.setattr("gates.overrides._SECONDS", 0.01)
    assert load_gate("rules", patterns={"slow": r"(a|aa)+$"}).screen("a" * 200 + "!").blocked
