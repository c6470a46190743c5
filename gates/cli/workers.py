"""Passes the sources through the gate, on every core where there are several, and hands them over in order."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO

from gates.cli.copies import Copies, atomic_writer
from gates.cli.filters import LocatedFinding, Write, filter_source
from gates.cli.options import Job, gate_for
from gates.text.files import Source
from protocols.errors import InputError

__all__ = ["filter_sources"]

# Starting the workers takes about as long as the hybrid gate takes over this much.
_FEWEST_BYTES = 50_000


def filter_sources(
    job: Job, sources: Sequence[Source], copies: Copies | None, show: Write | None
) -> Iterator[Iterator[LocatedFinding]]:
    """Yield each source's findings. Going through them gives its text to `show`, or raises what went wrong with it."""
    if not _needs_workers(job, sources):
        yield from (_filter_one(job, source, copies, show) for source in sources)
        return

    from joblib import Parallel, delayed

    with tempfile.TemporaryDirectory() as scratch:
        # A worker cannot show its text in order, so it spools it to a file.
        spools = [Path(scratch, str(place)) if show else None for place in range(len(sources))]
        calls = (
            delayed(_filter_in_worker)(job, source, copies, spool)
            for source, spool in zip(sources, spools, strict=True)
        )
        for spool, outcome in zip(spools, Parallel(n_jobs=-1, return_as="generator")(calls), strict=True):
            yield _replay_worker(spool, show, *outcome)


def _needs_workers(job: Job, sources: Sequence[Source]) -> bool:
    """Whether the sources can be shared among processes, and are large enough to gain by it."""
    if len(sources) < 2:
        return False
    # A pipe can be read only by this process.
    if not all(source.path and (source.path.is_file() or source.path.is_dir()) for source in sources):
        return False
    return gate_for(job).light and sum(source.size for source in sources) >= _FEWEST_BYTES


def _filter_one(job: Job, source: Source, copies: Copies | None, show: Write | None) -> Iterator[LocatedFinding]:
    """Filter a source into its copy, or else to `show`, or else to nowhere."""
    if not copies:
        yield from filter_source(gate_for(job), source, job, show or (lambda *_: None))
        return
    with atomic_writer(copies.folder / source.relative, copies.drafts) as write:
        yield from filter_source(gate_for(job), source, job, write)


def _filter_in_worker(
    job: Job, source: Source, copies: Copies | None, spool: Path | None
) -> tuple[list[LocatedFinding], InputError | None]:
    """Filter a source, with what is to be shown going to `spool`. Return its findings, and any error that ended it."""
    findings: list[LocatedFinding] = []
    with ExitStack() as stack:
        show = partial(_write_to_spool, stack.enter_context(spool.open("wb"))) if spool else None
        try:
            findings += _filter_one(job, source, copies, show)
        except InputError as error:
            return findings, error
    return findings, None


def _write_to_spool(file: IO[bytes], text: str, encode: Callable[[str], bytes]) -> None:
    pickle.dump((text, encode(text)), file)


def _replay_worker(
    spool: Path | None, show: Write | None, findings: list[LocatedFinding], error: InputError | None
) -> Iterator[LocatedFinding]:
    """Show the text that a worker spooled, yield its findings, and raise its error if it had one."""
    if spool and show:
        with spool.open("rb") as file:
            while file.peek(1):
                text, data = pickle.load(file)
                show(text, lambda _, data=data: data)  # type: ignore[misc]
        spool.unlink()
    yield from findings
    if error:
        raise error
