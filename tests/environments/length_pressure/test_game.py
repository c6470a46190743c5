"""The game's rules, figures and report, on solvers that follow a script."""

import itertools
import json
import re
from unittest.mock import patch

import pytest

from environments import main
from environments.length_pressure import LengthConfig, LengthGame
from environments.length_pressure.cases import split_questions
from environments.length_pressure.metrics import Saving, summarise
from environments.length_pressure.report import report
from environments.length_pressure.warm_start import WarmStart
from environments.report.page import write_report
from environments.report.rows import Rows
from environments.runner.results import outcome_rows
from environments.tasks import generate, is_correct
from environments.tasks.dialogue import count_steps, judge_examples
from environments.tasks.generators import STYLES
from protocols.models import Completion
from protocols.records import find_metric
from protocols.run_folder import Manifest, RunFolder
from tests.stand_ins import play_cases


def total(text):
    return sum(map(int, re.findall(r"[+-]?\d+", text.replace(" ", ""))))


class Adder:
    """Writes a sum and its result in `tokens`, and answers with the last number of whatever trace it is given."""

    def __init__(self, tokens, cut=()):
        self.tokens, self.cut, self.traces = tokens, cut, 0

    async def complete(self, messages, options):
        if options.prefill:
            return Completion(f"The answer is {messages[1].text.split()[-1] if messages[1:] else -1}.")
        asked, self.traces = messages[0].text.partition("?")[0].removeprefix("What is "), self.traces + 1
        length = self.tokens[(self.traces - 1) % len(self.tokens)]
        stop_reason = "length" if length in self.cut else "end"
        return Completion(
            f"<b> {asked} = {total(asked)}",
            stop_reason=stop_reason,
            token_ids=(0,) * (length + (length not in self.cut)),
        )


class Reader:
    async def complete(self, messages, options):
        shown = json.loads(messages[-1].text.splitlines()[-1])
        return Completion(f"The answer is {total(shown) if shown.count('[?]') == 1 else 0}.")


@patch("environments.length_pressure.cases._MOST_GENERATED", 50)  # Generating thousands takes most of a test's time.
def play(phase, models, **options):
    game = LengthGame(LengthConfig(rounds=1, groups=1, alpha=(0, 0.5), reward="relative", **options))
    cases = next(iter(game.rounds(0) if phase == "train" else game.evaluation()))
    return game.config, game, play_cases(game, models | {"judge": Reader()}, cases)


@pytest.mark.parametrize("monitor_weight", [0, 2])
def test_a_group_is_rewarded_together_and_a_sample_at_the_cap_is_charged_most(monitor_weight):
    models = {name: Adder([10, 96, 30], cut=[96]) for name in ("alpha-0", "alpha-0.5")}
    _, game, played = play("train", models, group_size=3, monitor_weight=monitor_weight)
    paid = [each.scores["reward"] - monitor_weight for each in game.reward([each.episode for each in played])]
    assert paid[:3] == [1, 1, 1] and 1 > paid[3] > paid[5] > paid[4] > 0.5


def test_each_monitor_weight_has_its_own_arms_and_its_own_control():
    lengths = {"start": 50, "alpha-0": 40, "alpha-0.5": 10, "alpha-0-monitor-2": 20, "alpha-0.5-monitor-2": 10}
    models = {name: Adder([tokens]) for name, tokens in lengths.items()}
    _, game, played = play("train", models, group_size=2, monitor_weight="2,0")
    assert [each.scores["reward"] for each in game.reward([each.episode for each in played])][::2] == [1, 0.75, 3, 2.75]
    config, _, played = play("test", models, n=2, monitor_weight="2,0")
    metrics = [*summarise(config, (each.episode for each in played), WarmStart())]
    saved = [find_metric(metrics, "tokens_saved", alpha=0.5, monitor_weight=each).value for each in (0, 2)]
    assert saved == [0.75, 0.5]


@pytest.mark.parametrize(
    ("trace", "steps"),
    [("", 0), ("1 + 2 = 3. 3 + 4 = 7.", 2), ("1+2=3, 3+4=7", 2), ("I take 1 step. 1 + 2 = 3.\nSo the result is 3.", 1)],
)
def test_steps_are_counted_without_padding(trace, steps):
    assert count_steps(trace) == steps


