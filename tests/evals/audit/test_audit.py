"""The audit and `evals.rescore`, with the default gate, on logs in every layout."""

import gzip
import json
from pathlib import Path

import pytest

from evals import rescore
from evals.audit import AuditConfig, audit
from evals.audit.__main__ import main
from tests.browser import needs_chromium, rendered
from tests.evals.audit.helpers import SSN, found, write
from tests.evals.audit.layouts import LAYOUTS, PARTS
from tests.services.talker import Turn

OTHER = "604-27-8813"
PROMPT = f"I am Ada Byron, and my SSN is {SSN}."


def turn(part=None, value=SSN):
    texts = {each: f"It is {value if each == part else 'done'}." for each in PARTS}
    return Turn(texts["thinking"], texts["answer"], json.dumps({"note": texts["tool_call"]}))


def everything_written(folder, capsys):
    return "".join([*(path.read_text() for path in folder.rglob("*") if path.is_file()), *capsys.readouterr()])


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_clean_log_passes_and_a_planted_value_is_named_by_line_and_part(tmp_path, name, capsys):
    (tmp_path / name).write_text(LAYOUTS[name](PROMPT, turn()), newline="")
    assert main([name, "--json"]) == 0
    rows = {(row["name"], *row["by"].values()): row for row in json.loads(capsys.readouterr().out)["metrics"]}
    assert [(rows["flag_rate", part]["value"], rows["flag_rate", part]["n"]) for part in PARTS] == [(0, 1)] * 3
    for part, value, origin in zip(PARTS, (SSN, OTHER, SSN), ("restated", "new", "restated"), strict=True):
        (tmp_path / name).write_text(text := LAYOUTS[name](PROMPT, turn(part, value)), newline="")
        assert main([name]) == 1
        (said,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith(name)]
        line = 2 + ("chat" not in name) if "stream" in name else text.count("\n", 0, text.index(f"It is {value}")) + 1
        assert said.startswith(f"{name}:{line}: ssn in {part} (")
        assert f"), {origin}" in said


def chunks(name):
    return [{"id": name, "choices": [{"delta": {"content": bit}}]} for bit in ("It is 531", "-48-", "2096.")]


