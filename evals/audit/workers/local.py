"""Screens records in processes on this machine."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager

from evals.audit.logs.records import Record
from evals.audit.screening import Auditor, ScreenedRecord
from evals.audit.workers.job import Job, Worker
from gates.gate import Gate
from protocols.errors import RunError
from protocols.runtime.blocking import run_blocking

__all__ = ["start_processes"]


# With more workers than this, reading the log is work enough for the first process.
_MOST_WITH_THIS_PROCESS = 4


@contextmanager
def start_processes(job: Job, count: int, gate: Gate) -> Iterator[Sequence[Worker]]:
    """Provide workers for the length of the block. If they are few, one is this process, which has loaded `gate`."""
    in_this_process = [Auditor(gate, job.options)] if count <= _MOST_WITH_THIS_PROCESS else []
    pool_size = count - len(in_this_process)
    if not pool_size:
        yield in_this_process
        return
    # Unlike the standard library's processes, these do not run the caller's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(pool_size, initializer=_tie_to_parent, initargs=(os.getpid(),))
    try:
        in_pool = [_PoolWorker(pool, job)] * pool_size
        yield [*in_pool, *in_this_process]
    finally:
        pool.shutdown(kill_workers=True)


class _PoolWorker:
    """Hands records to whichever process of a pool is free."""

    def __init__(self, pool: Executor, job: Job) -> None:
        self._pool = pool
        self._job = job

    async def screen(self, records: Sequence[Record]) -> list[ScreenedRecord]:
        try:
            return await asyncio.wrap_future(self._pool.submit(_screen_in_worker, self._job, records))
        except BrokenExecutor as error:
            raise RunError("A process of the audit died. If memory ran out, lower --eval-actors.") from error


def _tie_to_parent(parent: int) -> None:
    """Make a new worker end when its parent does. It would otherwise wait for ever for a parent that was killed."""

    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent says that the audit was stopped, and ends its workers.
    if os.name == "posix":
        threading.Thread(target=exit_with_parent, daemon=True).start()


_auditor: Auditor | None = None


def _screen_in_worker(job: Job, records: Sequence[Record]) -> list[ScreenedRecord]:
    """Screen records in a process of the pool. It serves one job, so it loads its gate once."""
    global _auditor
    if _auditor is None:
        _auditor = job.load_auditor()
    return run_blocking(_auditor.screen(records))
