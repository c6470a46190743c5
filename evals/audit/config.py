"""The options of an audit."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, cast, get_args

from pydantic import BaseModel, Field

from gates.cli.options import GateFlags
from protocols.errors import InputError
from protocols.runtime.options import Listed
from protocols.wire.pieces import Part, plain_name

__all__ = ["AuditConfig", "LogOptions"]


class LogOptions(BaseModel, use_attribute_docstrings=True):
    """The options of every command that reads logs."""

    fields: Listed[str] = ()
    """Other fields of the log, as PART=FIELD between commas: prompt=ticket.body,thinking=debug.cot. The parts are
    prompt, thinking, steps, answer, tool_call and other."""
    show_values: bool = False
    """Put the values that were found into the output and the report."""

    def field_parts(self) -> dict[str, Part]:
        """Read --fields into the part of each field.

        A field is known by its keys, made plain and joined from the top down. Indexes into lists are left out.
        """
        parts = {}
        for assignment in self.fields:
            part, _, name = (half.strip() for half in assignment.partition("="))
            steps = [plain_name(step) for step in name.split(".") if not step.isdecimal()]
            if part not in get_args(Part) or not any(steps):
                choices = ", ".join(get_args(Part))
                raise InputError(f"--fields has {assignment!r}. Write PART=FIELD, with one of {choices}.")
            parts["".join(steps)] = cast(Part, part)
        return parts


class AuditConfig(LogOptions, GateFlags):
    """Find the personal data in logs of a model's calls: all text in them that is not known to be the prompt."""

    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "main options": ("gate", "policy", "prompts", "show_values", "fail_above", "out"),
        "what is looked for": ("types", "allow", "patterns", "private", "fields"),
        "continuous integration": ("baseline", "write_baseline", "sarif"),
        "large logs": ("eval_actors", "address"),
    }

    logs: list[Path] = Field(min_length=1)
    """Files and folders. - is standard input."""
    prompts: bool = False
    """Also audit prompts and tool results, as the parts prompt and tool_result."""
    fail_above: float = Field(0.0, ge=0, le=1)
    """Exit with status 1 if a larger share of the records has a finding. 1 only reports."""
    out: Path | None = None
    """A folder for the report, which is new or holds an earlier audit. By default, one in runs/."""
    sarif: Path | None = None
    """Also write the findings to this file, as SARIF."""
    baseline: Path | None = None
    """A file of accepted findings, which are not counted."""
    write_baseline: Path | None = None
    """Accept all that this audit finds, and write it to this file."""
    eval_actors: int | None = Field(None, ge=1, le=256)
    """How many processes screen the records, or with --address how many actors. By default one for each core, and
    one in all for a small log."""
    address: str | None = None
    """HOST:PORT of a running Ray cluster, to screen the records there. By default, the audit uses no Ray."""
