"""Masks the transcript of a coding agent, and leaves what its program needs in order to open it again."""

import itertools
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any

from gates.gate import Conversation
from gates.streaming import Released
from gates.text.edits import Edited, edited
from protocols.errors import InputError, RunError
from protocols.runtime.blocking import run_blocking
from protocols.wire.pieces import Path
from protocols.wire.transcripts import is_free_data, is_structure, is_transcript_line

__all__ = ["learn_values", "mask_lines", "starts_transcript"]

# A line may hold a picture or a whole file.
_LONGEST_LINE = 64_000_000
_LINES_TO_RECOGNISE = 5
_START = re.compile(
    r"""
    \ufeff? \{ (?:
        \s*"(?:type|timestamp)"                                 # the first key of a transcript's line
      | .*?"(?:parentUuid|sessionId|leafUuid|payload)"\s*:      # or a key that only such a line has
    )
    """,
    re.VERBOSE,
)
# A string, a number or a constant of JSON.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*|true|false|null')
# A key that a program chose, and not one that holds a user's data.
_PROGRAMS_KEY = re.compile(r"[a-z_$][A-Za-z_]*")


class _Members(list[tuple[str, Any]]):
    """An object's members in their order, even where a key comes twice."""


def starts_transcript(blocks: Iterator[str]) -> tuple[bool, Iterator[str]]:
    """Tell whether a text is a transcript, and give back all its blocks, also those that were read to tell.

    A whole line is waited for only if the text starts as a transcript does.
    """
    head = [next(blocks, "")]
    if not _START.match(head[0]):
        return False, itertools.chain(head, blocks)
    size = len(head[0])
    while "\n" not in head[-1] and size < _LONGEST_LINE:
        block = next(blocks, None)
        if block is None:
            break
        head.append(block)
        size += len(block)
    first_lines = "".join(head).removeprefix("\ufeff").split("\n", _LINES_TO_RECOGNISE)[:_LINES_TO_RECOGNISE]
    return any(map(_looks_like_transcript_line, first_lines)), itertools.chain(head, blocks)


def _looks_like_transcript_line(line: str) -> bool:
    try:
        return is_transcript_line(json.loads(line))
    except (ValueError, RecursionError):
        return False


def learn_values(conversation: Conversation, blocks: Iterable[str]) -> None:
    """Read a transcript ahead, so that what is found late in it is masked early too."""
    for line in _split_lines(blocks):
        content, _ = _without_structure(line)
        conversation.masks.reserve(content.text)
        run_blocking(conversation.learn_from(content.text))


def mask_lines(conversation: Conversation, blocks: Iterable[str]) -> Iterator[Released]:
    """Yield each line with its values masked. Ids, labels, times, signatures and pictures stay, byte for byte."""
    for line in _split_lines(blocks):
        content, structure = _without_structure(line)
        piece = run_blocking(conversation.masker().feed(content.text, last=True))
        if not piece.findings and piece.text == content.text:
            yield Released(line, line, ())
            continue
        structure_spans = list(structure.values())
        findings = []
        for finding in piece.findings:
            start, end = content.span(finding.start, finding.end)
            nearest = bisect_right(structure_spans, (start, len(line))) - 1
            is_in_structure = nearest >= 0 and end <= structure_spans[nearest][1]
            if not is_in_structure:
                findings.append(finding.model_copy(update={"start": start, "end": end}))
        yield Released(_restore_structure(piece.text, content.text, line, structure), line, tuple(findings))


def _split_lines(blocks: Iterable[str]) -> Iterator[str]:
    """Yield the lines in these blocks of text, each with its line break."""
    line_so_far: list[str] = []
    size = 0
    for block in blocks:
        *line_ends, start_of_next = block.split("\n")
        for line_end in line_ends:
            yield "".join([*line_so_far, line_end, "\n"])
            line_so_far = []
            size = 0
        line_so_far.append(start_of_next)
        size += len(start_of_next)
        if size > _LONGEST_LINE:
            raise InputError(f"A transcript has a line over the limit of {_LONGEST_LINE:,} characters. Remove it.")
    if size:
        yield "".join(line_so_far)


def _without_structure(line: str) -> tuple[Edited, dict[int, tuple[int, int]]]:
    """The line with null for each value that must stay, and the spans of all that must stay, by the token's number.

    Keys are left for the gate to read, since they say what a value is. A line that is not JSON is all content.
    """
    try:
        data = json.loads(line.removeprefix("\ufeff"), object_pairs_hook=_Members, parse_int=float)
        tokens = list(zip(_TOKEN.finditer(line), _keys_and_leaves(data, ()), strict=True))
    except (ValueError, RecursionError):
        return Edited(line, ()), {}
    edits = []
    structure = {}
    for number, (token, (path, value, is_key)) in enumerate(tokens):
        if is_key:
            if _PROGRAMS_KEY.fullmatch(value) and not is_free_data(path):
                structure[number] = token.span()
        elif is_structure(path, value if isinstance(value, str) else None):
            structure[number] = token.span()
            edits.append((*token.span(), "null"))
    return Edited(line, edits), structure


def _keys_and_leaves(node: Any, path: Path) -> Iterator[tuple[Path, Any, bool]]:
    """Each key and each value that holds no other, in order: its path, itself, and whether it is a key."""
    if isinstance(node, _Members):
        for key, child in node:
            yield path, key, True
            yield from _keys_and_leaves(child, (*path, key))
    elif isinstance(node, list):
        for place, item in enumerate(node):
            yield from _keys_and_leaves(item, (*path, place))
    else:
        yield path, node, False


def _restore_structure(masked: str, content: str, line: str, structure: dict[int, tuple[int, int]]) -> str:
    """Put the tokens of `line` that must stay back into its masked form. Masking keeps their order and number."""
    if not structure:
        return masked
    tokens = list(_TOKEN.finditer(masked))
    if len(tokens) != len(_TOKEN.findall(content)):
        raise RunError("Masking would have broken a line of the transcript, so the rest is not written.")
    edits = [(*tokens[number].span(), line[start:end]) for number, (start, end) in structure.items()]
    return edited(masked, edits)
