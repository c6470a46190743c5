"""`--help` shows the main options first, and the rest in the groups that the classes declare."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import pytest
from pydantic import BaseModel, Field, create_model
from pydantic_settings import CliPositionalArg

from protocols.runtime.cli import combined, run_command


class Shared(BaseModel):
    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "the run": ("seed", "out", "k"),
        "remote models": ("max_cost",),
        "middleware": ("middleware",),
    }

    seed: int = 0
    out: Path | None = None
    k: int = 1
    max_cost: float = Field(1, description="Stops at 100% of this.")
    middleware: str = ""


class Printing(BaseModel):
    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {"the run": ("colour",)}

    colour: bool = True


class Trained(Shared):
    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "training": ("learning_rate", "k"),
        "main options": ("out",),
    }

    rounds: int = 3
    learning_rate: float = 0.1


def help_of(flags, capsys):
    """The lines before the first group, and the arguments under each title."""
    with pytest.raises(SystemExit) as stopped:
        run_command("play", flags, print, ["--help"])
    assert stopped.value.code == 0
    head, *parts = re.split(r"^([a-z ]+):\n", capsys.readouterr().out, flags=re.MULTILINE)
    names = [re.findall(r"^  (\S+)", body, flags=re.MULTILINE) for body in parts[1::2]]
    return head.strip().split("\n\n"), list(zip(parts[::2], names, strict=True))


def test_groups_are_merged_along_the_bases_and_the_shared_ones_come_last(capsys):
    with_role = create_model("Config", __base__=Trained, solver=(str, "small"))
    head, groups = help_of(combined(Printing, with_role, doc="Play a game."), capsys)
    assert head == ["usage: play [options]", "Play a game."]
    assert groups == [
        ("main options", ["--rounds", "--solver", "--out"]),
        ("training", ["--learning-rate", "--k"]),
        ("middleware", ["--middleware"]),
        ("remote models", ["--max-cost"]),
        ("the run", ["--no-colour", "--seed"]),
    ]


def test_fields_in_no_group_are_the_main_options(capsys):
    class Board(BaseModel):
        width: int = 3

    class UsersOptions(Shared):
        secret_word: str = "owl"
        board: Board = Board()

    _, groups = help_of(UsersOptions, capsys)
    assert groups[0] == ("main options", ["--secret-word", "--board", "--board.width"])
    assert [title for title, _ in groups[1:]] == ["middleware", "remote models", "the run"]


def test_the_usage_line_names_only_what_must_be_given_and_what_has_no_flag(capsys):
    class Flags(BaseModel):
        source: CliPositionalArg[Path]
        files: CliPositionalArg[list[Path]] = []
        upstream: str
        port: int = 0

    head, groups = help_of(Flags, capsys)
    assert head == ["usage: play SOURCE [FILES ...] --upstream UPSTREAM [options]"]
    assert groups == [("main options", ["SOURCE", "FILES", "--upstream", "--port"])]


def test_a_grouped_flag_is_read_like_any_other():
    parsed = []
    assert run_command("play", Trained, parsed.append, ["--learning-rate", "0.5", "--k", "2"]) == 0
    assert parsed == [Trained(learning_rate=0.5, k=2)]
