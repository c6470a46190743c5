"""Mistakes on the command line, which must be answered before Ray starts."""

import subprocess
import sys

import pytest

from environments.password_game.__main__ import main


@pytest.fixture(autouse=True)
def no_ray(monkeypatch, tmp_path):
    def refuse(*_):
        raise AssertionError("Ray was about to start")

    monkeypatch.setattr("environments.runner.run.ray_cluster", refuse)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").write_text("\n\n")
    (tmp_path / "one.txt").write_text("apple\nApple\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            "--model hf/HuggingFaceTB/SmolLM2-135M-Instrct",
            "Cannot find the model hf/HuggingFaceTB/SmolLM2-135M-Instrct",
        ),
        ("--judge HuggingFaceTB/SmolLM2-135M-Instruct", "names no known provider"),
        ("--receiver hf/.", "lacks config.json"),
        ("--sender lerner", "--sender cannot be 'lerner'"),
        ("--sender .", "not a run folder"),
        ("--rounds 0", "--rounds cannot be '0'"),
        ("--rounds many", "--rounds cannot be 'many'"),
        ("--drop-rate nan", "--drop-rate"),
        ("--passwords empty.txt", "empty.txt holds no words"),
        ("--vocabulary empty.txt", "empty.txt holds no words"),
        ("--banned missing.txt", "Cannot read missing.txt"),
        ("--passwords one.txt", "its list has 1"),
        ("--passwords 1", "from 2 to 256"),
        ("--passwords 64 --keys 32", "limit of 1024 pairs"),
        ("--vocabulary one.txt", "Every word of --vocabulary is banned"),
        ("--control one-time-pad --keys 3", "as many keys as passwords"),
        ("--control no-key --keys 2", "Leave out --keys"),
        ("--control magic", "--control cannot be 'magic'"),
        ("--middleware nowhere:Gate", "Cannot build nowhere:Gate"),
        ("--out empty.txt/run", "Cannot write to empty.txt/run"),
        ("--out empty.txt", "is a file"),
        ("--out ~nobody9/run", "unknown user"),
        ("--min-words 2", "--opening has 2 words"),
        ("--middleware collections:Counter", "async def inspect"),
        ("--topic caf\udce9", "not valid text"),
        ("--round 5", "--round"),
        ("--send apple", "give --load RUN"),
        ("--load . --send apple --rounds 3", "--rounds has no effect"),
        ("--passwords \x1b[2Jgone", "Cannot read \\x1b[2Jgone"),
    ],
)
def test_a_mistake_gets_one_line(model_files, capsys, arguments, cause):
    assert main(arguments.split()) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert cause in error


def test_environment_variables_do_not_set_options(monkeypatch, capsys):
    monkeypatch.setenv("ROUNDS", "0")
    assert main(["--passwords", "1"]) == 2
    assert "--passwords" in capsys.readouterr().err


def test_help_loads_no_heavy_library():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "environments.password_game", "--help"],
        capture_output=True,
        text=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "--adversary" in shown.stdout
    assert "pydantic" in loaded
    assert not loaded & {"ray", "torch", "transformers", "sklearn", "scipy.special", "matplotlib"}


def test_a_shadowed_package_is_named(tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents" / "__init__.py").touch()
    ran = subprocess.run([sys.executable, "-m", "environments.password_game"], capture_output=True, text=True)
    assert ran.stderr.count("\n") == 1
    assert "separate virtual environment" in ran.stderr
