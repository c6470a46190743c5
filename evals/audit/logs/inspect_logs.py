"""Reads the logs of Inspect, the evaluation framework, as JSON or as .eval archives. A sample is a record."""

import io
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from evals.audit.logs.entries import MAX_CHARACTERS, Entry
from evals.audit.logs.json_data import JSON, line_of
from evals.audit.logs.record import Record
from evals.audit.logs.transcripts import Transcript
from protocols.errors import InputError
from protocols.wire.pieces import Json
from protocols.wire.pieces import Path as FieldPath
from protocols.wire.transcripts import LAYOUTS

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["archive_records", "inspect_records", "is_inspect_log"]

_LAYOUTS = LAYOUTS["inspect"]
_ATTACHMENT = "attachment://"
# The number that the zip format gives this method of compression.
_ZSTANDARD = 93
# A member's local header ends with the lengths of its name and of its extra field.
_LOCAL_HEADER = struct.Struct("<26xHH")


def is_inspect_log(entry: Any) -> bool:
    """Whether an entry is a whole log in Inspect's JSON."""
    return isinstance(entry, dict) and isinstance(entry.get("eval"), dict) and "task" in entry["eval"]


def inspect_records(entry: Entry, first_sample: int = 0) -> Iterator[Record]:
    """Yield a record for each sample. The log's header goes with the first, or is a record itself if there is none."""
    header = dict(entry.content)
    samples = header.pop("samples") if isinstance(header.get("samples"), list) else []
    if samples:
        header.pop("reductions", None)  # These repeat the samples' scores.
    transcript = Transcript()
    if header:
        transcript.add(header, (), entry.line, _LAYOUTS["header"], is_rest_audited=True)
    for number, sample in enumerate(samples, first_sample):
        _add_sample(transcript, sample, ("samples", number), line_of(sample, entry.line))
        yield from transcript.close()
        transcript = Transcript()
    yield from transcript.close()


def _add_sample(transcript: Transcript, sample: Any, path: FieldPath, line: int) -> None:
    """Add a sample and each of its events to the transcript's current record."""
    if not isinstance(sample, dict):
        transcript.add(sample, path, line, {}, is_rest_audited=True)
        return
    attachments = sample.get("attachments")
    sample = _resolve(sample, attachments if isinstance(attachments, dict) else {})
    events = sample.pop("events") if isinstance(sample.get("events"), list) else []
    transcript.add(sample, path, line, _LAYOUTS["sample"], is_rest_audited=True)
    for index, event in enumerate(events):
        kind = event.get("event") if isinstance(event, dict) else None
        layout = _LAYOUTS.get(f"event.{kind}", {})
        transcript.add(event, (*path, "events", index), line, layout, is_rest_audited=True)


def _resolve(node: Any, attachments: Mapping[str, Any]) -> Any:
    """Copy JSON data with each attachment in place of its reference, and encrypted reasoning as providers write it."""
    if isinstance(node, str) and node.startswith(_ATTACHMENT):
        return attachments.get(node.removeprefix(_ATTACHMENT), node)
    if isinstance(node, list):
        return [_resolve(item, attachments) for item in node]
    if not isinstance(node, dict):
        return node
    members = {key: _resolve(child, attachments) for key, child in node.items()}
    if members.get("type") == "reasoning" and members.get("redacted") is True:
        members["encrypted_content"] = members.pop("reasoning", None)
    return members


def archive_records(path: Path, name: str) -> Iterator[Record]:
    """Yield the records of an .eval archive, or raise InputError. A sample's number stands for its line."""
    for entry in _archive_entries(path, name):
        yield from inspect_records(entry, first_sample=entry.line - 1)


def _archive_entries(path: Path, name: str) -> Iterator[Entry]:
    """Yield each sample of an archive as a log of its own. The first has the header too."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
            samples = [member for member in members.values() if member.filename.startswith("samples/")]
            header = members.get("header.json") or members.get("_journal/start.json")
            if header is None:
                raise InputError(f"{name} is not a log of Inspect. Unpack it, and audit its files.")
            log: Json = dict(_read_member(file, archive, header, name))
            for number, sample in enumerate(samples, start=1):
                yield Entry(number, log | {"samples": [_read_member(file, archive, sample, name)]})
                log = {}
            if not samples:
                # A log that was written without its samples still has their scores.
                for filename, member in members.items():
                    if member != header:
                        log[filename] = _read_member(file, archive, member, name)
                yield Entry(1, log)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} is a damaged .eval file. Write it again.") from error


def _read_member(file: IO[bytes], archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> Any:
    """Parse one JSON file of an archive."""
    if member.file_size > MAX_CHARACTERS:
        raise InputError(f"{name} has a sample over the limit of {MAX_CHARACTERS:,} bytes.")
    data = _decompress(file, member) if member.compress_type == _ZSTANDARD else archive.read(member)
    return JSON.decode(data.decode())


def _decompress(file: IO[bytes], member: zipfile.ZipInfo) -> bytes:
    """Read a member that is compressed with Zstandard, as Inspect's are. `zipfile` can only from Python 3.14 on."""
    file.seek(member.header_offset)
    name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    file.seek(name_length + extra_length, io.SEEK_CUR)
    compressed_data = file.read(member.compress_size)
    try:
        data = zstd.ZstdFile(io.BytesIO(compressed_data)).read(member.file_size)
    except (zstd.ZstdError, EOFError) as error:
        raise zipfile.BadZipFile from error
    if zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile
    return data
