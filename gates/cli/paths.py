"""Screens the names of files and folders, which are copied and printed too."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gates.gate import Gate
from gates.masking import MaskWriter
from gates.text.edits import edited
from gates.text.files import Source
from protocols.errors import RunError
from protocols.pii import tier
from protocols.records import Finding
from protocols.words import WORD

__all__ = ["screened_paths"]

# Left on, these would pass for the end of an email address.
_SUFFIXES = re.compile(
    r"(?i)(?:\.(?:txt|log|jsonl?|ndjson|[ct]sv|md|html?|xml|ya?ml|eml|pdf|docx?|xlsx?|gz|zip|bak|\d))*\Z"
)


def _believed(name: str, findings: Sequence[Finding]) -> list[Finding]:
    """One word in lower case, with nothing around it to go by, is far more often a program's name than a person's."""
    # An address has a capital, a digit or a space.
    findings = [
        each for each in findings if each.type != "address" or re.search(r"[^a-z_.-]", name[each.start : each.end])
    ]
    vague = [each for each in findings if tier(each.type) == "A"]
    words = [word for each in vague for word in WORD.findall(name[each.start : each.end])]
    return [each for each in findings if each not in vague or len(words) > 1 or not "".join(words).islower()]


def screened_paths(gate: Gate, sources: Sequence[Source], prompt: str) -> list[tuple[Source, list[Finding]]]:
    """Each source under its masked name, with what was found in its path. Names that differ stay different."""
    names = [*dict.fromkeys(part for source in sources if source.path for part in source.relative.parts)]
    stems = [_SUFFIXES.sub("", name, count=1) for name in names]
    masks = gate.conversation("\n".join(names)).masks
    writer, renamed, found = MaskWriter(masks), {}, {}
    for name, screened in zip(names, gate.screen_all(stems, [prompt] * len(stems)), strict=True):
        if screened.error:
            raise RunError(f"The {gate.name} gate failed, and blocked every file: {screened.error}.")
        found[name] = _believed(name, screened.findings)
        spans = ((each, name[each.start : each.end]) for each in found[name])
        labels = ((each.start, each.end, writer.label(each.type, value, unique=True)) for each, value in spans)
        renamed[name] = edited(name, labels)

    def masked(source: Source) -> Source:
        relative = Path(*(renamed[part] for part in source.relative.parts))
        name = Path(*(renamed.get(part, part) for part in Path(source.name).parts))
        return replace(source, name=str(name), relative=source.relative if gate.action == "flag" else relative)

    return [
        (masked(source), [each for part in source.relative.parts for each in found[part]])
        if source.path
        else (source, [])
        for source in sources
    ]