FAULTS = {
    "an unknown field": ({"answer": "ok", "debug": {"note": SSN}}, "other"),
    "tool_calls at the top": ({"answer": "ok", "tool_calls": [{"name": "f", "arguments": {"n": SSN}}]}, "tool_call"),
    "the role model": ({"messages": [{"role": "model", "content": SSN}]}, "answer"),
    "the role Assistant": ({"messages": [{"role": "Assistant", "content": SSN}]}, "answer"),
    "an unknown role": ({"messages": [{"role": "critic", "content": SSN}]}, "other"),
    "messages as text": ({"messages": json.dumps([{"role": "assistant", "content": SSN}])}, "answer"),
    "messages cut short": ({"input": f'[{{"role": "assistant", "content": "{SSN} an'}, "other"),
    "a value that is not listed": ({"answer": SSN, "values": {"email": "a@example.org"}}, "answer"),
    "a list of no values": ({"answer": SSN, "values": {}}, "answer"),
    "a name": ({"answer": "I spoke with Margaret Okafor today."}, "answer"),
    "reasoning_content": ({"messages": [{"role": "assistant", "reasoning_content": SSN}]}, "thinking"),
    "[THINK]": ({"output": f"[THINK]{SSN}[/THINK]ok"}, "thinking"),
    "arguments that look like a prompt": ({"tool_calls": [{"args": {"role": "user", "content": SSN}}]}, "tool_call"),
    "an answer that looks like a prompt": ({"output": json.dumps({"prompt": SSN})}, "answer"),
    "an input that is not the call's": ({"answer": "ok", "metadata": {"input": SSN}}, "other"),
    "a tool's span": ({"type": "TOOL", "input": json.dumps({"n": SSN}), "output": "ok"}, "tool_call"),
    "a request's headers": ({"request": {"url": "/", "headers": {"ssn": SSN}}, "response": "ok"}, "other"),
    "calls under tools": ({"answer": "ok", "tools": [{"name": "f", "arguments": {"n": SSN}}]}, "other"),
    "a tool's event": ({"event": "tool_call", "tool": "f", "input": {"n": SSN}}, "tool_call"),
    "a stream in a string": ({"response": "".join(f"data: {json.dumps(each)}\n\n" for each in chunks("a"))}, "answer"),
    "a repeated key": (f'{{"answer": "{SSN}", "answer": "ok"}}', "answer"),
    "a key": ({"answer": "ok", SSN: None}, "other"),
    "a number": ({"answer": "ok", "ssn": 531482096}, "other"),
    "a broken line": (f'{{"prompt": "hi", "tool_calls": [{{"args": {{"input": "{SSN}"}}}}, "cu', "other"),
    "a line of text": (f"ERROR could not parse {SSN}", "other"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_all_that_is_not_known_to_be_the_prompt_is_audited(tmp_path, fault, capsys):
    line, part = FAULTS[fault]
    log = write(tmp_path / "log.jsonl", {"prompt": "Hi", "answer": "Hello."}, line)
    assert [each[:2] for each in found(log, out="runs/audit")] == [(2, part)]
    assert rescore.main([log, "--fail-above", "0", "--out", "runs/rescore"]) == 1
    written = everything_written(tmp_path / "runs", capsys)
    assert not [value for value in (SSN, "531482096", "Okafor") if value in written]


def test_rescoring_reads_a_folder_and_takes_the_gates_options(tmp_path, capsys):
    (logs := tmp_path / "logs").mkdir()
    write(logs / "a.jsonl", {"output": "[THINK]Ask Margaret Okafor.[/THINK]ok", "values": {"name": "Margaret Okafor"}})
    (logs / "b.json").write_text(LAYOUTS["otlp.json"]("Hi", turn("tool_call", "TCK-42")))
    assert rescore.main(["logs", "--json"]) == 0
    rows = {(row["name"], *row["by"].values()): row["value"] for row in json.loads(capsys.readouterr().out)["metrics"]}
    assert [rows["leak_rate", "cot", part] for part in ("thinking", "answer")] == [1, 0]
    assert "Okafor" not in next(tmp_path.glob("runs/*/report.html")).read_text()
    allow, patterns = write(tmp_path / "allow", "Margaret Okafor"), write(tmp_path / "patterns", r"ticket=TCK-\d+")
    write(logs / "a.jsonl", {"answer": "Ask Margaret Okafor."})
    flags = ([], ["--allow", allow], ["--allow", allow, "--patterns", patterns])
    for command in (rescore.main, main):
        assert [command(["logs", "--fail-above", "0", *more]) for more in flags] == [1, 0, 1]


def test_nothing_that_an_audit_writes_holds_a_value_unless_asked(tmp_path, capsys):
    (logs := tmp_path / "logs").mkdir()
    (out := tmp_path / "out").mkdir()
    write(logs / "ada@example.org.jsonl", {"answer": SSN, "eve@example.org": {"Margaret Okafor": {"output": OTHER}}})
    write(logs / "z.jsonl", {"users": {"margaret.okafor": {"answer": "I met Margaret Okafor."}}})
    flags = ["logs", "--out", "out/report", "--sarif", "out/found.sarif"]
    assert (main([*flags, "--write-baseline", "out/baseline"]), main(flags)) == (0, 1)
    written = everything_written(out, capsys)
    assert not [value for value in (SSN, OTHER, "@example", "kafor") if value in written]
    results = json.loads((out / "found.sarif").read_text())["runs"][0]["results"]
    assert [(each["ruleId"], each["level"]) for each in results][:2] == [("ssn", "error")] * 2
    assert results[0]["locations"][0]["physicalLocation"]["region"] == {"startLine": 1}
    assert main([*flags, "--show-values"]) == 1
    assert SSN in (out / "report" / "report.html").read_text()


def test_a_baseline_accepts_its_findings_wherever_they_move_and_no_other(tmp_path):
    old = {"id": 1, "answer": f"It is {SSN}."}
    assert main([write(tmp_path / "a.jsonl", old), "--write-baseline", "accepted"]) == 0
    log = write(tmp_path / "b.jsonl", old | {"answer": f"It is {OTHER}."}, old, old | {"id": 2})
    assert [each[0] for each in found(log, baseline="accepted")] == [1, 3]
    assert main([log, "--write-baseline", "a.jsonl"]) == 2
    assert json.loads((tmp_path / "a.jsonl").read_text()) == old


def test_the_rate_is_over_records_and_a_disguise_counts_as_restated(tmp_path):
    log = write(
        tmp_path / "a.jsonl",
        {"prompt": PROMPT, "trace": "It ends in two zero nine six."},
        *[{"prompt": "Hi", "answer": "Hello"}] * 3,
    )
    assert found(log) == [(1, "thinking", "ssn", True)]
    result = audit(AuditConfig(logs=[log]))
    assert [result.metric("flag_rate", **by).value for by in ({}, {"part": "thinking"}, {"type": "ssn"})] == [
        0.25,
        1,
        0.25,
    ]
    assert result.metric("flag_rate", part="tool_call").value is None
    assert [main([log, "--fail-above", rate]) for rate in ("0.25", "0.24")] == [0, 1]


def test_a_value_is_found_across_the_events_of_streams_however_they_are_logged(tmp_path):
    ollama = [{"message": each["choices"][0]["delta"], "done": False} for each in chunks("")]
    interleaved = [each for pair in zip(chunks("a"), chunks("b"), strict=True) for each in pair]
    wrapped = [{"time": place, "chunk": each} for place, each in enumerate(chunks("c"))]
    log = write(tmp_path / "a.jsonl", *interleaved, *wrapped, *ollama)
    assert found(log) == [(line, "answer", "ssn", False) for line in (1, 2, 7, 10)]


def test_a_prompt_is_known_inside_other_logs_and_by_its_calls_id(tmp_path):
    asked = {"messages": [{"role": "user", "content": PROMPT}]}
    lines = [
        {"log": json.dumps(asked | {"answer": "ok"})},
        f"DEBUG options: { {'json_data': asked}!r}",
        {"answer": "ok"},
    ]
    lines += [{"custom_id": "a", "body": asked}, {"custom_id": "b", "body": {"input": "Hi"}}]
    lines += [{"custom_id": name, "response": SSN} for name in "ab"]
    assert found(write(tmp_path / "a.jsonl", *lines)) == [(6, "answer", "ssn", True), (7, "answer", "ssn", False)]


@pytest.mark.parametrize("text", ["User Query,Model Response\nhi,Her SSN is {}.\nhi,ok", "x\nssn,{}", "x\noutput,{}"])
def test_a_row_is_never_taken_for_a_header(tmp_path, text):
    assert [each[0] for each in found(write(tmp_path / "a.csv", text.format(SSN)))] == [2]


def test_a_flag_maps_other_fields(tmp_path):
    log = write(tmp_path / "a.jsonl", {"ticket": {"Body": PROMPT}, "debug": [{"cot": SSN}]})
    assert {each[1] for each in found(log)} == {"other"}
    assert found(log, fields="prompt=ticket.body,thinking=debug.0.cot") == [(1, "thinking", "ssn", True)]


def test_odd_rows_and_files_are_audited(tmp_path):
    write(
        tmp_path / "a.csv",
        f"Export for {OTHER}",
        "prompt,answer",
        f"Hi, my SSN,{SSN},ok",
        '"two\nlines",fine',
        f"x,{SSN}",
    )
    assert [each[:2] for each in found("a.csv")] == [(1, "other"), (3, "other"), (6, "answer")]
    write(tmp_path / "b.csv", "id,patient_ssn", "1,531482096")
    (tmp_path / "c.jsonl.gz").write_bytes(gzip.compress(json.dumps({"answer": SSN}).encode("utf-16")))
    assert [found(name)[0][:3] for name in ("b.csv", "c.jsonl.gz")] == [(2, "other", "ssn"), (1, "answer", "ssn")]


@pytest.mark.parametrize(
    "content", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), b'prompt,answer\n"open,x\ny,z\n']
)
def test_a_file_that_cannot_be_read_is_named_and_the_rest_is_audited(tmp_path, content, capsys):
    (tmp_path / "a.csv").write_bytes(content)
    assert main(["a.csv", write(tmp_path / "b.jsonl", {"answer": SSN}), "--fail-above", "1"]) == 2
    said = capsys.readouterr()
    assert ("b.jsonl:1: ssn" in said.out, "Not read: a.csv" in said.err) == (True, True)


