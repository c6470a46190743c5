from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def fetched():
    """Where `make test-servers` puts the servers."""
    if not (folder := Path(__file__).parents[2] / "build" / "servers").is_dir():
        pytest.skip("run make test-servers")
    return folder
