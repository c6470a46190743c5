from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

from tests.clients.isolated import has_namespaces, run_scenario
from tests.clients.scenarios import INSTALLED

ROUTES = ("direct", "proxied")


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    """A function from a scenario's name and a route to its run. Each runs once, and the tests share it."""
    if not all((INSTALLED / kind / ".ready").exists() for kind in ("npm", "python")):
        pytest.skip("run make clients")
    if not has_namespaces():
        pytest.skip("the clients run only in a network namespace, which needs Linux, unshare and ip")

    @cache
    def run_both_routes(name):
        # A client spends much of its time waiting, and each run has a network of its own.
        folders = {route: tmp_path_factory.mktemp(f"{name}-{route}") for route in ROUTES}
        with ThreadPoolExecutor() as pool:
            return {route: pool.submit(run_scenario, name, route, folder) for route, folder in folders.items()}

    return lambda name, route: run_both_routes(name)[route].result()
