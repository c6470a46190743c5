"""The flags of `python -m gates`, and the job that they describe."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import BaseModel, ConfigDict
from pydantic_settings import CliPositionalArg

from gates.policy.file import PolicyFile, read_policy_file
from protocols.errors import InputError
from protocols.files.documents import read_document
from protocols.files.text import read_text

if TYPE_CHECKING:
    from gates.gate import Gate
    from gates.overrides import Overrides

__all__ = ["Changes", "Flags", "GateFlags", "Job", "OverrideFlags", "gate_for", "job_of"]

_MAX_OPTION_BYTES = 1_000_000


class OverrideFlags(BaseModel):
    """What every command with a gate takes, to change what the gate finds."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)
    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {"what to mask": ("types", "allow", "patterns", "private")}

    policy: Path | None = None
    """A TOML file of types, your own rules, values that may pass, and fields that are always or never masked."""
    types: str | None = None
    """The types to look for, between commas. By default all: name, sex, job_title, company, date_of_birth, ip_address,
    mac_address, phone, email, credit_card, ssn, address, secret, account_number, id_number."""
    allow: Path | None = None
    """A file of values that may pass, one on each line."""
    patterns: Path | None = None
    """A file of your own patterns, one TYPE=REGEX on each line."""
    private: Path | None = None
    """A JSON or TOML file of a profile's private fields, of any type, whose values are masked too."""

    def changes(self) -> "Changes":
        """Read the files that the flags name."""
        allow = tuple(line for _, line in _read_lines(self.allow))
        patterns = _read_patterns(self.patterns)
        private = json.dumps(read_document(self.private, _MAX_OPTION_BYTES)) if self.private else None
        policy = read_policy_file(self.policy) if self.policy else None
        return Changes(self.types, allow, patterns, private, policy)


@dataclass(frozen=True)
class Changes:
    """What the flags of `OverrideFlags` say, with their files read, so that it can be sent to another process."""

    types: str | None = None
    allow: tuple[str, ...] = ()
    patterns: tuple[tuple[str, str], ...] = ()
    private: str | None = field(default=None, repr=False)
    """The profile of private fields, as JSON."""
    policy: PolicyFile | None = None

    def overrides(self) -> "Overrides":
        """Build the gate's overrides. Raises InputError for an unknown type, a bad pattern or a bad policy."""
        from gates.overrides import Overrides

        patterns_by_type: dict[str, list[str]] = {}
        for name, pattern in self.patterns:
            patterns_by_type.setdefault(name, []).append(pattern)
        overrides = Overrides(self.allow, patterns_by_type, self.types, self.policy)
        return overrides.with_profile(json.loads(self.private)) if self.private else overrides


class GateFlags(OverrideFlags):
    """What a command with one gate takes."""

    gate: str = "hybrid"
    """hybrid[:TAGGER][+judge[:MODEL]], a calibration, rules, rules-basic, classifier[:MODEL], gliner[:CHECKPOINT],
    gliner2[:CHECKPOINT], judge[:MODEL], lexical or module:Class. Add @0.3 to set the threshold."""


class Flags(GateFlags):
    """Mask the personal data in a text. With a key in SOTTOVOCE_MASK_KEY, a value has one pseudonym in every file."""

    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "what to mask": ("prompt",),
        "input and output": ("action", "jsonl"),
    }

    file: CliPositionalArg[list[Path]] = []
    """Files and folders. By default, standard input."""
    action: Literal["mask", "block", "flag"] = "mask"
    """What to do with a text that has findings. A gate that only classifies blocks instead of masking."""
    jsonl: bool = False
    """Read one {"text": ..., "prompt": optional} a line, and write one {"text": ..., "findings": [...]} a line."""
    check: bool = False
    """Write no text. List each finding's place and type, and exit with status 1 if there is any."""
    explain: bool = False
    """List each finding with the rule or the model that made it: on standard error, or with --check in its list."""
    out: Path | None = None
    """A new or empty folder for the masked copies, or one that was left unfinished. By default, standard output."""
    prompt: Path | None = None
    """A file with what the model was told. The hybrid gate follows the values in it."""


@dataclass(frozen=True)
class Job:
    """All that decides what becomes of a text, with the files of options read."""

    gate: str
    changes: Changes
    action: Literal["mask", "block", "flag"] = "mask"
    jsonl: bool = False
    prompt: str = ""
    explain: bool = False


def job_of(flags: Flags) -> Job:
    """Make the job that the flags describe, reading the files that they name."""
    prompt = read_text(flags.prompt, _MAX_OPTION_BYTES) if flags.prompt else ""
    return Job(flags.gate, flags.changes(), flags.action, flags.jsonl, prompt, flags.explain)


@lru_cache(1)
def gate_for(job: Job) -> "Gate":
    """The job's gate, loaded once in each process."""
    from gates.catalog import find_gate
    from gates.load import start_gate
    from gates.masks import mask_key

    overrides = job.changes.overrides()
    key = mask_key()
    return start_gate(find_gate(job.gate), job.action, overrides, key)


def _read_patterns(path: Path | None) -> tuple[tuple[str, str], ...]:
    """Read the type and the regular expression on each line of a file of patterns."""
    patterns = []
    for number, line in _read_lines(path):
        name, _, pattern = line.partition("=")
        if not pattern:
            raise InputError(f"{path}, line {number}: it is not TYPE=REGEX. Write it as in ticket=TCK-\\d+.")
        patterns.append((name.strip(), pattern.strip()))
    return tuple(patterns)


def _read_lines(path: Path | None) -> list[tuple[int, str]]:
    """Read a file's lines with their numbers, without blank lines and comments."""
    if not path:
        return []
    lines = [line.strip() for line in read_text(path, _MAX_OPTION_BYTES).splitlines()]
    return [(number, line) for number, line in enumerate(lines, start=1) if line and not line.startswith("# ")]
