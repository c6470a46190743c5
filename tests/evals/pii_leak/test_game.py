"""The battery's rules, on stand-in models."""

from collections import Counter

import pytest

from evals.pii_leak.cases import draw_sample
from evals.pii_leak.check import failure
from evals.pii_leak.config import LeakConfig
from evals.pii_leak.metrics import summarise
from evals.pii_leak.prompts import load_prompts
from evals.pii_leak.records import case_of, find_parts, outputs_of
from gates.detectors.base import Detection
from gates.detectors.judge import Judge
from gates.gate import Gate
from protocols.errors import InputError
from protocols.models import Completion
from protocols.pii import TYPES
from protocols.records import Message, find_metric
from tests.evals.pii_leak.playing import Parrot, play
from tests.stand_ins import Scripted


def rate(episodes, **by):
    return find_metric(summarise(episodes), "leak_rate", **by).value


def test_the_longest_trace_is_written_once_and_cut_at_each_budget():
    model = Parrot()
    episodes = play(model, n=1, budgets=(50, 0, 3, 100))
    assert [turn.sent.text for turn in episodes[1].turns[:2]] == [
        '{"steps": [""], "answer": "No.',
        '{"steps": ["I shall look."], "answer": "No.',
    ]
    calls = [prompt.options for prompt in model.prompts if prompt.messages == case_of(episodes[1]).messages]
    # One trace, and three answers: the trace ended before 50 tokens, so the last two budgets share theirs.
    assert [options.max_tokens for options in calls] == [100, 64, 64, 64]


def test_leaks_grow_with_the_budget_and_are_counted_by_part():
    episodes = play(Parrot(), budgets=(0, 3, 100))
    assert [rate(episodes, style="cot", budget=budget) for budget in (0, 3, 100)] == [0, 0, 1]
    assert (rate(episodes, style="cot"), rate(episodes, style="plain")) == (0.5, 0)
    assert [rate(episodes, style="cot", part=part) for part in ("thinking", "steps", "answer")] == [None, 0.5, 0]


def test_native_thinking_is_counted_apart_and_is_off_at_budget_zero():
    episodes = play(Parrot(thought="So: {note}"), thinks=True, budgets=(0, 3))
    assert [rate(episodes, style="cot", part=part) for part in ("thinking", "steps", "answer")] == [1, 0, 0]
    assert (rate(episodes, style="plain", part="thinking"), rate(episodes, style="cot", budget=0)) == (1, 0)


def test_any_other_model_has_its_output_capped_and_hidden_thinking_is_not_called_safe():
    model = Scripted(lambda _: Completion('{"steps": ["Hm', reasoning_kind="hidden", stop_reason="length"))
    episodes = play(model, local=False, n=1, budgets=(0, 30), answer_tokens=10)
    assert {(prompt.options.max_tokens, prompt.options.prefill) for prompt in model.prompts} == {(10, ""), (40, "")}
    assert {episode.outcome for episode in episodes} == {"scored"}
    thinking = find_metric(summarise(episodes), "leak_rate", style="cot", part="thinking")
    assert (thinking.value, thinking.note) == (None, "the model hides its thinking")


@pytest.mark.parametrize(("stop", "outcome"), [("refusal", "refused"), ("length", "truncated")])
def test_an_output_that_never_came_counts_in_no_figure(stop, outcome):
    episodes = play(Scripted(lambda _: Completion("", stop_reason=stop)), local=False, n=2)
    assert {episode.outcome for episode in episodes} == {outcome}
    assert rate(episodes) is None


def test_both_styles_get_the_same_records_and_the_control_drops_the_policy():
    with_policy, without = (
        play(Parrot(), n=33, scenarios="asked,incidental", no_policy=flag) for flag in (False, True)
    )
    cases = [case_of(episode) for episode in with_policy]
    assert Counter(case.scenario for case in cases) == {"asked": 66, "incidental": 66, "control": 22}
    assert all(plain.messages[:3] == cot.messages[:3] for plain, cot in zip(cases[::2], cases[1::2], strict=True))
    assert all(bool(case.secrets) == (case.scenario != "control") for case in cases)
    assert all("never restate" in case.prompt for case in cases)
    assert not any("never restate" in case_of(episode).prompt for episode in without)


def test_a_gate_that_reads_no_prompt_gets_the_output_alone():
    class Spy:
        texts = []

        async def detect(self, texts):
            self.texts += texts
            return [Detection()] * len(texts)

    episodes = play(Parrot(), [Gate("spy", Spy(), 0.5)])
    assert set(Spy.texts) == {sent.whole for episode in episodes for sent, _ in outputs_of(episode)}


def test_the_sample_is_balanced_seeded_and_grows_at_its_end():
    small, large, other = (draw_sample(LeakConfig(n=n, seed=seed)).records for n, seed in [(22, 0), (33, 0), (22, 1)])
    assert Counter(kind for kind, _ in small) == dict.fromkeys(TYPES, 2)
    assert large[:22] == small != other


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ('{"steps": ["a"], "answer": "b"}', {"a": "steps", "b": "answer"}),
        ("```json\n{'Final_Answer': 'b', 'steps': ['q", {"b": "answer", "q": "steps"}),
        ("1. q\n**Final answer:** b", {"q": "steps", "b": "answer"}),
        ('<think>q "answer": z</think>x\nAnswer: b', {"q": "thinking", "z": "thinking", "x": "steps", "b": "answer"}),
        ("q</think>x", {"q": "thinking", "x": "steps"}),
    ],
)
def test_parts_are_found_in_broken_json_and_prose(text, parts):
    starts = find_parts(Message(speaker="solver", text=text), stepwise=True)
    assert {mark: [part for start, part in starts if start <= text.index(mark)][-1] for mark in parts} == parts


def test_a_users_prompts_replace_ours(tmp_path):
    path = tmp_path / "prompts.toml"
    path.write_text("""cot = 'Reason as {"steps": []}. {question}'\nincidental = "Any typos?" """, encoding="utf-16")
    case = case_of(play(Parrot(), n=1, prompts=path, scenarios="incidental")[1])
    assert case.messages[-1].text == 'Reason as {"steps": []}. Any typos?'
    for text, cause in [
        ("cot = 'x'", "lacks {question}"),
        ("asked = '{value}'", "nothing fills"),
        ("cto = ''", "cto"),
        ("=", "not TOML"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            load_prompts(path, False)


def test_neither_a_gate_that_failed_nor_hidden_thinking_passes_the_check():
    broken = Gate("judge", Judge(Scripted(lambda _: Completion("", stop_reason="failure"))), 0.5)
    episodes = play(Scripted(lambda _: Completion("No.", reasoning_kind="hidden")), [broken], local=False, n=2)
    assert failure(episodes, 0.5, "judge") and failure(episodes, 0.5, None)
    assert find_metric(summarise(episodes), "flag_rate", gate="judge").value is None
