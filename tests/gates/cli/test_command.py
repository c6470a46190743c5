"""`python -m gates`."""

import gc
import gzip
import io
import json
import os
import signal
import subprocess
import sys
import tracemalloc

import pytest

from gates.__main__ import main

TEXT = "é\x1b[1m =1+1\r\n a@example.org\t"


@pytest.fixture
def command(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(*flags, data=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return main(["--gate=rules", *flags])

    return command


@pytest.fixture
def small_blocks(monkeypatch):
    """A short text then comes in several blocks, and their odd size cuts characters in two."""
    monkeypatch.setattr("gates.text.files._BLOCK", 1021)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_all_that_is_not_masked_keeps_its_bytes(command, capsysbinary, tmp_path, small_blocks, encoding):
    (tmp_path / "in").write_bytes(data := (TEXT * 120).encode(encoding))
    assert command(data=data) == command("in") == 0
    assert capsysbinary.readouterr().out == 2 * (TEXT * 120).replace("a@example.org", "[EMAIL_1]").encode(encoding)


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8"])
def test_a_list_in_another_encoding_is_read_rightly(command, capsys, tmp_path, encoding):
    (tmp_path / "allow").write_text("zdeněk.dvořák@example.org", encoding=encoding)
    assert command("--allow=allow", data="Píše zdeněk.dvořák@example.org".encode()) == 0
    assert capsys.readouterr().out == "Píše zdeněk.dvořák@example.org"


def test_a_stray_byte_hides_nothing(command, capsysbinary):
    assert command(data="José ".encode() + b"jos\xe9@example.org \xe9") == 0
    assert capsysbinary.readouterr().out == "José [EMAIL_1] ".encode() + b"\xe9"


def test_a_terminal_is_sent_no_escapes(command, monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert command(data=b"\x1b[2J\n") == 0
    assert capsys.readouterr().out == "\\x1b[2J\n"


@pytest.mark.slow
def test_a_large_file_is_masked_in_both_directions_in_bounded_memory(command, tmp_path, monkeypatch):
    monkeypatch.setattr("gates.text.files._BLOCK", 4096)
    monkeypatch.setattr("gates.cli.filters._LARGEST_HELD", 10_000)
    filler = ("Nothing happened today. " * 100 + "Mail a@example.org\n") * 80
    (tmp_path / "in").write_text(f"She typed 531482096.\n{filler}Her SSN is 531482096.\n")
    (tmp_path / "small").write_text(f"She typed 531482096.\n{filler[:20_000]}Her SSN is 531482096.\n")

    def peak_memory(*flags):
        gc.collect()
        tracemalloc.start()
        assert command(*flags) == 0
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    # Building the gate takes memory too, and more of it the first time.
    command("small", "--out=first")
    baseline = peak_memory("small", "--out=second")
    growth = peak_memory("in", "--out=out") - baseline
    assert growth < (tmp_path / "in").stat().st_size
    masked = (tmp_path / "out" / "in").read_text()
    assert (masked.count("[EMAIL_1]"), masked.count("[SSN_1]"), "5314" in masked) == (80, 2, False)


def test_a_folder_is_checked_and_copied(command, capsys, tmp_path):
    (tmp_path / "logs" / "old").mkdir(parents=True)
    (tmp_path / "logs" / "clean.txt").write_text("Nothing.")
    (tmp_path / "logs" / "old" / "a.txt").write_text("One\nSSN 531-48-2096")
    assert (command("logs/clean.txt", "--check"), command("logs", "--check")) == (0, 1)
    assert capsys.readouterr() == ("logs/old/a.txt:2:5: ssn 0.95\n", "Failed: 1 finding.\n")
    (tmp_path / "logs" / "b.bin").write_bytes(bytes(range(256)))
    assert command("logs", "--out=masked") == 2
    assert "logs/b.bin is not plain text" in capsys.readouterr().err
    copies = {path.name: path.read_text() for path in (tmp_path / "masked").rglob("*.*")}
    assert copies == {"clean.txt": "Nothing.", "a.txt": "One\nSSN [SSN_1]"}
    assert command("logs", "--out=logs") == 2


def test_values_may_pass_and_patterns_may_be_added(command, capsys, tmp_path):
    (tmp_path / "allow").write_text("HELP@example.org\r\n\r\n", encoding="utf-16")
    (tmp_path / "patterns").write_text("# Ours\nticket = TCK-\\d+\nticket=(?i)inc\\d+\n")
    data = b"help@example.org, no.help@example.org, TCK-12, INC7, TCK-12"
    assert command("--allow=allow", "--patterns=patterns", data=data) == 0
    assert capsys.readouterr().out == "help@example.org, [EMAIL_1], [TICKET_1], [TICKET_2], [TICKET_1]"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_jsonl(command, capsys, end):
    lines = ['{"text": "😀 a@example.org", "prompt": [{"role": "user", "content": "x"}]}', "", '{"text": ""}']
    assert command("--jsonl", data=end.join(lines).encode()) == 0
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == [
        {"text": "😀 [EMAIL_1]", "findings": [{"type": "email", "start": 2, "end": 15, "score": 0.95}]},
        {"text": "", "findings": []},
    ]
    assert command("--jsonl", data=end.join(['{"text": "a"}', '{"txt": 1}']).encode()) == 2
    assert capsys.readouterr() == (
        '{"text": "a", "findings": []}\n',
        'Error: standard input, line 2: it is not a JSON object with a "text" string. Mend it.\n',
    )


def test_blocking_writes_nothing_however_late_the_finding(command, capsys, small_blocks):
    assert command("--action=block", data=b"Fine. " * 3000 + b"a@example.org") == 0
    assert capsys.readouterr() == ("", "Blocked by rules: standard input.\n")


def test_a_users_gate_that_fails_blocks_and_the_command_says_so(command, capsys):
    assert command("--gate", "tests.stand_ins:Broken", data=b"w7") == 1
    printed = capsys.readouterr()
    assert (printed.out, "out of order" in printed.err) == ("", True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("nowhere", "no such file"),
        ("--gate=nowhere.json", "Cannot read"),
        ("--gate=bad", "no policy"),
        ("--gate=rules+judge", "Only the hybrid"),
        ("--gate=hybrid:.", "is no tagger"),
        ("--patterns=bad", "no regular expression"),
        ("--check --out=x", "Leave one out"),
        ("--types=email,shoe_size", "'shoe_size' is no type"),
        ("--types=,", "No type is named"),
    ],
)
def test_a_mistake_gets_one_line(command, capsys, tmp_path, flags, cause):
    (tmp_path / "bad").write_text("a=(")
    assert command(*flags.split()) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert cause in said


def test_nothing_is_passed_over_in_silence(command, capsys, tmp_path):
    for name in ("logs", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "logs" / "a.txt").write_text("One\nbb\nTwo")
    (tmp_path / "logs" / "more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "patterns").write_text("id=(a)\\1\nid=^(b)\\1$")
    assert command("logs", "--check", "--patterns=patterns", "--prompt=patterns") == 2
    printed = capsys.readouterr()
    assert printed.out == "logs/a.txt:2:1: id 1.00\n"
    assert ("does not read --prompt" in printed.err, "logs/more is a link" in printed.err) == (True, True)
    assert command("logs", "--out=patterns/masked") == 2


def test_only_the_types_asked_for_are_masked(command, capsys):
    data = b"a@example.org, 531-48-2096, password=hunter2!, PL61 1090 1014 0000 0712 1981 2874"
    assert command("--types=SSN, secret,phone", data=data) == 0
    assert capsys.readouterr().out == "a@example.org, [SSN_1], password=[SECRET_1], PL61 1090 1014 0000 0712 1981 2874"


@pytest.mark.parametrize("largest_held", [1000, 1_000_000], ids=["read twice", "held"])
def test_a_mask_late_in_a_file_keeps_its_number(command, capsys, tmp_path, monkeypatch, small_blocks, largest_held):
    monkeypatch.setattr("gates.cli.filters._LARGEST_HELD", largest_held)
    (tmp_path / "in").write_text("a@example.org\n" + "Nothing.\n" * 1200 + "[EMAIL_1]")
    assert command("in") == 0
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[-1]) == ("[EMAIL_2]", "[EMAIL_1]")


def test_paths_are_screened_and_never_shown(command, capsys, tmp_path):
    (folder := tmp_path / "logs" / "531-48-2096").mkdir(parents=True)
    for name in ("ada@example.org.txt", "ADA@example.org.txt"):
        (folder / name).write_text("Nothing.")
    assert command("logs", "--check") == 1
    assert capsys.readouterr().out.splitlines()[:2] == [
        "logs/[SSN_1]/[EMAIL_1].txt: ssn 0.95 in the path",
        "logs/[SSN_1]/[EMAIL_1].txt: email 0.95 in the path",
    ]
    assert command("logs", "--out=masked") == command("masked", "--check") == 0
    copies = sorted(str(path.relative_to(tmp_path)) for path in (tmp_path / "masked").rglob("*.txt"))
    assert copies == ["masked/[SSN_1]/[EMAIL_1].txt", "masked/[SSN_1]/[EMAIL_2].txt"]


def test_jsonl_screens_its_other_fields_and_carries_them_over(command, capsys):
    line = json.dumps(
        {"id": 7, "text": "Fine.", "prompt": "a@example.org", "meta": {"ssn": 531482096}, "error": "none"}
    )
    assert (command("--jsonl", data=line.encode()), command("--jsonl", "--check", data=line.encode())) == (0, 1)
    written, found = capsys.readouterr().out.splitlines()
    assert json.loads(written) == {
        "text": "Fine.",
        "findings": [],
        "id": 7,
        "meta": {"ssn": "[SSN_1]"},
        "input_error": "none",
    }
    assert found == "standard input:1:0: ssn 0.95"


def test_with_a_key_a_value_has_one_pseudonym_in_every_file(command, capsys, monkeypatch, tmp_path):
    masks = []
    for key, text in (
        ("k" * 16, "b@example.org a@example.org"),
        ("k" * 16, "A@example.org"),
        ("q" * 16, "a@example.org"),
    ):
        monkeypatch.setenv("SOTTOVOCE_MASK_KEY", key)
        assert command(data=text.encode()) == 0
        masks.append(capsys.readouterr().out.split()[-1])
    assert masks[0] == masks[1] != masks[2]
    assert command("--check", data=masks[0].encode()) == 0
    monkeypatch.setenv("SOTTOVOCE_MASK_KEY", "short")
    assert (command(), "could be guessed" in capsys.readouterr().err) == (2, True)


@pytest.mark.slow
def test_workers_give_what_one_process_gives(tmp_path):
    (tmp_path / "logs").mkdir()
    for number in range(4):
        (tmp_path / "logs" / f"{number}.txt").write_text(f"Mail a{number}@example.org, é.\n" * 300, encoding="utf-16")
    (tmp_path / "logs" / "2.bin").write_bytes(bytes(range(256)))
    alone, shared = (
        subprocess.run(
            [sys.executable, "-m", "gates", "--gate=rules", tmp_path / "logs"],
            capture_output=True,
            env=os.environ | {"LOKY_MAX_CPU_COUNT": cores},
        )
        for cores in "12"
    )
    assert (shared.returncode, shared.stdout, shared.stderr) == (2, alone.stdout, alone.stderr)
    assert shared.stdout.count("[EMAIL_1]".encode("utf-16-le")) == 1200


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_whole_copies_only_and_resumes(tmp_path, stop):
    """The second source is a pipe, so the run is surely stopped in the middle of it."""
    (first := tmp_path / "a.txt").write_text("a@example.org")
    os.mkfifo(second := tmp_path / "b.txt")
    arguments, out = [str(first), str(second), "--gate=rules", f"--out={tmp_path / 'out'}"], tmp_path / "out"
    with (
        subprocess.Popen([sys.executable, "-m", "gates", *arguments], stderr=subprocess.DEVNULL) as process,
        second.open("w") as pipe,
    ):
        print("b@example.org.\n" * 100, file=pipe, flush=True)
        process.send_signal(stop)
        process.wait()
    assert [path.name for path in out.glob("[!.]*")] == ["a.txt"]
    written = (out / "a.txt").stat().st_mtime_ns
    second.unlink()
    second.write_text("b@example.org")
    assert (main([*arguments, "--types=ssn"]), main(arguments)) == (2, 0)
    assert {path.name: path.read_text() for path in out.iterdir()} == {"a.txt": "[EMAIL_1]", "b.txt": "[EMAIL_1]"}
    assert (out / "a.txt").stat().st_mtime_ns == written


@pytest.mark.parametrize(("before", "after"), [(b"started\n" * 300, b""), (b"", b"\xc3\n")], ids=["late", "cut"])
def test_utf8_is_read_as_utf8_however_the_log_starts_or_ends(command, capsysbinary, small_blocks, before, after):
    assert command(data=before + "józef@przykład.pl 531–48–2096 ".encode() + after) == 0
    assert capsysbinary.readouterr().out == before + b"[EMAIL_1] [SSN_1] " + after


def test_an_archive_is_no_text_however_small(command, capsys):
    assert command(data=gzip.compress(b"ada@example.org\n", mtime=0)) == 2
    assert "not plain text" in capsys.readouterr().err


def test_a_program_in_a_path_is_no_person(command, capsys, tmp_path):
    (tmp_path / "logs").mkdir()
    for name in ("otlp.json", "gunicorn.log", "stderr", "Ingrid Valtonen.txt"):
        (tmp_path / "logs" / name).write_text("Nothing.")
    assert command("logs", "--gate=hybrid", "--out=out") == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "otlp.json",
        "gunicorn.log",
        "stderr",
        "[NAME_1].txt",
    }


def test_explain_names_the_rule_of_each_finding_and_never_its_value(command, capsys, tmp_path):
    (tmp_path / "in").write_text("It is 531482096.\nSSN 531482096")
    listed = "in:1:7: ssn 0.95 known-value\nin:2:5: ssn 0.95 ssn-named\n"
    assert command("in", "--explain") == 0
    assert capsys.readouterr() == ("It is [SSN_1].\nSSN [SSN_1]", listed)
    assert command("in", "--explain", "--check") == 1
    assert capsys.readouterr().out == listed


def test_jsonl_keeps_numbers_as_written_and_masks_a_value_that_a_later_field_gives_away(command, capsys, tmp_path):
    (tmp_path / "in").write_text('{"text": "zq965Xvk", "big": 1e400, "exact": 0.10, "pwd": "zq965Xvk"}\n')
    assert command("in", "--jsonl", "--explain") == 0
    line = capsys.readouterr().out
    assert line.endswith('"big": 1e400, "exact": 0.10, "pwd": "[SECRET_1]"}\n')
    assert (json.loads(line)["text"], json.loads(line)["findings"][0]["rule"]) == ("[SECRET_1]", "known-value")
