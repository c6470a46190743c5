"""Passes the sources through the gate, on every core where there are several, and hands them over in order."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from gates.cli.copies import Copies, written_whole
from gates.cli.filters import Found, Write, filter_source
from gates.cli.options import Job, gate_for
from gates.text.files import Source
from protocols.errors import InputError

__all__ = ["filtered"]

# Starting the workers takes about as long as the hybrid gate takes over this much.
_FEWEST_BYTES = 50_000


def filtered(
    job: Job, sources: Sequence[Source], copies: Copies | None, show: Write | None
) -> Iterator[Iterator[Found]]:
    """For each source, its findings. Going through them gives its text to `show`, or raises what went wrong with it."""
    # A pipe can be read only by this process.
    shared = len(sources) > 1 and all(each.path and (each.path.is_file() or each.path.is_dir()) for each in sources)
    if not (shared and gate_for(job).light and sum(source.size for source in sources) >= _FEWEST_BYTES):
        yield from (_filter(job, source, copies, show) for source in sources)
        return

    from joblib import Parallel, delayed

    with tempfile.TemporaryDirectory() as scratch:
        spools = [Path(scratch, str(place)) if show else None for place in range(len(sources))]
        calls = (delayed(_in_worker)(job, source, copies, spool) for source, spool in zip(sources, spools, strict=True))
        for spool, outcome in zip(spools, Parallel(n_jobs=-1, return_as="generator")(calls), strict=True):
            yield _replayed(spool, show, *outcome)


def _filter(job: Job, source: Source, copies: Copies | None, show: Write | None) -> Iterator[Found]:
    if not copies:
        yield from filter_source(gate_for(job), source, job, show or (lambda *_: None))
        return
    with written_whole(copies.folder / source.relative, copies.drafts) as write:
        yield from filter_source(gate_for(job), source, job, write)


def _in_worker(
    job: Job, source: Source, copies: Copies | None, spool: Path | None
) -> tuple[list[Found], InputError | None]:
    found: list[Found] = []
    with spool.open("wb") if spool else tempfile.TemporaryFile() as file:
        try:
            found += _filter(
                job, source, copies, (lambda text, encode: pickle.dump((text, encode(text)), file)) if spool else None
            )
        except InputError as error:
            return found, error
    return found, None


def _replayed(spool: Path | None, show: Write | None, found: list[Found], error: InputError | None) -> Iterator[Found]:
    if spool and show:
        with spool.open("rb") as file:
            while file.peek(1):
                text, data = pickle.load(file)
                show(text, lambda _, data=data: data)  # type: ignore[misc]
        spool.unlink()
    yield from found
    if error:
        raise error
