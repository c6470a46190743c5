"""A baseline: the findings that have been accepted, as fingerprints that hold no value."""

import hashlib
import hmac
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from protocols.errors import InputError
from protocols.files.text import read_text

__all__ = ["HEADING", "baseline_text", "fingerprints", "read_baseline"]

HEADING = "# Findings that python -m evals.audit accepts. Format version 1."

_MAX_BYTES = 256_000_000
_LINE = re.compile(r"([\da-f]{32})\b.*")


def fingerprints(record: bytes, findings: Sequence[str]) -> list[str]:
    """Each rests on the digest of the whole record, and on neither its file nor its line.

    A plain hash of a short record would give its SSN away in minutes of guessing, so the hash is a slow one.
    """
    key = hashlib.scrypt(record, salt=b"sottovoce audit", n=2**13, r=8, p=1)
    return [hmac.new(key, each.encode(), "sha256").hexdigest()[:32] for each in findings]


def read_baseline(path: Path) -> set[str]:
    """What follows a fingerprint on its line is for people."""
    accepted = set()
    for number, line in enumerate(read_text(path, _MAX_BYTES).splitlines(), start=1):
        if found := _LINE.fullmatch(line := line.strip().strip('"').lower()):
            accepted.add(found[1])
        elif line and not line.startswith("#"):
            raise InputError(f"{path}, line {number}: it is no fingerprint. Write a baseline with --write-baseline.")
    return accepted


def baseline_text(lines: Iterable[tuple[str, str]]) -> Iterable[str]:
    """From each fingerprint, and where its finding was."""
    yield f"{HEADING}\n"
    yield from (f"{fingerprint}  {place}\n" for fingerprint, place in lines)
