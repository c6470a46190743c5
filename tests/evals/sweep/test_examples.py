"""The examples. Those that need no key are played, at a smaller size and with tiny models."""

import shutil
from pathlib import Path

import pytest

from agents.local.files import fetch_model
from evals.sweep import dry_run, read_sweep, run

EXAMPLES = Path(__file__).parents[3] / "examples"
SMALLER = {"rounds": 2, "batch_size": 4, "max_words": 4, "study_episodes": 10, "test_episodes": 4, "n": 2}
SMALLER |= {"budgets": [0, 4], "answer_tokens": 8, "eval_actors": 1, "drafts": 16}


def test_the_keyless_examples_run_and_load_each_model_once(without_ray, tiny, tmp_path, capsys):
    other_tiny = f"hf/{shutil.copytree(fetch_model(tiny).folder, tmp_path / 'other')}"
    # These studies leave a role to the default model. Taboo's sender keeps it, since it must end its sentence.
    defaults = {"trained": "model", "cross": "model", "digits": "solver"}
    studies = {}
    for name in ("pairs.toml", "own.toml"):
        text = (EXAMPLES / name).read_text().replace("hf/HuggingFaceTB/SmolLM2-360M-Instruct", tiny)
        text = text.replace("hf/HuggingFaceTB/SmolLM2-135M-Instruct", other_tiny)
        read_sweep(EXAMPLES / name)
        (tmp_path / name).write_text(text)
        config = read_sweep(tmp_path / name)
        for key, study in config.studies.items():
            options = {each: value for each, value in study.options.items() if each not in SMALLER}
            if key in defaults:
                options[defaults[key]] = other_tiny
            studies[key] = study.model_copy(update={"options": options})
    studies["cross"].vary["eavesdropper"].pop()  # The other one would double the slowest study.
    shared = read_sweep(EXAMPLES / "pairs.toml").options | SMALLER
    result = run(config.model_copy(update={"studies": studies, "options": shared, "out": tmp_path / "out"}))
    assert [(each.title, each.error) for each in result.cells if each.status != "done"] == []
    assert capsys.readouterr().err.count("Loaded ") == 3
    page = (result.folder / "report.html").read_text()
    for corner in ("sender \\ receiver", "sender \\ eavesdropper", "solver \\ gate", "digits_gate:DigitsGate"):
        assert corner in page
    assert result.metric("accuracy", cell=result.cells[-3].name).n == 2


def test_the_pii_study_is_ready_for_six_families():
    config = read_sweep(EXAMPLES / "pii_study.toml")
    config.options["n"] = 11
    assert len({each.config.solver for each in dry_run(config)}) == 6


@pytest.mark.parametrize(("name", "limit"), [("taboo.py", 40), ("discreet.py", 70), ("digits_gate.py", 20)])
def test_the_users_own_games_and_gate_are_short(name, limit):
    assert len((EXAMPLES / name).read_text().splitlines()) < limit
