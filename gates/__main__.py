"""The command `python -m gates`."""

import itertools
import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict
from pydantic_settings import CliPositionalArg

from protocols.command import run_command
from protocols.errors import InputError, RunError
from protocols.terminal import printable
from protocols.text_files import decode, read_bytes

if TYPE_CHECKING:
    from gates.gate import Gate, Screened

__all__ = ["main"]

_MAX_BYTES = 10_000_000
_MAX_JSONL_BYTES = 256_000_000
_BATCH = 64


class _Flags(BaseModel):
    """Mask the personal data in a text."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    file: CliPositionalArg[Path] = Path("-")
    """The text. By default, standard input."""
    gate: str = "rules"
    """rules, rules-basic, lexical, gliner[:CHECKPOINT], gliner2[:CHECKPOINT], judge[:MODEL] or module:Class.
    Add @0.3 to set the threshold."""
    action: Literal["mask", "block", "flag"] = "mask"
    """What to do with a text that has findings. A gate that only classifies blocks instead of masking."""
    jsonl: bool = False
    """Read one {"text": ...} a line, and write one {"text": ..., "findings": [...]} a line."""


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m gates", _Flags, _act, arguments)


def _act(flags: _Flags) -> None:
    from gates.catalog import load_gate

    source, limit = (
        "standard input" if str(flags.file) == "-" else flags.file,
        _MAX_JSONL_BYTES if flags.jsonl else _MAX_BYTES,
    )
    if isinstance(source, Path):
        text = decode(read_bytes(source, limit), source)
    gate = load_gate(flags.gate, flags.action)
    if not isinstance(source, Path):
        if len(data := sys.stdin.buffer.read(limit + 1)) > limit:
            raise InputError(f"Standard input is over the limit of {limit:,} bytes. Send it in parts.")
        text = decode(data, source)
    screened = _screen_lines(gate, list(_texts(text, source))) if flags.jsonl else _screen_text(gate, text)
    if errors := [each.error for each in screened if each.error]:
        raise RunError(f"The {gate.name} gate failed on {len(errors):,} of the texts, and blocked them: {errors[0]}.")


def _screen_text(gate: "Gate", text: str) -> Iterator["Screened"]:
    screened = gate.screen(text)
    _write(screened.text)
    if screened.blocked and not screened.error:
        print(printable(f"Blocked by {gate.name}, with a score of {screened.score:.2f}."), file=sys.stderr)
    elif gate.action == "flag":
        for finding in screened.findings:
            print(
                printable(f"{finding.type} at {finding.start} to {finding.end}: {finding.score:.2f}"), file=sys.stderr
            )
    yield screened


def _screen_lines(gate: "Gate", texts: Sequence[str]) -> Iterator["Screened"]:
    batches = (gate.screen_all(texts[start : start + _BATCH]) for start in range(0, len(texts), _BATCH))
    for screened in itertools.chain.from_iterable(batches):
        line = {"text": screened.text, "findings": [finding.model_dump() for finding in screened.findings]}
        more = {"blocked": screened.blocked, "error": screened.error}
        _write(json.dumps(line | {name: value for name, value in more.items() if value}) + "\n")
        yield screened


def _texts(lines: str, source: Path | str) -> Iterator[str]:
    for number, line in enumerate(re.split(r"\r\n?|\n", lines), start=1):
        if line.strip():
            try:
                text = json.loads(line.removeprefix("\ufeff"), strict=False)["text"]
            except (ValueError, KeyError, TypeError, RecursionError):
                text = None
            if not isinstance(text, str):
                raise InputError(f'{source}, line {number}: it is not a JSON object with a "text" string. Mend it.')
            yield text


def _write(text: str) -> None:
    """A pipe or a file gets the text as it is. A terminal gets its escapes spelt out."""
    if sys.stdout.isatty():
        sys.stdout.write(printable(text.replace("\r\n", "\n"), keep="\n\t"))
    else:
        sys.stdout.buffer.write(text.encode())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
