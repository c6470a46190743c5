"""The flags of `python -m gates`, and the job that they describe."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict
from pydantic_settings import CliPositionalArg

from protocols.errors import InputError
from protocols.text_files import read_text

if TYPE_CHECKING:
    from gates.gate import Gate

__all__ = ["Flags", "Job", "gate_for", "job_of"]

_MAX_OPTION_BYTES = 1_000_000


class Flags(BaseModel):
    """Mask the personal data in a text. With a key in SOTTOVOCE_MASK_KEY, a value has one pseudonym in every file."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    file: CliPositionalArg[list[Path]] = []
    """Files and folders. By default, standard input."""
    gate: str = "hybrid"
    """hybrid[:TAGGER][+judge[:MODEL]], a policy file, rules, rules-basic, classifier[:MODEL], gliner[:CHECKPOINT],
    gliner2[:CHECKPOINT], judge[:MODEL], lexical or module:Class. Add @0.3 to set the threshold."""
    action: Literal["mask", "block", "flag"] = "mask"
    """What to do with a text that has findings. A gate that only classifies blocks instead of masking."""
    types: str | None = None
    """The types to look for, between commas. By default all: name, sex, job_title, company, date_of_birth, ip_address,
    mac_address, phone, email, credit_card, ssn, address, secret, account_number, id_number."""
    jsonl: bool = False
    """Read one {"text": ..., "prompt": optional} a line, and write one {"text": ..., "findings": [...]} a line."""
    check: bool = False
    """Write no text. List each finding's place and type, and exit with status 1 if there is any."""
    out: Path | None = None
    """A new or empty folder for the masked copies, or one that was left unfinished. By default, standard output."""
    prompt: Path | None = None
    """A file with what the model was told. The hybrid gate follows the values in it."""
    allow: Path | None = None
    """A file of values that may pass, one on each line."""
    patterns: Path | None = None
    """A file of your own patterns, one TYPE=REGEX on each line."""


@dataclass(frozen=True)
class Job:
    """All that decides what becomes of a text, with the files of options read."""

    gate: str
    action: Literal["mask", "block", "flag"]
    types: str | None
    jsonl: bool
    prompt: str
    allow: tuple[str, ...]
    patterns: tuple[tuple[str, str], ...]


def job_of(flags: Flags) -> Job:
    """Read the files that the flags name."""
    prompt = read_text(flags.prompt, _MAX_OPTION_BYTES) if flags.prompt else ""
    allow, patterns = tuple(line for _, line in _lines(flags.allow)), []
    for number, line in _lines(flags.patterns):
        name, _, pattern = (part.strip() for part in line.partition("="))
        if not pattern:
            raise InputError(f"{flags.patterns}, line {number}: it is not TYPE=REGEX. Write it as in ticket=TCK-\\d+.")
        patterns.append((name, pattern))
    return Job(flags.gate, flags.action, flags.types, flags.jsonl, prompt, allow, tuple(patterns))


@lru_cache(1)
def gate_for(job: Job) -> "Gate":
    """The job's gate, loaded once in each process."""
    from gates.load import load_gate

    patterns = {name: [pattern for other, pattern in job.patterns if other == name] for name, _ in job.patterns}
    return load_gate(job.gate, job.action, allow=job.allow, patterns=patterns, types=job.types)


def _lines(path: Path | None) -> list[tuple[int, str]]:
    lines = read_text(path, _MAX_OPTION_BYTES).splitlines() if path else []
    return [(number, line.strip()) for number, line in enumerate(lines, start=1) if line.strip()[:2] not in ("", "# ")]
