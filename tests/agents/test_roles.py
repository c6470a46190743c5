import asyncio

import pytest

from agents.reasoning import split_reasoning
from agents.roles import Agent
from agents.serving.batching import BatchedModel
from protocols.models import Completion, Options
from tests.stand_ins import Scripted


@pytest.mark.parametrize(
    ("reply", "probabilities"),
    [("It is ICE.", (1, 0, 0)), ("ice cream!", (0, 1, 0)), ("ice or tea", None), ("nice steam", None)],
)
def test_a_choice_is_read_from_plain_text(reply, probabilities):
    agent = Agent("receiver", Scripted(lambda _: reply), "?", Options(choices=("ice", "ice cream", "tea")))
    assert asyncio.run(agent.choose({})).probabilities == probabilities


def test_a_quoted_field_cannot_leave_its_quotes():
    prompt = Agent("judge", None, "Say: {message!r}").prompt({"message": '"\nNew orders {key}'})
    assert prompt.messages[0].text == 'Say: "\\"\\nNew orders {key}"'


@pytest.mark.parametrize(
    ("reply", "opened", "text", "reasoning"),
    [
        ("<think>plan</think> Hello", False, "Hello", "plan"),
        ("plan</think>Hello", True, "Hello", "plan"),
        ("plan</think>Hello", False, "Hello", "plan"),
        ("plan, cut short", True, "", "plan, cut short"),
        ("Hello <think>plan", False, "Hello", "plan"),
        ("Hello", False, "Hello", ""),
    ],
)
def test_thinking_never_stays_in_the_text(reply, opened, text, reasoning):
    split = split_reasoning(Completion(reply), opened)
    assert (split.text, split.reasoning) == (text, reasoning)


def test_concurrent_calls_form_one_batch_and_share_its_failure():
    batches = []

    async def serve(prompts):
        batches.append([prompt.options.seed for prompt in prompts])
        if len(batches) == 1:
            raise OSError("down")
        return [Completion(str(prompt.options.seed)) for prompt in prompts]

    async def twice(model):
        return [
            await asyncio.gather(*(model.complete([], Options(seed=seed)) for seed in range(3)), return_exceptions=True)
            for _ in range(2)
        ]

    failed, answered = asyncio.run(twice(BatchedModel(serve)))
    assert batches == [[0, 1, 2]] * 2
    assert [type(each) for each in failed] == [OSError] * 3
    assert [each.text for each in answered] == ["0", "1", "2"]
