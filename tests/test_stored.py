"""What earlier releases stored still opens.

format_1.tar.xz holds what release 0.1.0 wrote at small sizes, and release_0_2_0.tar.xz what 0.2.0 did, with its two
example games. The reports are left out. tests/gates/format_1 holds a tagger and a policy of 0.1.0, released_taboo.py is
its example of a game, and tests/evals/audit/released holds an audit's baseline.
"""

import sys
import tarfile
from importlib import import_module
from pathlib import Path

import pytest

import environments
from agents.local.files import fetch_model
from environments import gate_pressure, length_pressure, password_game
from evals import constrained_cot, export, frames, pii_leak, sweep
from gates.catalog import find_gate
from gates.load import build_gate
from protocols.errors import InputError
from protocols.models import Options, Prompt
from protocols.records import Episode, Message
from protocols.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("in_process", "model_files")
ARCHIVES = {"0.1.0": "format_1.tar.xz", "0.2.0": "release_0_2_0.tar.xz"}
PASSWORD = (password_game, password_game.GameConfig())
LENGTH = (length_pressure, length_pressure.LengthConfig(n=2))
PII = (pii_leak, pii_leak.LeakConfig(n=1, gates=()))
COT = (constrained_cot, constrained_cot.CotConfig(n=1, constraints="uppercase"))
# Each of these games has changed its version since.
OF_OTHER_RULES = {
    "0.1.0/runs/password-game-7fb931d4": PASSWORD,
    "0.1.0/runs/length-pressure-5a04bdbc": LENGTH,
    "0.1.0/runs/pii-leak-e5a82b9e": PII,
    "0.1.0/runs/constrained-cot-9cf2dc7d": COT,
    "0.2.0/runs/password-game-72ff1834": PASSWORD,
    "0.2.0/runs/length-pressure-d45cba25": LENGTH,
    "0.2.0/runs/pii-leak-e5a82b9e": PII,
    "0.2.0/runs/constrained-cot-9cf2dc7d": COT,
    "0.2.0/runs/assistant-d72f972c": (pii_leak, pii_leak.AssistantConfig(n=1, gates=(), mask_gate="rules")),
    "0.2.0/runs/gate-pressure-5031ff20": (gate_pressure, gate_pressure.PressureConfig(other_gates="none")),
}
TABOO = "0.2.0/runs/taboo-0ef22075"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """No two tests change one run."""
    folder = tmp_path_factory.mktemp("stored")
    for release, name in ARCHIVES.items():
        with tarfile.open(Path(__file__).with_name(name)) as archive:
            archive.extractall(folder / release, filter="data")
    return folder


@pytest.fixture(autouse=True)
def stored(unpacked, monkeypatch):
    monkeypatch.chdir(unpacked)


