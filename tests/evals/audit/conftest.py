from functools import lru_cache

import jinja2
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


@pytest.fixture(scope="package", autouse=True)
def compiled_templates():
    """Compiling the report's templates takes longer than most of these audits, so each is compiled once."""
    compile_template, compiled = jinja2.Environment.compile, {}

    def compile_once(environment, source, *arguments):
        if source not in compiled:
            compiled[source] = compile_template(environment, source, *arguments)
        return compiled[source]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jinja2.Environment, "compile", compile_once)
        yield


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
