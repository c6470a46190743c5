from functools import lru_cache

import pytest

from evals.audit import run


@pytest.fixture(scope="package", autouse=True)
def one_gate():
    """Loading the tagger takes longer than any of these audits."""
    from gates import load

    detector, loaded = load._detector, {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            load, "_detector", lambda spec: loaded.get(spec.name) or loaded.setdefault(spec.name, detector(spec))
        )
        patch.setattr(run, "find_gate", lru_cache(run.find_gate))
        yield


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