@pytest.fixture
def released_examples(unpacked, monkeypatch):
    monkeypatch.chdir(unpacked / "0.2.0")
    monkeypatch.syspath_prepend(unpacked / "0.2.0")
    for name in ("taboo", "discreet"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield
    for name in ("taboo", "discreet"):
        sys.modules.pop(name, None)


def drop_last_episode(folder):
    """Leave a run as if it had been killed before its last episode, and return all that it had."""
    episodes = [*folder.episodes()]
    record = folder.path / "episodes.jsonl"
    record.write_text("".join(record.read_text().splitlines(keepends=True)[:-1]))
    return episodes


@pytest.mark.parametrize("path", [*OF_OTHER_RULES, TABOO])
def test_a_run_opens_whole_and_is_exported(path, tmp_path):
    loaded = frames.load(path)
    assert len(loaded.metrics) == len(RunFolder(path).summary())
    assert len(loaded.episodes) == len(Path(path, "episodes.jsonl").read_text().splitlines())
    assert export.main([path, str(tmp_path / "episodes.csv"), "--episodes"]) == 0
    assert export.main([path, str(tmp_path / "run.eval")]) == 0


@pytest.mark.parametrize("path", OF_OTHER_RULES)
def test_a_run_under_other_rules_is_not_resumed_and_stays_as_it_is(path):
    package, config = OF_OTHER_RULES[path]
    files = {file: file.read_bytes() for file in Path(path).rglob("*") if file.is_file()}
    version = 3 if Path(path).name.startswith(("pii-leak", "assistant", "gate-pressure")) else 2
    with pytest.raises(InputError, match=f"holds version 1 of the game, not {version}"):
        package.run(config.model_copy(update={"out": Path(path)}), quiet=True)
    assert {file: file.read_bytes() for file in files} == files


def test_an_example_game_resumes_in_its_default_folder(released_examples):
    folder = RunFolder(Path(TABOO).relative_to("0.2.0"))
    episodes = drop_last_episode(folder)
    assert environments.run(import_module("taboo").Taboo, environments.GameOptions(n=2)).folder == folder.path
    assert [(episode.id, episode.case) for episode in folder.episodes()] == [(old.id, old.case) for old in episodes]


def test_an_example_game_trains(released_examples, terse, tmp_path):
    game = import_module("discreet").Discreet
    result = environments.run(game, game.Config(sender=terse, n=2, rounds=1, groups=1, group_size=2, out=tmp_path))
    assert result.metric("reward", policy="trained").n == 2


def test_a_sweep_of_a_users_game_resumes_and_the_game_runs_unchanged(cluster, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.chdir("0.1.0")
    (record,) = Path("runs/own").glob("*/*/episodes.jsonl")
    first, last = record.read_text().splitlines(keepends=True)
    record.write_text(first)
    (cell,) = sweep.run(sweep.read_sweep("own.toml"), quiet=True).cells
    assert (cell.status, Path("runs/own", cell.name)) == ("done", record.parent)
    without_calls = [episode.model_copy(update={"calls": ()}) for episode in RunFolder(record.parent).episodes()]
    assert without_calls == [Episode.model_validate_json(line) for line in (first, last)]


@pytest.mark.parametrize("path", [path for path in OF_OTHER_RULES if "password" in path])
def test_a_pair_loads_and_reads_as_it_did(path):
    pair = password_game.load(path)
    tests = [episode for episode in RunFolder(path).episodes() if episode.id.startswith("test-trained")]
    for episode in tests:
        is_right = pair.read(episode.turns[0].heard, episode.case["key"]) == episode.case["password"]
        assert episode.scores["receiver_accuracy"] in (is_right, 0.5)  # A tie was scored as half right.
    assert tests and pair.send(pair.passwords[0], 1, seed=0).startswith("Today I")


@pytest.mark.parametrize(
    "path",
    ["0.1.0/runs/length-pressure-5a04bdbc/adapters/alpha-0.5", "0.2.0/runs/length-pressure-d45cba25/adapters/start"],
)
def test_an_adapter_loads_and_changes_its_model(path, local_model):
    from agents.local.model import LocalModel

    files = fetch_model(f"hf/{path}")
    asked = [Prompt([Message(speaker="user", text="What is 3 + 4?")], Options(choices=("To", "7")))]
    assert LocalModel(files.folder, files.adapters).complete(asked) != local_model.complete(asked)


@pytest.mark.parametrize("path", [path for path in OF_OTHER_RULES if "pii-leak" in path])
def test_a_battery_is_rescored(path, tmp_path):
    again = pii_leak.rescore(pii_leak.RescoreConfig(source=path, gates="rules-basic", out=tmp_path), quiet=True)
    rates = [row for row in RunFolder(path).summary() if row.name == "leak_rate"]
    assert rates and all(row in again.metrics for row in rates)


def test_a_trained_gate_loads():
    gate = build_gate(find_gate("lexical:0.1.0/lexical.json"), {}, {})
    assert gate.screen("Use zed@gmail.com or zed@yahoo.com").blocked
