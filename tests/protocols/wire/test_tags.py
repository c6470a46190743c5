import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols.wire.tags import TagReader, opens_reasoning, stretches

HARMONY = "<|channel|>analysis<|message|>plan<|end|><|start|>assistant<|channel|>final<|message|>Hi<|return|>"
CASES = [
    ("<think>plan</think>Hi", "plan", "Hi"),
    ("<mm:think>plan</mm:think>Hi", "plan", "Hi"),
    ("<seed:think>plan</seed:think>Hi", "plan", "Hi"),
    ("<thought>plan</thought>Hi", "plan", "Hi"),
    ("<reasoning>plan</reasoning>Hi", "plan", "Hi"),
    ("[THINK]plan[/THINK]Hi", "plan", "Hi"),
    ("<|channel>thought plan<channel|>Hi", " plan", "Hi"),
    (HARMONY, "plan", "Hi"),
    ("analysisWe plan.assistantfinalHi", "We plan.", "Hi"),
    ("analysis of a < b [1]", "", "analysis of a < b [1]"),
    ("<think>plan</think>End it with </think>, then stop.", "plan", "End it with </think>, then stop."),
    ("Write `</think>` or '<think>' there.", "", "Write `</think>` or '<think>' there."),
    ('<think>Say "</think>" later</think>Hi', 'Say "</think>" later', "Hi"),
    ("Use the <thinking> tag, and end with </think>. Done", "", "Use the <thinking> tag, and end with </think>. Done"),
    ("<think>I write </think> at the end. Key: 4</think>Hi", "I write </think> at the end. Key: 4", "Hi"),
    ("analysisResult is 4", "", "analysisResult is 4"),
    ("<think>a plan </think> Hi", "a plan ", " Hi"),
    ("Hi <think>cut sh", "cut sh", "Hi "),
]
OPENED_BY_THE_TEMPLATE = [
    ("plan</think>Hi", "plan", "Hi"),
    ("Key 4 it is, </think> nice day.", "Key 4 it is, ", " nice day."),
    ("Key 4 </think>. Nice day.", "Key 4 ", ". Nice day."),
    ("I end with </think> later. Key 4</think>Hi", "I end with </think> later. Key 4", "Hi"),
]


def parts(found):
    return tuple("".join(each.text for each in found if each.part == part) for part in ("thinking", "answer"))


@pytest.mark.parametrize(("text", "thinking", "answer"), [*CASES, *OPENED_BY_THE_TEMPLATE])
def test_reasoning_is_told_from_the_answer(text, thinking, answer):
    assert parts(stretches(text)) == (thinking, answer)


@given(st.sampled_from(CASES), st.integers(1, 9))
def test_a_stream_is_split_as_the_whole_is_and_nothing_is_lost(case, size):
    text, reader = case[0], TagReader()
    found = [each for start in range(0, len(text), size) for each in reader.feed(text[start : start + size])]
    found += reader.feed("", last=True)
    assert (parts(found), "".join(each.text for each in found)) == (case[1:], text)


def test_only_a_prompt_that_ends_in_an_opening_tag_opens_reasoning():
    prompts = ("assistant\n<think>\n", "<|channel>thought\n", "<think>\n\n</think>\n\n", "<think> a")
    assert [*map(opens_reasoning, prompts)] == [True, True, False, False]
