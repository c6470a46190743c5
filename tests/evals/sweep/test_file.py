"""Reading a sweep's file, spreading it into cells, and the mistakes that stop it before it starts."""

import json

import pytest

from evals.sweep import Study, SweepConfig, dry_run, read_sweep
from evals.sweep.__main__ import main
from evals.sweep.cells import list_cells

GAME = '[studies.a]\ngame = "password_game"\n'
LEAK = '[studies.b]\ngame = "pii_leak"\n'


def sweep(**vary):
    return SweepConfig(studies={"a": Study(game="password-game", vary=vary)})


def test_cells_are_the_product_and_keep_their_folders_when_lists_grow_or_are_reordered():
    few = list_cells(sweep(seed=[0, 1], receiver=["learner", "openai/gpt-5"]))
    more = list_cells(sweep(receiver=["frozen", "openai/gpt-5", "learner"], seed=range(3)))
    assert [each.title for each in few[:2]] == ["a seed=0 receiver=learner", "a seed=0 receiver=gpt-5"]
    assert len({each.name for each in more}) == 9
    assert {each.name for each in few} < {each.name for each in more}


def test_a_cell_moves_to_a_new_folder_only_when_its_trained_player_changes():
    def name(seeds=(0,), **options):
        trained = Study(game="password_game", options={"rounds": 1} | options, vary={"seed": seeds})
        using = Study(game="password_game", options={"sender": "@trained"})
        return list_cells(SweepConfig(studies={"trained": trained, "using": using}))[len(seeds)].name

    assert name() == name(seeds=(0, 1)) == name(test_episodes=9, replicas=2) != name(rounds=2)


def test_models_of_one_last_name_are_told_apart_and_no_value_leaves_the_folder():
    cells = list_cells(sweep(sender=["hf/a/m", "hf/b/m"], topic=["../../x", "é" * 400]))
    assert [each.labels["sender"] for each in cells[::2]] == ["hf/a/m", "hf/b/m"]
    assert all(each.name.count("/") == 1 and len(each.name.encode()) < 100 for each in cells)


def test_cells_that_use_the_same_models_are_played_together():
    plan = dry_run(sweep(seed=[0, 1], model=["hf/a/x", "hf/a/y"], rounds=[1]))
    assert [each.cell.labels["model"] for each in plan] == ["x", "x", "y", "y"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "studies: it is missing"),
        ("[studies", "is not TOML"),
        ('[study.a]\ngame = "pii_leak"', "study: there is no such key. Did you mean studies?"),
        ("[studies.a]\noptions = {}", "studies.a.game: it is missing"),
        ('[studies."../a"]\ngame = "pii_leak"', "a study's name has"),
        ('[studies.a]\ngame = "pii_leek"', "studies.a.game: there is no game 'pii_leek'. Did you mean pii_leak?"),
        ('[studies.a]\ngame = "nowhere:Game"', "studies.a.game: Cannot build nowhere:Game"),
        ("max_cost = -1\n" + GAME, "max_cost: it must be greater"),
        (GAME + "rounds = 3", "studies.a.rounds: there is no such key. The keys here are game, options, vary."),
        (GAME + "options.ronds = 3", "studies.a.options.ronds: password_game has no such option. Did you mean rounds?"),
        (GAME + "options.out = 'x'", "studies.a.options.out: it holds for the whole sweep"),
        (GAME + "vary.seed = 3", "studies.a.vary.seed: it must be a list"),
        (GAME + "vary.seed = [1, 1]", "studies.a.vary.seed: a value is there twice"),
        (GAME + "vary.seed = [1, '1']", "studies.a.vary.seed: a value is there twice"),
        (GAME + "vary.seed = [1.0, 1]", "studies.a.vary.seed: a value is there twice"),
        (GAME + "options.receiver = 'tests'", "studies.a.options.receiver: "),
        ('[studies.a]\ngame = "length_pressure"\nvary.alpha = [0, 1]', "studies.a.vary.alpha: one run trains"),
        (GAME + "vary.seed = [1]\noptions.seed = 2", "studies.a.vary.seed: it is also set as studies.a.options.seed"),
        (GAME + "vary.drop-rate = [0, 2]", "studies.a.vary.drop-rate: --drop-rate cannot be 2"),
        (GAME + "vary.sender = ['learner', 'opnai/gpt-5']", "studies.a.vary.sender: --sender cannot be"),
        (GAME + f"vary.seed = {[*range(50)]}\nvary.rounds = {[*range(50)]}", "over 2,000 cells"),
        (GAME + "vary.sender = '@b'", "studies.a.vary.sender: no earlier study is named 'b'"),
        ("options.budgets = [1]\n" + GAME, "options.budgets: no study takes it"),
        ("options.keys = 0\n" + GAME, "options.keys: --keys cannot be 0"),
        (LEAK + "vary.solver = ['openai/o3', 'opnai/o3']", "studies.b.vary.solver: 'opnai/o3' names no known"),
        (LEAK + "options.gates = ['rules', 'rulez']", "studies.b.options.gates: 'rulez' is no gate"),
        (LEAK + "options.gates = ['nowhere:Gate']", "studies.b.options.gates: Cannot build nowhere:Gate"),
        (LEAK + "options.data = 'missing.csv'", "studies.b.options.data: "),
        (GAME + LEAK + "options.solver = '@a'", "studies.b.options.solver: @a trains no such player"),
        (
            GAME + '[studies.c]\ngame = "password_game"\noptions = { keys = 2, sender = "@a" }',
            "studies.c.options.sender: a is trained with other keys",
        ),
        (
            '[studies.a]\ngame = "length_pressure"\n' + LEAK + "options.solver = '@a/alpha-9'",
            "studies.b.options.solver: a has no adapter alpha-9. It has start, alpha-0, alpha-0.8, alpha-4.",
        ),
    ],
)
def test_a_mistake_is_one_line_with_its_key_and_nothing_starts(text, said, tmp_path, capsys):
    (file := tmp_path / "sweep.toml").write_text(text)
    assert main([str(file), "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_read_as_windows_saves_it(encoding, tmp_path):
    (file := tmp_path / "sweep.toml").write_text(GAME + 'options.topic = "café"\n', encoding, newline="\r\n")
    assert read_sweep(file).studies["a"].options == {"topic": "café"}


def test_a_dry_run_adds_up_the_cells(tmp_path, capsys):
    (prices := tmp_path / "prices.csv").write_text("model,input,output\nopenai/x,1,2\n")
    options = f"options = {{ n = 11, gates = [], solver = 'openai/x', prices = '{prices}' }}\n"
    plans = []
    for seeds in ([0], [0, 1, 2]):
        (file := tmp_path / "sweep.toml").write_text(f"{LEAK}{options}vary.seed = {seeds}")
        assert main([str(file), "--dry-run", "--json", "--out", str(tmp_path / "out")]) == 0
        plans.append(json.loads(capsys.readouterr().out))
    one, three = plans
    assert three["calls"] == 3 * one["calls"] == sum(each["calls"] for each in three["cells"]) > 0
    costs = [plan["models"][0]["estimated_cost_usd"] for plan in plans]
    assert costs[1] == pytest.approx(3 * costs[0], rel=0.05) != 0
    assert not (tmp_path / "out").exists()
