"""Opens a log file, tells whether it is a table or a series of documents, and cuts it into entries."""

import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

from evals.audit.logs.documents import read_documents
from evals.audit.logs.entries import Entry
from evals.audit.logs.tables import find_log_header, read_rows
from gates.text.files import Source
from protocols.errors import InputError
from protocols.files.tables import read_table

__all__ = ["read_entries"]

# A table's header is looked for in so many characters at the start of a file.
_HEAD_CHARACTERS = 65_536


def read_entries(source: Source, is_known_column: Callable[[str], bool]) -> Iterator[Entry]:
    """Yield a file's entries in order. Raises InputError where the file cannot be read any further."""
    if source.path and source.path.suffix.lower() == ".parquet":
        yield from _read_parquet(source.path, source.name, is_known_column)
        return
    with source.opened(unzip=True) as text:
        blocks = _with_unix_newlines(text.blocks())
        head = ""
        for block in blocks:
            head += block
            if len(head) >= _HEAD_CHARACTERS:
                break
        head = head.removeprefix("\ufeff")
        header = find_log_header(list(io.StringIO(head)), is_known_column, source.name)
        all_blocks = itertools.chain([head], blocks)
        if header:
            yield from read_rows(all_blocks, header, source.name)
        else:
            yield from read_documents(all_blocks, source.name)


def _read_parquet(path: Path, name: str, is_known_column: Callable[[str], bool]) -> Iterator[Entry]:
    """Yield an entry for each row. The file has no lines, so a row's number stands for its line."""
    if not find_spec("pyarrow"):
        raise InputError(f"{name} is a Parquet file, which needs pyarrow. Run: pip install pyarrow")
    for row in read_table(path, is_known_column, "a text"):
        number = int(row.place.split()[1])
        cells_as_json = json.loads(json.dumps(row.cells, default=str))
        yield Entry(number, cells_as_json)


def _with_unix_newlines(blocks: Iterable[str]) -> Iterator[str]:
    """Yield the blocks with every line ending as a line feed, even one that is cut between two blocks."""
    decoder = io.IncrementalNewlineDecoder(None, translate=True)
    for block in blocks:
        yield decoder.decode(block)
    yield decoder.decode("", final=True)
