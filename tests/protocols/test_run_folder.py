import json

import pytest

from protocols.errors import InputError
from protocols.records import Episode
from protocols.run_folder import Manifest, RunFolder


def manifest(revision="a", **config):
    return Manifest(command="game", seed=0, config={"rounds": 5, "keys": 4} | config, model_revisions={"m": revision})


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder(tmp_path / "run")
    with folder.writing(manifest()):
        folder.append(Episode(id=name, case={"text": "line\nbreak\u2028"}) for name in "abc")
        folder.write_summary([])
    return folder


def test_only_the_owner_can_read_it(folder):
    assert {path.stat().st_mode & 0o077 for path in (folder.path, *folder.path.iterdir())} == {0}


def test_a_torn_last_line_is_dropped(folder):
    with (folder.path / "episodes.jsonl").open("a") as file:
        file.write('{"id": "d", "ca')
    assert [episode.id for episode in folder.episodes()] == ["a", "b", "c"]
    folder.keep_first(2)
    folder.append([Episode(id="e", case={})])
    assert [episode.id for episode in folder.episodes()] == ["a", "b", "e"]


def test_a_damaged_line_is_named(folder):
    path = folder.path / "episodes.jsonl"
    path.write_text(path.read_text().replace('"id":"b"', "oops"))
    with pytest.raises(InputError, match="line 2"):
        list(folder.episodes())


@pytest.mark.parametrize(
    ("changed", "cause"),
    [(manifest(keys=8), "--keys was 4, now 8"), (manifest(rounds=4), "--rounds was 5"), (manifest("b"), "revision a")],
)
def test_another_configuration_is_refused_and_changes_nothing(folder, changed, cause):
    before = {path: path.read_bytes() for path in folder.path.glob("*.json*")}
    with pytest.raises(InputError, match=cause), folder.writing(changed, ["rounds"]):
        pass
    assert {path: path.read_bytes() for path in before} == before


def test_more_rounds_extend_it(folder):
    with folder.writing(manifest(rounds=9), ["rounds"]):
        pass
    assert (folder.manifest().config["rounds"], folder.summary()) == (5, [])  # Nothing was played.
    with folder.writing(manifest(rounds=9), ["rounds"]):
        folder.keep_first(1)
    assert folder.manifest().config["rounds"] == 9


def test_one_writer_at_a_time(folder):
    second = RunFolder(folder.path).writing(manifest())
    with folder.writing(manifest()), pytest.raises(InputError, match="Another run"), second:
        pass


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="other files"), RunFolder(tmp_path).writing(manifest()):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_run_that_played_nothing_does_not_claim_the_folder(tmp_path):
    folder = RunFolder(tmp_path)
    with folder.writing(manifest()):
        (folder.checkpoints / "word_space.safetensors").touch()
    with folder.writing(manifest(keys=8)):
        assert folder.manifest().config["keys"] == 8
        assert not any(folder.checkpoints.iterdir())


def test_a_newer_format_is_refused(folder):
    (folder.path / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer"):
        folder.manifest()