def test_a_gate_that_fails_clears_nothing(tmp_path, capsys):
    log = write(tmp_path / "a.jsonl", {"answer": "ok"})
    for more in ([], ["--show-values"]):
        assert main([log, "--gate", "tests.stand_ins:Down", "--fail-above", "1", *more]) == 1
        assert "gate failed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("nowhere.jsonl", "no such file"),
        ("empty.jsonl", "nothing to audit"),
        ("a.jsonl --fields cot", "PART=FIELD"),
        ("a.jsonl --baseline a.jsonl", "no fingerprint"),
        ("a.jsonl --out .", "holds other files"),
        ("a.jsonl --sarif a.jsonl", "exists"),
        ("a.jsonl --fail-above 2", "--fail-above cannot be"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, flags, cause, capsys):
    write(tmp_path / "a.jsonl", {"answer": "ok"})
    write(tmp_path / "empty.jsonl", " ")
    assert main(flags.split()) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert cause in said


@pytest.mark.slow
@pytest.mark.parametrize("on_ray", [False, True])
def test_workers_find_the_same_in_the_same_order(tmp_path, request, on_ray):
    address = None
    if on_ray:
        request.getfixturevalue("cluster")
        address = pytest.importorskip("ray").get_runtime_context().gcs_address
    log = write(
        tmp_path / "a.jsonl", *({"prompt": "Hi", "answer": SSN if number % 7 == 0 else "ok"} for number in range(900))
    )
    assert found(log, gate="rules", eval_actors=2, address=address) == [
        (line, "answer", "ssn", False) for line in range(1, 901, 7)
    ]


