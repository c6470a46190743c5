from contextlib import nullcontext

import pytest

from agents.cluster import Cluster
from agents.serving.hosts import InProcess


class _WithoutDashboard(InProcess):
    def post(self, name, title):
        pass


@pytest.fixture
def without_ray(monkeypatch):
    """A sweep's runs and endpoints stay in this process, for tests of which Ray is not the subject.

    It will not do for a remote model that two cells share, whose client belongs to the first cell's event loop.
    """
    for module in ("evals.sweep.playing", "environments.runner.run"):
        monkeypatch.setattr(f"{module}.RayHost", lambda _: nullcontext(_WithoutDashboard()))
        monkeypatch.setattr(f"{module}.ray_cluster", lambda _: nullcontext(Cluster(None, None, "")))
