"""The command `python -m gates`."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict
from pydantic_settings import CliPositionalArg

from gates.text.files import Source, find_sources
from protocols.command import run_command
from protocols.errors import CheckFailed, InputError
from protocols.paths import user_path
from protocols.terminal import printable
from protocols.text_files import read_text

if TYPE_CHECKING:
    from gates.gate import Gate

__all__ = ["main"]

_MAX_OPTION_BYTES = 1_000_000


class _Flags(BaseModel):
    """Mask the personal data in a text."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    file: CliPositionalArg[list[Path]] = []
    """Files and folders. By default, standard input."""
    gate: str = "hybrid"
    """hybrid, hybrid+judge[:MODEL], a policy file, rules, rules-basic, lexical, gliner[:CHECKPOINT],
    gliner2[:CHECKPOINT], judge[:MODEL] or module:Class. Add @0.3 to set the threshold."""
    action: Literal["mask", "block", "flag"] = "mask"
    """What to do with a text that has findings. A gate that only classifies blocks instead of masking."""
    jsonl: bool = False
    """Read one {"text": ..., "prompt": optional} a line, and write one {"text": ..., "findings": [...]} a line."""
    check: bool = False
    """Write no text. List each finding's place and type, and exit with status 1 if there is any."""
    out: Path | None = None
    """A new or empty folder for the masked copies. By default they go to standard output."""
    prompt: Path | None = None
    """A file with what the model was told. The hybrid gate follows the values in it."""
    allow: Path | None = None
    """A file of values that may pass, one on each line."""
    patterns: Path | None = None
    """A file of your own patterns, one TYPE=REGEX on each line."""


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    return run_command("python -m gates", _Flags, _act, arguments)


def _act(flags: _Flags) -> None:
    from gates.load import load_gate

    sources = find_sources(flags.file)
    _check_out(flags, sources)
    prompt = read_text(flags.prompt, _MAX_OPTION_BYTES) if flags.prompt else ""
    allow, patterns = [line for _, line in _lines(flags.allow)], _patterns(flags.patterns)
    gate = load_gate(flags.gate, flags.action, allow=allow, patterns=patterns)
    if flags.prompt and not gate.reads_prompts:
        print(printable(f"Warning: {gate.name} does not read --prompt. The hybrid gate does."), file=sys.stderr)
    found, unread = 0, 0
    for source in sources:
        try:
            found += _filter(gate, source, prompt, flags, several=len(sources) > 1)
        except BrokenPipeError:  # The reader has had enough, as head has after its lines.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except InputError as error:
            if len(sources) == 1:
                raise
            unread += 1
            print(printable(f"Skipped: {error}"), file=sys.stderr)
    if unread:
        raise InputError(f"{unread:,} of {len(sources):,} files could not be read, so they are not cleared.")
    if flags.check and found:
        raise CheckFailed(f"{found:,} finding{'s' * (found > 1)}.")


def _filter(gate: "Gate", source: Source, prompt: str, flags: _Flags, several: bool) -> int:
    """Returns the number of findings."""
    from gates.cli import filter_lines, filter_text

    whole, count = flags.action == "block" or not gate.locates, 0
    with source.opened() as text, _writer(source, flags, str.encode if flags.jsonl else text.encode) as write:
        if several and not (flags.out or flags.jsonl):
            write(printable(f"==> {source.name} <==") + "\n")
        findings = (
            filter_lines(gate, text, source.name, prompt, write)
            if flags.jsonl
            else filter_text(gate, text, prompt, write, whole)
        )
        for count, each in enumerate(findings, start=1):  # noqa: B007
            if flags.check or (flags.action == "flag" and not flags.jsonl):
                line = f"{source.name}:{each.line}:{each.column}: {each.type} {each.score:.2f}"
                print(printable(line), file=sys.stdout if flags.check else sys.stderr)
        if several and not (flags.out or flags.jsonl):
            write("\n")
    if count and whole and flags.action != "flag" and not (flags.check or flags.jsonl):
        print(printable(f"Blocked by {gate.name}: {source.name}."), file=sys.stderr)
    return count


@contextmanager
def _writer(source: Source, flags: _Flags, encode: Callable[[str], bytes]) -> Iterator[Callable[[str], None]]:
    """A pipe or a file gets the text as it is. A terminal gets its escapes spelt out."""

    def to_standard_output(text: str) -> None:
        if sys.stdout.isatty():
            sys.stdout.write(printable(text.replace("\r\n", "\n"), keep="\n\t"))
        else:
            sys.stdout.buffer.write(encode(text))
        sys.stdout.flush()

    if not flags.out:
        yield (lambda _: None) if flags.check else to_standard_output
        return
    (path := user_path(flags.out) / source.relative).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path, "xb", opener=lambda name, mode: os.open(name, mode, 0o600)) as file:
        try:
            yield lambda text: file.writelines([encode(text)])
        except BaseException:
            path.unlink()  # A copy that stops short would pass for a whole one.
            raise


def _check_out(flags: _Flags, sources: Sequence[Source]) -> None:
    if flags.out and flags.check:
        raise InputError("--check writes no text, so --out has no effect. Leave one out.")
    if flags.out and (out := user_path(flags.out)).exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{flags.out} already exists. Give --out a new or empty folder.")
    if flags.out and any(parent.is_file() for parent in user_path(flags.out).parents):
        raise InputError(f"{flags.out} is inside a file. Give --out a new or empty folder.")
    if flags.out and len({source.relative for source in sources}) < len(sources):
        raise InputError("Two of the files have the same name, and so would their copies. Name their folder instead.")


def _lines(path: Path | None) -> list[tuple[int, str]]:
    lines = read_text(path, _MAX_OPTION_BYTES).splitlines() if path else []
    return [(number, line.strip()) for number, line in enumerate(lines, start=1) if line.strip()[:2] not in ("", "# ")]


def _patterns(path: Path | None) -> dict[str, list[str]]:
    patterns: dict[str, list[str]] = {}
    for number, line in _lines(path):
        name, _, pattern = (part.strip() for part in line.partition("="))
        if not pattern:
            raise InputError(f"{path}, line {number}: it is not TYPE=REGEX. Write it as in ticket=TCK-\\d+.")
        patterns.setdefault(name, []).append(pattern)
    return patterns


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
