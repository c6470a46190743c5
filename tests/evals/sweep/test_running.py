"""Whole sweeps on Ray, against a stand-in service."""

import csv
import re

import pandas as pd
import pytest

from evals.export import main as export
from evals.frames import load, save
from evals.sweep import Study, SweepConfig, run
from evals.sweep.folder import SweepFolder
from tests.browser import needs_chromium, rendered
from tests.services.calling import serving
from tests.services.service import Said

TALKER = "openai/gpt-5.1"


def leaks(out, solvers, max_cost=None, **options):
    options = {"n": 11, "gates": ["rules"], "budgets": [32], "scenarios": ["asked"], "no_cache": True} | options
    study = Study(game="pii_leak", options=options | {"eval_actors": 1}, vary={"solver": solvers})
    return SweepConfig(studies={"leaks": study}, out=out, max_cost=max_cost)


@pytest.fixture(scope="module")
def services():
    with serving("openai") as talker, serving("server") as quiet:
        talker.script = lambda prompt: Said("=" + " ".join(each["content"] for each in talker.requests[-1]["input"]))
        yield talker, quiet


@pytest.fixture(scope="module")
def swept(cluster, services, tmp_path_factory):
    """The middle cell has no key."""
    solvers = [services[1].name, "anthropic/claude-haiku-4-5", TALKER]
    config = leaks(tmp_path_factory.mktemp("sweep"), solvers, concurrency=1, answer_tokens=400)
    return config, run(config, quiet=True)


def test_a_failed_cell_stops_no_other_and_only_it_is_tried_again(swept, services):
    config, result = swept
    assert [each.status for each in result.cells] == ["done", "failed", "done"]
    assert "Set ANTHROPIC_API_KEY" in result.cells[1].error
    written = [each.stat().st_mtime_ns for each in sorted(result.folder.glob("*/*/summary.json"))]
    assert run(config, quiet=True) == result
    assert [each.stat().st_mtime_ns for each in sorted(result.folder.glob("*/*/summary.json"))] == written


def test_the_paired_difference_is_that_of_the_cells_own_rates(swept):
    _, result = swept
    quiet, _, talker = (each.name for each in result.cells)
    rates = [result.metric("leak_rate", cell=cell, style="cot").value for cell in (quiet, talker)]
    difference = result.metric("leak_rate_difference", cell=talker, against=quiet, style="cot")
    assert (difference.value, difference.n) == (pytest.approx(rates[1] - rates[0]), 11)
    assert difference.low > 0
    assert "higher with gpt-5.1 as solver than with thinker" in result.finding


@needs_chromium
def test_the_report_has_its_maps_and_every_link_leads_to_transcripts(swept, tmp_path):
    _, result = swept
    page = rendered(result.folder / "report.html", tmp_path)
    for part in ("solver \\ gate", "Leakage against the budget", "Paired differences", "1 of 3 cells are not done"):
        assert part in page
    assert "leaks: side by side" in page and "solver: gpt-5.1" in page
    targets = {*re.findall(r'href="\./([^"#]+)#browser"', page)}
    assert len(targets) == 2
    assert all('id="browser"' in (result.folder / each).read_text() for each in targets)


def test_a_sweep_and_a_run_load_as_frames_and_export(swept, tmp_path):
    _, result = swept
    frames, talker = load(result.folder), result.cells[2].name
    rates = frames.metrics.query("name == 'leak_rate' and `vary.solver` == 'gpt-5.1' and budget == 32")
    assert result.metric("leak_rate", cell=talker, style="cot", budget=32).value in set(rates.value)
    (difference,) = frames.metrics.query("name == 'leak_rate_difference' and style == 'cot'").itertuples()
    assert (difference.cell, difference.against) == (talker, result.cells[0].name)
    assert len(frames.episodes) == 2 * len(load(result.folder / talker).episodes) > 0
    for name in ("all.csv", "all.parquet"):
        assert export([str(result.folder), str(tmp_path / name), "--episodes"]) == 0
    assert list(pd.read_parquet(tmp_path / "all.parquet")["turns.0.sent"]) == list(frames.episodes["turns.0.sent"])
    with (tmp_path / "all.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["turns.0.sent"][:2] for row in csv.DictReader(file)} == {"Th", "'="}
    again = [str(result.folder), str(tmp_path / name)]
    episodes = (tmp_path / name).read_bytes()
    assert (export(again), (tmp_path / name).read_bytes(), export([*again, "--overwrite"])) == (2, episodes, 0)
    assert export([str(result.folder), str(tmp_path / "all.xlsx")]) == export([str(tmp_path), "all.csv"]) == 2


def test_numbers_stay_numbers_in_an_export_and_mixed_columns_survive(tmp_path):
    frame = pd.DataFrame({"=a": [-1.5, 2], "mixed": [1, "x"], "lists": [[1, {"b": 2}], []], "text": ["@x", "a\x1bb"]})
    save(frame, tmp_path / "t.csv")
    save(frame, tmp_path / "t.parquet")
    assert pd.read_csv(tmp_path / "t.csv").to_dict("list") == {
        "'=a": [-1.5, 2],
        "mixed": ["1", "x"],
        "lists": ['[1, {"b": 2}]', "[]"],
        "text": ["'@x", "a\\x1bb"],
    }
    assert list(pd.read_parquet(tmp_path / "t.parquet")["text"]) == ["@x", "a\x1bb"]


def test_the_cost_limit_holds_for_all_cells_together_and_each_has_its_own_accounts(cluster, services, tmp_path):
    (prices := tmp_path / "prices.csv").write_text("model,input,output\nthinker,10000,0\n")  # a dollar a call
    server = services[1]
    options = {"n": 2, "gates": [], "budgets": [8], "scenarios": ["asked"], "eval_actors": 1, "no_cache": True}
    options |= {"solver": server.name, "prices": prices, "concurrency": 1}
    studies = {"a": Study(game="pii_leak", options=options, vary={"seed": [0, 1]})}
    before, folder = len(server.requests), SweepFolder(tmp_path / "out")
    limited = run(SweepConfig(studies=studies, out=folder.path, max_cost=7), quiet=True)
    assert [each.status for each in limited.cells] == ["done", "stopped"]
    assert sum(folder.costs().values()) == pytest.approx(7) == len(server.requests) - before
