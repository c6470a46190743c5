"""Inspect's logs, the frame of outputs and the files of plots, from the runs that the first release stored."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from evals import pii_leak
from evals.export import main as export
from evals.frames import load
from protocols.records import Call, Message, find_metric
from protocols.run_folder import RunFolder

ROOT = Path(__file__).parents[2]
INSPECT = ROOT / "build/inspect"
LEAKS = "pii-leak-e5a82b9e"
STORED = ["password-game-7fb931d4", "length-pressure-5a04bdbc", LEAKS, "constrained-cot-9cf2dc7d"]
READ = """
import json, sys
from inspect_ai.log import read_eval_log
logs = map(read_eval_log, sys.argv[1:])
print(json.dumps([{s.id: {name: each.value for name, each in s.scores.items()} for s in log.samples} for log in logs]))
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(ROOT / "tests/format_1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "runs"


def exported(run, file):
    assert export([str(run), str(file)]) == 0
    with zipfile.ZipFile(file) as archive:
        members = {name: json.loads(archive.read(name)) for name in archive.namelist()}
    return members["header.json"], {each["id"]: each for name, each in members.items() if name.startswith("samples/")}


@pytest.mark.parametrize("name", STORED)
def test_a_log_holds_every_episode_with_its_words_verdicts_and_scores(name, runs, tmp_path):
    (header, samples), folder = exported(runs / name, tmp_path / "a.eval"), RunFolder(runs / name)
    assert [*samples] == [each.id for each in folder.episodes()]
    for episode in folder.episodes():
        sample = samples[episode.id]
        assert {key: each["value"] for key, each in sample["scores"].items()}.items() >= episode.scores.items()
        said = [each["content"] for each in sample["messages"] if "metadata" in each]
        assert ["\n\n".join(part[part["type"]] for part in each) for each in said] == [
            t.sent.whole for t in episode.turns
        ]
        assert [len(each["data"].get("verdicts", ())) for each in sample["events"]] == [
            len(t.verdicts) for t in episode.turns
        ]
        assert ("error" in sample) == (episode.outcome != "scored")
    for score in header["results"]["scores"]:
        for each in score["metrics"].values():
            assert each["value"] == find_metric(folder.summary(), score["name"], **each["metadata"]["by"]).value
    assert header["results"]["scores"] and header["eval"]["viewer"] == {"trust_content": False}
    assert (tmp_path / "a.eval").stat().st_mode & 0o077 == 0


def test_a_samples_input_is_the_recorded_request_if_there_is_one(runs, tmp_path):
    run = Path(shutil.copytree(runs / "password-game-7fb931d4", tmp_path / "run"))
    first, second, *_ = RunFolder(run).episodes()
    prompt = (Message(speaker="user", text="Name it."), Message(speaker="assistant", text="It is"))
    with_call = first.model_copy(update={"calls": (Call(role="sender", prompt=prompt),)})
    (run / "episodes.jsonl").write_text(f"{with_call.model_dump_json()}\n{second.model_dump_json()}\n")
    _, samples = exported(run, tmp_path / "a.eval")
    assert samples[first.id]["input"] == "Name it."
    assert f"password: {second.case['password']}" in samples[second.id]["input"]


@pytest.mark.slow
@pytest.mark.skipif(not INSPECT.exists(), reason="run make inspect")
def test_inspects_own_reader_gives_the_same_scores(runs, tmp_path):
    ours = {(file := tmp_path / f"{name}.eval"): exported(runs / name, file)[1] for name in STORED}
    said = subprocess.check_output([sys.executable, "-c", READ, *ours], env=os.environ | {"PYTHONPATH": str(INSPECT)})
    assert json.loads(said) == [
        {key: {name: each["value"] for name, each in sample["scores"].items()} for key, sample in samples.items()}
        for samples in ours.values()
    ]


def test_the_outputs_frame_gives_the_summarys_rates_and_pooled_rows_are_marked(runs):
    frames = load(runs / LEAKS)
    outputs = frames.outputs.query("scenario == 'asked' and style == 'plain'")
    rates = frames.metrics.query("name == 'leak_rate' and style == 'plain'").set_index("split_by")
    assert outputs.groupby("gate", dropna=False).leaks.mean().tolist() == [
        rates.value["gate,style"],
        rates.value["style"],
    ]
    assert "gate" in rates.pooled_over["style"].split(",") and "gate" not in rates.pooled_over["gate,style"]
    assert len(frames.outputs) == 2 * sum(len(each.turns) for each in RunFolder(runs / LEAKS).episodes())


@pytest.mark.parametrize(
    ("run", "flags", "cause"),
    [
        ("own", "a.eval", "Name a cell"),
        ("length-pressure-5a04bdbc", "a.csv --outputs", "no outputs"),
        (LEAKS, "a.csv --outputs --episodes", "not both"),
        (LEAKS, "nowhere/a.eval", "Cannot write"),
    ],
)
def test_a_mistake_gets_one_line(run, flags, cause, runs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert (export([str(runs / run), *flags.split()]), [*tmp_path.iterdir()]) == (2, [])
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_a_finished_run_saves_its_plots_with_their_data(in_process, tmp_path):
    sizes = {"n": 2, "budgets": (0, 4), "answer_tokens": 8}
    config = pii_leak.LeakConfig(**sizes, scenarios="asked", gates=("rules",), out=tmp_path / "run")
    pii_leak.run(config, quiet=True)
    config = pii_leak.LeakConfig(**config.model_dump(exclude_unset=True), plots="svg,pdf,png")
    result = pii_leak.run(config, quiet=True)
    table = result.folder / "plots/leaks.csv"
    starts = [table.with_suffix(f".{kind}").read_bytes()[:4] for kind in config.plots]
    assert starts == [b"<?xm", b"%PDF", b"\x89PNG"]
    rows = pd.read_csv(table).query("budget == 4")
    assert {*rows.part.dropna()} == {"steps", "answer"}
    (row,) = rows[rows.part.isna()].itertuples()
    assert row.high == pytest.approx(result.metric("leak_rate", style="cot", scenario="asked", budget=4).high)
