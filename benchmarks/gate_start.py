"""Times `python -m gates` on real files: its first answer with an empty cache, later starts, and a folder on all cores.

Usage: python -m benchmarks.gate_start [PYTHON]

PYTHON is that of a fresh install. The command runs outside the checkout, and may neither download nor write to a cache.
"""

import csv
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.support.real_files import agent_trace, chat_log, tickets


def _shape(name: str, text: str) -> list[int]:
    if name.endswith(".jsonl"):
        return [len(json.loads(line)["messages"]) for line in text.splitlines()]
    return [*map(len, csv.reader(io.StringIO(text)))] if name.endswith(".csv") else [text.count("\n")]


def main(python: str, scratch: Path) -> None:
    """Print a line for each measure."""
    environment = os.environ | {"XDG_CACHE_HOME": str(scratch / "cache"), "HF_HOME": str(scratch / "cache")}

    def timed(*arguments: str, text: str = "", cores: str = "") -> tuple[float, float, str]:
        """Seconds to the first output and to the end, and the output."""
        command, started = [python, "-m", "gates", *arguments], time.perf_counter()
        more = {"LOKY_MAX_CPU_COUNT": cores} if cores else {}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=scratch, env=environment | more
        ) as process:
            process.stdin.write(text.encode())
            process.stdin.close()
            first, waited = process.stdout.read(1), time.perf_counter() - started
            output = (first + process.stdout.read()).decode()
        assert process.returncode == 0, output[:500]
        return waited, time.perf_counter() - started, output

    log = chat_log()
    for name, text in {"chat.jsonl": "".join(log[:20]), "tickets.csv": tickets(), "trace.txt": agent_trace()}.items():
        (scratch / name).write_text(text, newline="")
        first, whole, masked = timed(name)
        assert _shape(name, masked) == _shape(name, text)
        (scratch / f"masked-{name}").write_text(masked, newline="")
        timed(f"masked-{name}", "--check")
        print(f"{name}, {len(text) / 1000:.0f} kB: first output in {first:.1f} s, all in {whole:.1f} s")
    for name, text in {"a sentence": "Write to Ada Byron at ada@example.org", "a chat message": log[0][:300]}.items():
        print(f"A later start, on {name}: {statistics.median(timed(text=text)[1] for _ in range(5)):.2f} s")
    (scratch / "logs").mkdir()
    for number, line in enumerate(log[20:100]):
        (scratch / "logs" / f"{number}.json").write_text(line)
    one, every = (timed("logs", "--out", f"masked{cores}", cores=cores)[1] for cores in ("1", ""))
    print(f"A folder of 80 logs: {one:.1f} s on one core, {every:.1f} s on {os.cpu_count()}")
    assert not (scratch / "cache").exists()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1] if len(sys.argv) > 1 else sys.executable, Path(folder))
