"""A baseline: the findings that have been accepted, as fingerprints that hold no value."""

import hashlib
import hmac
import re
from collections.abc import Sequence
from pathlib import Path

from protocols.errors import InputError
from protocols.files.text import read_text
from protocols.runtime.terminal import printable

__all__ = ["HEADING", "baseline_line", "make_fingerprints", "read_baseline"]

HEADING = "# Findings that python -m evals.audit accepts. Format version 1."

_MAX_BYTES = 256_000_000
_FINGERPRINT_LENGTH = 32
_LINE = re.compile(rf"([\da-f]{{{_FINGERPRINT_LENGTH}}})\b.*")


def make_fingerprints(record_digest: bytes, findings: Sequence[str]) -> list[str]:
    """Make a fingerprint for each finding of a record. It stays the same if the record moves to another file or line.

    A plain hash of a short record would give its SSN away in minutes of guessing, so the hash is a slow one.
    """
    key = hashlib.scrypt(record_digest, salt=b"sottovoce audit", n=2**13, r=8, p=1)
    return [hmac.new(key, finding.encode(), "sha256").hexdigest()[:_FINGERPRINT_LENGTH] for finding in findings]


def read_baseline(path: Path) -> set[str]:
    """Read the fingerprints in a baseline. What follows one on its line is for people, and is ignored."""
    fingerprints = set()
    for number, line in enumerate(read_text(path, _MAX_BYTES).splitlines(), start=1):
        line = line.strip().strip('"').lower()
        if match := _LINE.fullmatch(line):
            fingerprints.add(match[1])
        elif line and not line.startswith("#"):
            raise InputError(f"{path}, line {number}: it is no fingerprint. Write a baseline with --write-baseline.")
    return fingerprints


def baseline_line(fingerprint: str, place: str) -> str:
    """Write the line that accepts one finding. `place` tells people where the finding was."""
    return f"{fingerprint}  {printable(place)}\n"
