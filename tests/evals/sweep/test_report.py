"""What a sweep of a user's game finds, which plots it saves, and what it does with cells of an older game."""

import pandas as pd
import pytest

from environments import Case, Game, GameOptions
from evals.sweep import Study, SweepConfig, run
from evals.sweep.__main__ import main
from protocols.errors import InputError

pytestmark = pytest.mark.usefixtures("without_ray")


class Options(GameOptions):
    n: int = 12
    charge: float = 0.0
    adapts: bool = True


class Charged(Game):
    """A scripted player pays for each word. If it adapts, it says fewer under a charge."""

    Config = Options
    roles = ()

    def cases(self, seed):
        return (Case(id=str(number)) for number in range(self.config.n))

    async def play(self, case, cast):
        words = 9 + int(case.id) % 2 * 2
        if self.config.adapts and self.config.charge:
            words -= 1 + int(case.id) % 3
        return cast.episode(reward=2 - self.config.charge * words, words=words)


def charges(out, values=(0, 5), **options):
    study = Study(game=f"{__name__}:Charged", options=options, vary={"charge": values})
    return SweepConfig(studies={"charges": study}, out=out)


def test_the_finding_is_what_the_players_did_and_not_that_a_charge_lowers_the_reward(tmp_path):
    adapting = run(charges(tmp_path / "adapting"), quiet=True)
    assert "the clearest difference is in words: 2.0 lower with 5 as charge than with 0" in adapting.finding
    stubborn = run(charges(tmp_path / "stubborn", adapts=False), quiet=True)
    assert "no score but a reward clearly differs" in stubborn.finding
    assert "reward: 50.0 lower" in stubborn.finding


@pytest.mark.slow
def test_plots_saves_every_heat_map_with_its_numbers_and_says_where(tmp_path, capsys):
    # These names are the same as far as a file's name goes.
    study = f'game = "{__name__}:Charged"\nvary.charge = [0, 5]\n'
    (file := tmp_path / "sweep.toml").write_text(f"[studies.a]\n{study}[studies.A-]\n{study}")
    assert main([str(file), "--out", str(tmp_path / "out"), "--plots", "pdf"]) == 0
    plots = tmp_path / "out" / "plots"
    assert f"Plots: {plots}" in capsys.readouterr().out
    pictures = {path.name: path.read_bytes()[:4] for path in plots.glob("*.pdf")}
    assert pictures == dict.fromkeys(["a-reward.pdf", "a-words.pdf", "a-reward.2.pdf", "a-words.2.pdf"], b"%PDF")
    assert pd.read_csv(plots / "a-words.csv").set_index("row").value.to_dict() == {0: 10, 5: 8}


def test_plots_says_so_if_there_is_nothing_to_draw(tmp_path, monkeypatch):
    monkeypatch.setattr(Charged, "cases", lambda self, seed: ())
    result = run(charges(tmp_path).model_copy(update={"plots": ("pdf",)}), quiet=True)
    assert result.report.notes == ["No plot was saved, since no finished cell has a figure to draw."]


def test_cells_of_an_older_version_of_the_game_are_reported_but_never_joined_by_new_ones(tmp_path, monkeypatch):
    before = run(charges(tmp_path), quiet=True)
    monkeypatch.setattr(Charged, "version", 2)
    assert run(charges(tmp_path), quiet=True) == before
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()}
    with pytest.raises(InputError, match=r"cells of version 1 of .*Charged, which is now at version 2"):
        run(charges(tmp_path, values=(0, 5, 9)), quiet=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()} == files
