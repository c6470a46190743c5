"""What an audit writes, and what it leaves when it is killed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from evals.audit import AuditConfig, AuditResult, audit, sarif
from evals.audit.__main__ import main
from protocols.run_folder import RunFolder
from tests.evals.audit.helpers import SSN, write

ROOT = Path(__file__).parents[3]


def test_an_audit_that_is_killed_leaves_no_draft(tmp_path):
    script = (
        "import os, sys; from pathlib import Path; from evals.audit.outputs import AuditFolder\n"
        "with AuditFolder(Path(sys.argv[1])).writing_findings() as file:\n"
        "    print(sys.argv[2], file=file, flush=True)\n"
        "    os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path, SSN], cwd=ROOT).returncode == 9
    assert list(tmp_path.iterdir()) == []


def test_the_drafts_of_an_earlier_audit_are_removed(tmp_path):
    flags = [write(tmp_path / "log", {"answer": SSN}), "--out", "out", "--sarif", "found.sarif"]
    assert main([*flags, "--show-values"]) == 1
    for name in ("out/findings.jsonlk3_9xq0a.partial", "found.sarifk3_9xq0a.partial"):
        write(tmp_path / name, SSN)
    write(tmp_path / "found.sarif.mine.partial", "The user's own.")
    assert main(flags) == 1
    assert [path.name for path in tmp_path.rglob("*") if path.is_file() and SSN in path.read_text()] == ["log"]
    assert (tmp_path / "found.sarif.mine.partial").exists()


def test_sarif_has_what_github_asks_for_and_keeps_the_gravest_findings(tmp_path, monkeypatch):
    def run_in_sarif():
        assert main([log, "--sarif", "found.sarif"]) == 1
        written = json.loads((tmp_path / "found.sarif").read_text())
        assert "sarif-2.1.0" in written["$schema"]
        return written["runs"][0]

    log = write(tmp_path / "log", {"answer": "I met Margaret Okafor."}, {"answer": f"{SSN} and 604-27-8813"})
    run = run_in_sarif()
    assert all(rule["fullDescription"]["text"] and rule["help"]["text"] for rule in run["tool"]["driver"]["rules"])
    fingerprints = [result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"]]
    assert len(set(fingerprints)) == 3

    monkeypatch.setattr(sarif, "MOST_RESULTS", 2)
    run = run_in_sarif()
    assert [result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"]] == fingerprints[1:]
    assert "2 gravest of 3" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


def test_an_audit_that_the_release_wrote_opens_is_no_log_and_can_be_written_again(tmp_path):
    """released/audit, with found.sarif beside it, is what release 0e81b0b wrote for released/log.jsonl."""
    shutil.copytree(Path(__file__).with_name("released"), tmp_path, dirs_exist_ok=True)
    stored = AuditResult(tmp_path / "audit", RunFolder(tmp_path / "audit").summary())
    stored_findings = [(finding.line, finding.part, finding.type, finding.origin) for finding in stored.findings()]
    assert (len(stored_findings), stored_findings[0]) == (6, (1, "answer", "ssn", "restated"))
    assert stored.metric("flag_rate").value == 1

    again = audit(AuditConfig(logs=["log.jsonl", "audit"], out="other"))
    assert again.metric("records").value == stored.metric("records").value == 2

    again = audit(AuditConfig(logs=["log.jsonl"], out="audit", sarif="found.sarif"))
    assert [
        (finding.line, finding.part, finding.type, finding.origin) for finding in again.findings()
    ] == stored_findings
    assert main(["log.jsonl", "--out", "audit", "--write-baseline", "accepted.txt"]) == 0
