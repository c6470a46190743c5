from agents.local.files import fetch_model


def test_every_file_comes_from_the_commit_of_the_first(monkeypatch, tmp_path):
    def snapshot(repository, revision, **_):
        (folder := tmp_path / (revision or "newer")).mkdir()
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
            (folder / name).touch()
        return folder

    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, file, revision: tmp_path / "abc123" / file)
    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot)
    assert fetch_model("hf/nobody/nothing").revision == "abc123"