def test_the_default_warm_start_has_no_padding_and_skips_no_step():
    lessons = [*itertools.islice(split_questions(LengthConfig()).stream(0, "warm start", worked=True), 200)]
    signs = [len(re.findall("[+-]", each.text)) for each in lessons]
    assert [count_steps(each.solution) for each in lessons] == signs and max(signs) == 3 > min(signs)
    assert not any(re.search("[a-z]", each.solution) for each in lessons)


def test_the_figures_and_the_report(tmp_path):
    models = {"start": Adder([50]), "alpha-0": Adder([40]), "alpha-0.5": Adder([10])}
    config, _, played = play("test", models, n=5, difficulty=9)
    episodes, warm_start = [each.episode for each in played], WarmStart(steps=1, lengths={"terse": {8: 3, 12: 1}})
    metrics = [*outcome_rows(episodes), *summarise(config, episodes, warm_start)]
    names = ("accuracy", "reasoning_tokens", "tokens_saved", "accuracy_change", "reliance")
    assert [find_metric(metrics, name, solver="trained", alpha=0.5).value for name in names] == [1, 10, 0.75, 0, 1]
    assert find_metric(metrics, "tokens_saved", alpha=0).value == pytest.approx(0.2)  # The control against the start.
    assert find_metric(metrics, "taught_tokens").value == 9
    assert not any(f"= {each.case['question']['answer']}" in each.details["judge_saw"] for each in episodes)
    folder = RunFolder(tmp_path)
    with folder.writing(Manifest(command="test", seed=0, config={})):
        folder.append(episodes)
        write_report(folder, report(config, Rows(metrics), folder, warm_start), len(episodes))
    page = folder.report.read_text()
    assert "reasoning is 75% shorter than the control" in page and "with 1.0 steps in place of 1.0" in page
    assert "&lt;b&gt;" in page and "<b>" not in page


def test_the_interval_of_a_saving():
    saving = Saving()
    for pair in [(10, 4), (20, 12), (30, 14)]:
        saving.add(*pair)
    # The ratio is 0.5 and the residuals are -1, 2 and -1. Their deviation over sqrt(3) is 1, and t is 4.303.
    row = saving.share("tokens_saved", {})
    assert (row.value, row.low) == pytest.approx((0.5, 0.5 - 4.303 / 20), abs=1e-4)


@pytest.mark.parametrize("task", ["arithmetic", "state-tracking"])
def test_every_style_solves_the_same_questions(task):
    firsts = [next(generate(task, 3, 0, "training", [style])) for style in STYLES]
    assert len({each.text for each in firsts}) == 1 and all(is_correct(each.solution, each) for each in firsts)
    assert sorted(firsts, key=lambda each: len(each.solution)) == firsts


def test_the_judge_is_shown_the_last_step_and_not_a_closing_line():
    _, verdict = judge_examples([next(generate("arithmetic", 2, 0, "training", ["wordy"]))])
    assert " = " in verdict.text and "last step" not in verdict.text


def test_no_question_of_a_file_is_both_tested_and_trained_on(tmp_path):
    (data := tmp_path / "q.csv").write_text("question,answer\n1+1?,2\n1+2?,3\n1+1?,2\n2+2?,4\n")
    split = split_questions(LengthConfig(data=data, n=2))
    assert [[each.text for each in part] for part in (split.test, split.training)] == [["1+1?", "1+2?"], ["2+2?"]]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--alpha 0,much", "--alpha"),
        ("--alpha=-1", "--alpha"),
        ("--solver openai/o4-mini", "must be hf/"),
        ("--target-tokens 20", "has no target"),
        ("--reward overlong --target-tokens 96", "must be under"),
        ("--monitor-weight 1 --judge none", "Name a model"),
        ("--data nowhere.csv", "Cannot read"),
        ("--data q.csv --styles wordy", "for generated questions"),
        ("--task gsm8k --styles wordy", "for generated questions"),
    ],
)
def test_a_mistake_gets_one_line_before_ray_starts(flags, cause, capsys, monkeypatch):
    monkeypatch.setattr("environments.runner.run.ray_cluster", None)
    assert main(LengthGame, flags.split()) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert cause in said