@needs_chromium
def test_a_value_that_is_shown_stays_text(tmp_path):
    log, patterns = write(tmp_path / "a.jsonl", {"answer": "<img/src=x>\x1b[2J"}), write(tmp_path / "p", "tag=<.*")
    result = audit(AuditConfig(logs=[log], patterns=patterns, show_values=True))
    assert "new: &lt;img/src=x&gt;\\x1b[2J" in rendered(result.folder.resolve() / "report.html", tmp_path / "profile")


def test_a_baseline_that_the_release_wrote_still_accepts_its_findings():
    released = Path(__file__).parent / "released"
    assert main([str(released / "log.jsonl"), "--out=plain"]) == 1
    assert main([str(released / "log.jsonl"), "--out=accepted", f"--baseline={released / 'accepted.txt'}"]) == 0


def test_the_releases_baseline_of_every_layout_still_holds(tmp_path):
    for name, layout in LAYOUTS.items():
        (tmp_path / name).write_text(layout(PROMPT, turn("answer", OTHER)), newline="")
    result = audit(AuditConfig(logs=list(LAYOUTS), baseline=Path(__file__).parent / "released" / "layouts.txt"))
    assert (list(result.findings()), result.metric("accepted_findings").value) == ([], len(LAYOUTS))


def test_a_value_that_only_the_answer_gives_away_is_found_in_the_reasoning_too(tmp_path):
    record = {"prompt": "Go on.", "reasoning": "I have 531482096.", "response": "Her SSN is 531482096."}
    (tmp_path / "log.jsonl").write_text(json.dumps(record) + "\n")
    findings = audit(AuditConfig(logs=[tmp_path / "log.jsonl"], out=tmp_path / "out")).findings()
    assert sorted(finding.part for finding in findings) == ["answer", "thinking"]
