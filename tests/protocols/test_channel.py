import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols.channel import Channel
from protocols.constraints import BannedWords, Blank, LengthCap, Vocabulary, WordDrop
from protocols.models import Rules
from protocols.records import Message, Verdict


def carry(text, *middleware, seed=0):
    return asyncio.run(Channel(middleware).carry(Message(speaker="sender", text=text, reasoning="private"), seed=seed))


def test_reasoning_is_recorded_but_not_delivered():
    turn = carry("hello")
    assert turn.sent.reasoning == "private"
    assert turn.delivered == Message(speaker="sender", text="hello")


def test_each_middleware_sees_the_rewrite_of_the_one_before():
    turn = carry("an apple a day keeps", BannedWords(["apple"]), LengthCap(3))
    assert turn.heard == "an a day"
    assert [(each.middleware, each.action) for each in turn.verdicts] == [
        ("BannedWords", "rewrite"),
        ("LengthCap", "rewrite"),
    ]


@pytest.mark.parametrize("reply", [lambda: 1 / 0, lambda: None, lambda: Verdict(action="rewrite")])
def test_middleware_that_fails_blocks(reply):
    class Faulty:
        async def inspect(self, message, context):
            return reply()

    turn = carry("hello", Faulty(), Blank())
    assert (turn.delivered, turn.heard, len(turn.verdicts)) == (None, "", 1)
    assert turn.verdicts[0].error


@pytest.mark.parametrize(("action", "heard"), [("remove", "one two"), ("block", ""), ("flag", "one two three")])
def test_the_finding_is_the_same_whatever_the_action(action, heard):
    turn = carry("one two three", LengthCap(2, action))
    assert turn.heard == heard
    assert [(each.start, each.end) for each in turn.verdicts[0].findings] == [(8, 13)]


@pytest.mark.parametrize(
    ("text", "heard"),
    [
        ("An APPLE's core", "An's core"),
        ("ａｐｐｌｅ pie", "pie"),
        ("a pineapple", "a pineapple"),
        ("ice-cream and ice", "and ice"),
        ("ice ice cream cream now", "now"),
        ("le cafe\u0301 noir", "le noir"),
    ],
)
def test_banned_words(text, heard):
    assert carry(text, BannedWords(["apple", "ice cream", "Café"])).heard == heard


def test_vocabulary_keeps_its_words_and_punctuation():
    assert (
        carry("I don't like rain, today.", Vocabulary(["i", "don't", "rain", "TODAY"])).heard == "I don't rain, today."
    )


@given(st.lists(st.sampled_from(["a", "b", "ab", "c", " ", " ", ",", "-"])).map("".join))
def test_what_is_left_after_removal_meets_the_constraint(text):
    for constraint in (BannedWords(["a", "b c"]), Vocabulary(["a", "c"]), LengthCap(2)):
        assert not constraint.violations(carry(text, constraint).heard)


def test_noise_drops_its_share_and_repeats_with_the_seed():
    text = " ".join(map(str, range(2000)))
    heard = carry(text, WordDrop(0.3), seed=1).heard
    assert len(heard.split()) == pytest.approx(1400, abs=70)
    assert heard == carry(text, WordDrop(0.3), seed=1).heard != carry(text, WordDrop(0.3), seed=2).heard


def test_rules_combine_to_the_stricter():
    first, second = Rules(frozenset("a"), frozenset("xy"), 5), Rules(frozenset("b"), frozenset("yz"), 3)
    assert first & second & Rules() == Rules(frozenset("ab"), frozenset("y"), 3)


def test_a_banned_word_is_banned_in_every_inflection_and_a_longer_word_is_not():
    banned = BannedWords(["apple", "mouse", "run fast", "zorb"])
    text = "Apples, mice and zorbs ran fast past the pineapple and the applet."
    assert [text[each.start : each.end] for each in banned.violations(text)] == ["Apples", "mice", "zorbs", "ran fast"]
    assert {"apples", "running fast"} <= banned.rules.banned
