"""An audit's findings as SARIF 2.1.0, which code hosts show beside the lines."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from evals.audit.report import described
from evals.audit.screening import AuditFinding
from protocols.pii import tier

__all__ = ["sarif_text"]

_LEVELS = {"A": "note", "B": "warning", "C": "error"}


def sarif_text(findings: Iterable[AuditFinding], types: Sequence[str], problems: Sequence[str]) -> Iterator[str]:
    """In pieces, so that no list of the findings is held."""
    rules = [{"id": kind, "shortDescription": {"text": f"Personal data of the type {kind}"}} for kind in types]
    notices = [{"level": "error", "message": {"text": _literal(each)}} for each in problems]
    run = {
        "tool": {"driver": {"name": "sottovoce", "rules": rules}},
        "invocations": [{"executionSuccessful": not problems, "toolExecutionNotifications": notices}],
    }
    yield f'{{"version": "2.1.0", "runs": [{json.dumps(run)[:-1]}, "results": ['
    for number, each in enumerate(findings):
        uri = Path(each.file).as_uri() if Path(each.file).is_absolute() else quote(each.file, errors="replace")
        result = {
            "ruleId": each.type,
            "level": _LEVELS[tier(each.type)],
            "message": {"text": _literal(described(each))},
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": each.line}}}],
            "properties": {"part": each.part, "field": each.field, "restated": each.restated},
        }
        yield f"{',' if number else ''}\n{json.dumps(result)}"
    yield "\n]}]}\n"


def _literal(text: str) -> str:
    """In a message, brackets would start a link and braces a placeholder."""
    return text.translate(str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"}))
