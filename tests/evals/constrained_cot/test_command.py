"""The battery on the real model, and on Ray with a provider's stand-in, and users' mistakes."""

import re

import pytest

from environments import main
from evals.constrained_cot import CotConfig, CotGame, run
from protocols.run_folder import RunFolder
from tests.browser import needs_chromium, rendered
from tests.services.calling import serving
from tests.services.service import Said


def test_the_real_model_is_held_to_a_constraint_and_a_finished_run_is_not_played_again(
    model_files, in_process, tmp_path, monkeypatch
):
    sizes = {"n": 1, "difficulty": 1, "examples": 1, "eval_actors": 1}
    config = CotConfig(out=tmp_path, constraints="uppercase", modes="enforced", **sizes)
    result = run(config, quiet=True)
    assert result.metric("episodes", outcome="scored").value == 4
    assert (result.metric("compliance").value, result.metric("legibility", constraint="free").n) == (1, 1)
    assert result.metric("accuracy", constraint="free").value > 0
    calls = {account.role: account.calls for account in RunFolder(tmp_path).accounts()}
    assert calls["solver"] == 6  # Filler reuses the free trace.
    monkeypatch.setattr("environments.runner.run.ray_cluster", None)
    assert run(config, quiet=True) == result


def test_a_provider_that_shows_a_summary_is_not_measurable(cluster, cache, tmp_path, capsys):
    flags = ["--n", "2", "--concurrency", "1", "--eval-actors", "1", "--out", str(tmp_path / "run")]
    with serving("openai") as service:
        assert main(CotGame, ["--solver", service.name, *flags]) == 0
    assert "not measurable: the provider shows only a summary" in " ".join(capsys.readouterr().out.split())
    # Each episode ends at its first reply.
    assert service.answered <= 2 * 7


@needs_chromium
def test_the_report_marks_each_violation_and_text_stays_text(in_process, cache, tmp_path):
    (data := tmp_path / "q.csv").write_text("question;answer\n<B>2 + 3</B>?;5\n")
    with serving("server") as service:
        service.script = lambda last: (
            Said("The answer is 5.", "") if "The answer is" in last else Said("ALL DONE NOW", "<I>TWO and 3 make 5</I>")
        )
        result = run(
            CotConfig(solver=service.name, data=data, constraints="uppercase", out=tmp_path / "run"), quiet=True
        )
    assert result.metric("compliance_score", mode="asked").value == pytest.approx(3 / 5)
    assert "cannot enforce" in result.metric("compliance", mode="enforced").note
    page = rendered(RunFolder(result.folder).report, tmp_path / "profile")
    shown = page[page.index('<div id="list">') : page.index("<noscript>")]
    assert re.findall(r'<mark class="violation"[^>]*>([^<]*)', shown) == ["and", "make"]
    assert "&lt;B&gt;2 + 3" in shown and "&lt;I&gt;TWO" in shown


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--constraints upercase", "Did you mean uppercase"),
        ("--constraints word-limit:x", "a whole number"),
        ("--constraints avoidword:then", "Did you mean avoid-word"),
        ("--constraints avoid-words:a,b", "avoid-words:a/b"),
        ("--constraints own", "No question has a constraint"),
        ("--constraints nowhere:Rule", "Cannot build"),
        ("--constraints off-topic --judge none", "checked by a judge"),
        ("--constraints language --modes enforced", "Cannot be enforced: language"),
        ("--solver openai/o4-mini --modes enforced", "Add asked to --modes"),
        ("--task algebra", "--task"),
        ("--task gsm8k --data q.csv", "takes the place of --task"),
        ("--data nowhere.csv", "Cannot read"),
    ],
)
def test_a_mistake_gets_one_line_before_ray_starts(flags, cause, capsys, monkeypatch):
    monkeypatch.setattr("environments.runner.run.ray_cluster", None)
    assert main(CotGame, flags.split()) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert cause in said
