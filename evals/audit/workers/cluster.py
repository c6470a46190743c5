"""Screens records in actors on a Ray cluster. No other module of the audit needs Ray or the rest of the lab."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from agents.cluster import ray_cluster
from agents.serving.file_transfer import local_copy
from agents.serving.gpus import equal_share
from agents.serving.hosts import RayHost
from environments.runner.progress import ProgressDisplay
from evals.audit.logs.records import Record
from evals.audit.screening import Auditor, ScreenedRecord
from evals.audit.workers.job import Job, Worker

__all__ = ["start_actors"]


@contextmanager
def start_actors(
    job: Job, count: int, light: bool, address: str | None, folder: Path, quiet: bool
) -> Iterator[Sequence[Worker]]:
    """Provide workers for the length of the block. Those of a gate that is not `light` share the GPUs."""
    with ray_cluster(address) as cluster, RayHost(folder.resolve().name) as host:
        ProgressDisplay({}, quiet).announce(cluster)
        share = 0.0 if light else equal_share(host.gpus(), [], count, count)
        yield [host.spawn(_Actor, f"eval:{number}", job, gpu_share=share, place="apart") for number in range(count)]


class _Actor:
    """Screens records on any node. When the first come, it fetches the gate's weights from the driver's node."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._loading: asyncio.Future[Auditor] | None = None

    async def screen(self, records: Sequence[Record]) -> list[ScreenedRecord]:
        if self._loading is None:
            self._loading = asyncio.ensure_future(asyncio.to_thread(self._load))
        auditor = await self._loading
        return await auditor.screen(records)

    def _load(self) -> Auditor:
        spec = self._job.spec
        if spec.weights:
            spec = replace(spec, weights=local_copy(spec.weights))
        return replace(self._job, spec=spec).load_auditor()
