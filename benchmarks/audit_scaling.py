"""The time and memory of an audit of one log, and of one that is ten times as long.

Usage: python -m benchmarks.audit_scaling DATA [LINES] [FLAGS OF THE AUDIT...]
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path


def _write(path: Path, lines: int, data: Path) -> None:
    """Chat completions. Each text is a new run of words from people's sentences, so the gate remembers none."""
    texts = (json.loads(line)["text"] for line in (data / "names/ewt-dev.jsonl").read_text().splitlines())
    words, chance = " ".join(texts).split(), random.Random(0)

    def text() -> str:
        starts = [chance.randrange(len(words) - 4) for _ in range(2)]
        return " ".join(word for start in starts for word in words[start : start + 4])

    with path.open("w") as file:
        for _ in range(lines):
            reply = {"role": "assistant", "reasoning_content": text(), "content": text()}
            call = {"id": f"chatcmpl-{chance.getrandbits(96):x}", "messages": [{"role": "user", "content": text()}]}
            print(json.dumps(call | {"model": "gpt-4o", "choices": [{"message": reply}]}), file=file)


def _main(data: str, lines: str = "10000", *flags: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for count in (int(lines), 10 * int(lines)):
            _write(log := Path(folder, "log.jsonl"), count, Path(data))
            audit = [
                sys.executable,
                "-m",
                "evals.audit",
                log,
                "--out",
                Path(folder, "out"),
                "--fail-above",
                "1",
                *flags,
            ]
            footprint = [sys.executable, Path(__file__).with_name("footprint.py")]
            said = subprocess.run([*footprint, *audit], check=True, capture_output=True, text=True).stdout
            print(f"{count:,} lines, {log.stat().st_size / 1e6:.1f} MB: {said.splitlines()[-1]}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1], "names").is_dir():
        sys.exit("Skipped: name a folder that holds names/ewt-dev.jsonl.")
    _main(*sys.argv[1:])
