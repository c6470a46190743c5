"""Hands records to the workers in batches, and collects the results in the order of the logs."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from evals.audit.logs.records import Record
from evals.audit.screening import ScreenedRecord
from evals.audit.workers.job import Worker

__all__ = ["screen_in_order"]

# A batch ends at either size. It is then worth sending to another process, and still takes little memory.
_BATCH_RECORDS = 200
_BATCH_CHARACTERS = 100_000
# A worker has the next batch waiting while it screens one.
_BATCHES_PER_WORKER = 2


async def screen_in_order(
    workers: Sequence[Worker],
    records: Iterator[tuple[str, Record]],
    on_record: Callable[[str, ScreenedRecord], None],
    on_batch: Callable[[], None],
) -> None:
    """Screen records, each of which comes with its file's name, and call `on_record` with each result.

    Only a few batches are under way at once, so memory does not grow with the logs.
    """
    under_way: deque[tuple[Sequence[str], asyncio.Future[list[ScreenedRecord]]]] = deque()

    async def finish_oldest() -> None:
        files, results = under_way.popleft()
        for file, result in zip(files, await results, strict=True):
            on_record(file, result)
        on_batch()

    for worker, batch in zip(itertools.cycle(workers), _make_batches(records), strict=False):
        files, batch_records = zip(*batch, strict=True)
        under_way.append((files, asyncio.ensure_future(worker.screen(batch_records))))
        if len(under_way) >= _BATCHES_PER_WORKER * len(workers):
            await finish_oldest()
    while under_way:
        await finish_oldest()


def _make_batches(records: Iterator[tuple[str, Record]]) -> Iterator[list[tuple[str, Record]]]:
    """Group the records, in order, into batches of bounded size."""
    batch = []
    characters = 0
    for file, record in records:
        batch.append((file, record))
        characters += sum(len(text.text) for text in (*record.texts, *record.prompt_texts, *record.context))
        characters += sum(map(len, record.history))
        if len(batch) == _BATCH_RECORDS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch = []
            characters = 0
    if batch:
        yield batch
