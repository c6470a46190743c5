"""A user's game that goes wrong."""

from pathlib import Path

import pytest

import environments
from evals.frames import load
from evals.sweep import Study, SweepConfig, run
from protocols.errors import InputError
from protocols.games import Case
from protocols.metrics import exact
from protocols.records import Episode


class Counting:
    """A case fails until it has a file in the folder that the test names."""

    roles = ()
    folder = None

    def cases(self, seed):
        return (Errand(id=str(number), folder=str(self.folder)) for number in range(3))

    async def play(self, case, cast):
        Path(case.folder, f"mended-{case.id}").stat()
        return Episode(id=case.id, case={}, scores={"accuracy": 1.0})

    def summarise(self, episodes):
        return [exact("played", {"cell": "mine"}, sum(each.outcome == "scored" for each in episodes), 3)]


class Errand(Case):
    folder: str


class Empty(Counting):
    def cases(self, seed):
        return ()


class Repeating(Counting):
    def cases(self, seed):
        return (Case(id=str(number % 64)) for number in range(100))


def test_a_cell_whose_episodes_all_fail_is_tried_again_and_some_failures_are_said(
    without_ray, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(Counting, "folder", tmp_path)
    study = Study(game=f"{__name__}:Counting", options={"eval_actors": 1})
    config = SweepConfig(studies={"own": study}, out=tmp_path / "out")
    (cell,) = run(config).cells
    assert (cell.status, "The first said: FileNotFoundError" in cell.error) == ("failed", True)
    for number in (0, 1):
        (tmp_path / f"mended-{number}").touch()
    assert run(config).metric("played", cell=cell.name, **{"by.cell": "mine"}).value == 2
    assert "1 of 3 episodes failed" in capsys.readouterr().err
    assert set(load(config.out).metrics["cell"]) == {cell.name}


class Failing(environments.Game):
    def cases(self, seed):
        return [Case(id="0")]

    async def play(self, case, cast):
        return cast.episode(accuracy=1)

    def failure(self):
        return "Nothing was learned."


def test_a_cells_failure_is_said_beside_its_figures(without_ray, tmp_path, capsys):
    run(SweepConfig(studies={"own": Study(game=f"{__name__}:Failing")}, out=tmp_path))
    assert "done: Nothing was learned. " in capsys.readouterr().err


@pytest.mark.parametrize(("game", "said"), [(Empty, "has no cases"), (Repeating, "with different ids")])
def test_bad_cases_are_refused(game, said, tmp_path):
    with pytest.raises(InputError, match=said):
        environments.run(game, environments.GameOptions(out=tmp_path))
