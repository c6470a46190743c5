"""An audit's findings as SARIF 2.1.0, which code hosts show beside the lines."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from evals.audit.report import describe
from evals.audit.screening import AuditFinding
from protocols.pii import tier

__all__ = ["MOST_RESULTS", "sarif_text"]

MOST_RESULTS = 25_000
"""GitHub rejects a run that has more."""

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
# SARIF's level for each tier of personal data, from the gravest down.
_LEVELS = {"C": "error", "B": "warning", "A": "note"}
_HELP = (
    "Remove or mask the value in the log, and put a gate before whatever wrote it. If it is not personal, allow it. "
    "To accept it in this one record, write a baseline with --write-baseline."
)


def sarif_text(
    findings: Callable[[], Iterable[AuditFinding]], types: Sequence[str], problems: Sequence[str]
) -> Iterator[str]:
    """Yield the SARIF file in pieces. `findings` is called several times, so that no list of them all is held."""
    counts = Counter(tier(finding.type) for finding in findings())
    notices = [{"level": "error", "message": {"text": _escape(problem)}} for problem in problems]
    if counts.total() > MOST_RESULTS:
        text = f"These are the {MOST_RESULTS:,} gravest of {counts.total():,} findings. findings.jsonl holds all."
        notices.append({"level": "warning", "message": {"text": text}})
    run = {
        "tool": {"driver": {"name": "sottovoce", "rules": [_rule(kind) for kind in types]}},
        "invocations": [{"executionSuccessful": not problems, "toolExecutionNotifications": notices}],
    }
    unclosed_run = json.dumps(run).removesuffix("}")
    yield f'{{"version": "2.1.0", "runs": [{unclosed_run}, "results": ['
    counts_by_place = Counter[str]()
    for number, finding in enumerate(_gravest(findings(), counts)):
        place = json.dumps([finding.file, finding.line, finding.field, finding.type])
        counts_by_place[place] += 1
        # A hash of the line itself would let its value be guessed.
        fingerprint = f"{hashlib.sha256(place.encode()).hexdigest()[:16]}:{counts_by_place[place]}"
        separator = "," if number else ""
        yield f"{separator}\n{json.dumps(_result(finding, fingerprint))}"
    yield f'\n]}}], "$schema": "{_SCHEMA}"}}\n'


def _gravest(findings: Iterable[AuditFinding], counts: Counter[str]) -> Iterator[AuditFinding]:
    """Yield as many findings as fit, in order, leaving out the least grave. `counts` has their numbers by tier."""
    room: dict[str, int] = {}
    for tier_name in _LEVELS:
        room[tier_name] = min(counts[tier_name], MOST_RESULTS - sum(room.values()))
    for finding in findings:
        if room[tier(finding.type)]:
            room[tier(finding.type)] -= 1
            yield finding


def _rule(kind: str) -> dict[str, object]:
    """Describe a type of personal data as a SARIF rule."""
    return {
        "id": kind,
        "shortDescription": {"text": f"Personal data of the type {kind}"},
        "fullDescription": {
            "text": f"A log of a model's calls holds what the gate takes for a value of the type {kind}."
        },
        "help": {"text": _HELP},
    }


def _result(finding: AuditFinding, fingerprint: str) -> dict[str, object]:
    """Describe a finding as a SARIF result."""
    file = Path(finding.file)
    uri = file.as_uri() if file.is_absolute() else quote(finding.file, errors="replace")
    # A finding's column is not known, since its text may be escaped or streamed in the log.
    region = {"startLine": finding.line}
    return {
        "ruleId": finding.type,
        "level": _LEVELS[tier(finding.type)],
        "message": {"text": _escape(describe(finding))},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},
        "properties": {"part": finding.part, "field": finding.field, "restated": finding.restated},
    }


def _escape(text: str) -> str:
    """Escape a text for a SARIF message, in which brackets would start a link and braces a placeholder."""
    return text.translate(str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"}))
