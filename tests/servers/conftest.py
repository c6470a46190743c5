from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def fetched():
    """Where `make servers` puts the servers."""
    if not (folder := Path(__file__).parents[2] / "build" / "servers").is_dir():
        pytest.skip("run make servers")
    return folder


@pytest.fixture(scope="session")
def files(fetched, model_files, tmp_path_factory):
    """llama-server, and SmolLM2 in its format."""
    from tests.servers.llama import write_gguf

    weights = write_gguf(model_files.folder, tmp_path_factory.mktemp("gguf") / "smollm2.gguf")
    return fetched / "llama" / "bin" / "llama-server", weights
