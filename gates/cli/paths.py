"""Screens the names of files and folders, which are copied and printed too."""

import re
from collections.abc import Mapping, Sequence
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

__all__ = ["screen_paths"]

# Left on, these would pass for the end of an email address.
_SUFFIXES = re.compile(
    r"(?i)(?:\.(?:txt|log|jsonl?|ndjson|[ct]sv|md|html?|xml|ya?ml|eml|pdf|docx?|xlsx?|gz|zip|bak|\d))*\Z"
)


def screen_paths(gate: Gate, sources: Sequence[Source], prompt: str) -> list[tuple[Source, list[Finding]]]:
    """Each source under its masked name, with what was found in its path. Names that differ stay different."""
    names = list(dict.fromkeys(part for source in sources if source.path for part in source.relative.parts))
    stems = [_SUFFIXES.sub("", name, count=1) for name in names]
    writer = MaskWriter(gate.conversation("\n".join(names)).masks)
    findings_by_name = {}
    masked_names = {}
    for name, screened in zip(names, gate.screen_all(stems, [prompt] * len(stems)), strict=True):
        if screened.error:
            raise RunError(f"The {gate.name} gate failed, and blocked every file: {screened.error}.")
        findings_by_name[name] = _drop_code_tokens(name, screened.findings)
        masked_names[name] = _mask_name(name, findings_by_name[name], writer)
    results: list[tuple[Source, list[Finding]]] = []
    for source in sources:
        if not source.path:  # Standard input has no name to screen.
            results.append((source, []))
            continue
        findings = [finding for part in source.relative.parts for finding in findings_by_name[part]]
        results.append((_rename(source, masked_names, renames_copy=gate.action != "flag"), findings))
    return results


def _drop_code_tokens(name: str, findings: Sequence[Finding]) -> list[Finding]:
    """Drop the findings in a file's name that are more likely a program's name, such as `gunicorn`.

    Those are an address with no capital, digit or space, and a name, firm, job or sex that is one word in lower case.
    """
    kept = []
    for finding in findings:
        if finding.type != "address" or re.search(r"[^a-z_.-]", name[finding.start : finding.end]):
            kept.append(finding)
    tier_a = [finding for finding in kept if tier(finding.type) == "A"]
    words = [word for finding in tier_a for word in WORD.findall(name[finding.start : finding.end])]
    if len(words) == 1 and words[0].islower():
        return [finding for finding in kept if finding not in tier_a]
    return kept


def _mask_name(name: str, findings: Sequence[Finding], writer: MaskWriter) -> str:
    edits = []
    for finding in findings:
        label = writer.label(finding.type, name[finding.start : finding.end], unique=True)
        edits.append((finding.start, finding.end, label))
    return edited(name, edits)


def _rename(source: Source, masked_names: Mapping[str, str], renames_copy: bool) -> Source:
    """Mask the name that is printed for a source and, if `renames_copy`, the path of its copy."""
    name = Path(*(masked_names.get(part, part) for part in Path(source.name).parts))
    relative = source.relative
    if renames_copy:
        relative = Path(*(masked_names[part] for part in relative.parts))
    return replace(source, name=str(name), relative=relative)
