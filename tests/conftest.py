"""Fixtures that are costly enough to share: the real model and one Ray cluster."""

import gc
from contextlib import ExitStack, chdir, nullcontext
from pathlib import Path

import psutil
import pytest
from filelock import FileLock
from hypothesis import settings

from agents.cluster import Cluster, ray_cluster
from agents.local.files import fetch_model
from agents.serving.hosts import InProcess
from protocols.files.weights import DEFAULT_MODEL

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# With every library loaded in one process, a full collection takes a second. This makes them rare.
gc.set_threshold(50_000)
gc.disable()  # Until the tests are collected, and all that they import is frozen.
LOADED = {}
"""Holds the real model, which is loaded once in each worker."""
END_OF_TURN = 2
HERE = Path(__file__).parent
# All their tests need a language model or its tokenizer, a cluster, a provider's SDK, another program or long training.
SLOW = (
    "agents/local", "agents/decoding", "agents/remote/test_conformance.py", "servers", "clients", "training/lora",
    "test_stored.py", "environments/test_learners.py", "environments/runner/test_loop.py",
    "environments/password_game/test_game.py", "environments/password_game/test_drafts.py",
)  # fmt: skip
# Workers take whole files in order, so the long ones go first.
OWN_RAY = {"test_cluster.py", "test_processes.py"}
LONGEST = {"test_llama.py", "test_commands.py", "test_real_runs.py", "test_remote_runs.py"}


def pytest_ignore_collect(collection_path, config):
    """`make quick` does not even import these."""
    left_out = config.getoption("markexpr") == "not slow" and collection_path in {HERE / each for each in SLOW}
    return left_out or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark what `make quick` leaves out. The files that use the shared Ray come last, since it costs while it idles."""
    on_ray = {item.path for item in items if "cluster" in item.fixturenames}
    slow_paths = tuple(str(HERE / path) for path in SLOW)
    for item in items:
        is_listed = str(item.path).startswith(slow_paths)
        if is_listed or {"model_files", "cluster", "lexical_weights", "gliner_weights"} & {*item.fixturenames}:
            item.add_marker(pytest.mark.slow)
    gc.freeze()
    # Counting walks every frozen object, which each gate would then wait for as it loads.
    frozen = gc.get_freeze_count()
    gc.get_freeze_count = lambda: frozen
    gc.enable()
    items.sort(key=lambda item: (item.path.name not in OWN_RAY, item.path in on_ray, item.path.name not in LONGEST))


@pytest.fixture(scope="session", autouse=True)
def no_real_provider():
    """Whatever the user has set, no test spends their money or calls out."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "SERVER_API_KEY"):
            patch.delenv(variable, raising=False)
        yield


@pytest.fixture(autouse=True)
def no_model_left_behind():
    """A dropped model waits for a full collection. Left to pile up, they fill the machine, and Ray kills actors."""
    before = psutil.Process().memory_info().rss
    yield
    if psutil.Process().memory_info().rss - before > 250e6:
        from agents.local.loading import free_memory

        free_memory()


@pytest.fixture(scope="session")
def model_files():
    return fetch_model(DEFAULT_MODEL)


@pytest.fixture(scope="session")
def local_model(model_files):
    from agents.local.model import LocalModel

    return LOADED.get("model") or LOADED.setdefault("model", LocalModel(model_files.folder))


@pytest.fixture(scope="session", params=["llama", "granite"])
def small_files(request, model_files, tmp_path_factory):
    """Llama takes the lean forward pass, and Granite its own layers."""
    return tiny_model(request.param, model_files, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="session")
def tiny(model_files, tmp_path_factory):
    """The name of a tiny model, for tests of which the model is not the subject."""
    return tiny_model("llama", model_files, tmp_path_factory.mktemp("tiny")).name


@pytest.fixture(scope="session")
def terse(model_files, tmp_path_factory):
    """The name of a tiny model that ends its replies by itself, after a few tokens and at different lengths."""
    return tiny_model("llama", model_files, tmp_path_factory.mktemp("terse"), ends=True).name


def tiny_model(kind, model_files, folder, ends=False):
    """A tiny random chat model with the real tokenizer."""
    import shutil

    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = AutoConfig.for_model(kind, vocab_size=49152, num_hidden_layers=3, initializer_range=0.3, **sizes)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config)
    if ends:  # The end of a turn is then the likeliest token after about one state in five.
        model.lm_head.weight.data[END_OF_TURN] *= 12
    model.save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
        shutil.copyfile(model_files.folder / name, folder / name)
    return fetch_model(f"hf/{folder}")


@pytest.fixture(scope="session")
def space(local_model):
    return local_model.word_space()


@pytest.fixture(scope="session")
def cluster():
    """Its workers import from the folder that it starts in, and the first test to ask for it may be in another."""
    with ExitStack() as running:
        with chdir(HERE.parent):
            started = running.enter_context(ray_cluster())
        yield started


@pytest.fixture
def in_process(monkeypatch):
    """Runs build their casts here, where the libraries are loaded. A sweep's endpoints are still actors."""
    from agents.local.model import LocalModel

    def load_once(folder, adapters=()):
        if adapters or DEFAULT_MODEL.rpartition("/")[2] not in str(folder):
            return LocalModel(folder, adapters)
        return LOADED.get("model") or LOADED.setdefault("model", LocalModel(folder))

    monkeypatch.setattr("agents.local.model.LocalModel", load_once)
    monkeypatch.setattr("environments.runner.run.RayHost", lambda _: nullcontext(InProcess()))
    monkeypatch.setattr("environments.runner.run.ray_cluster", lambda _: nullcontext(Cluster(None, None, "")))


@pytest.fixture(scope="session")
def lexical_weights(tmp_path_factory):
    from gates.train import TrainConfig, train

    return train(TrainConfig(gate="lexical", out=tmp_path_factory.mktemp("lexical") / "lexical.json"))


@pytest.fixture(scope="session")
def gliner_weights(tmp_path_factory, worker_id):
    """A real GLiNER of one layer, trained for a few steps on a user's file that marks email addresses only."""
    import json

    from transformers import AutoModel, AutoTokenizer

    from gates.data.generator import Generator
    from gates.train import TrainConfig, train
    from gates.weights import ENCODER

    # The workers share it, so that it is trained once.
    base, generator = tmp_path_factory.getbasetemp(), Generator("training", 0)
    folder = base if worker_id == "master" else base.parent
    with FileLock(folder / "gliner.lock"):
        if not (folder / "gliner").exists():
            with (folder / "emails.jsonl").open("w") as file:
                for _ in range(200):
                    text = generator.harmless("email") + generator.sentence("email")
                    spans = [{"label": "EMAIL", "value": text.value(span), "start": span.start} for span in text.spans]
                    print(json.dumps({"source_text": text.text, "privacy_mask": spans}), file=file)
            encoder = folder / "encoder"
            AutoTokenizer.from_pretrained(ENCODER).save_pretrained(encoder)
            AutoModel.from_pretrained(ENCODER, num_hidden_layers=1).save_pretrained(encoder)
            data = str(folder / "emails.jsonl")
            train(TrainConfig(gate="gliner", data=data, encoder=str(encoder), steps=30, out=folder / "gliner"))
    return folder / "gliner"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty folder in place of the user's cache of replies."""
    monkeypatch.setattr("agents.serving.endpoints.cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache" / "responses"


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("agents.remote.client._BACKOFF", lambda _: 0)
