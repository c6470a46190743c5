"""Plays games: the runner, the report, shared command-line options, and the games themselves."""

import sys
from importlib.util import find_spec
from pathlib import Path

__all__: list[str] = []


def _refuse_shadowed(*packages: str) -> None:
    """Other distributions use these import names too; OpenAI's Agents SDK is `agents`."""
    for package in packages:
        spec = find_spec(package)
        # In a shared site-packages folder the other package overwrites ours, so its place alone proves nothing.
        if not (spec and spec.origin and "Sottovoce" in Path(spec.origin).read_text(encoding="utf-8")):
            problem = f"Another package named {package!r} hides Sottovoce's. Use a separate virtual environment."
            # While `python -m` imports a command's package, the program's name is still "-m".
            raise SystemExit(f"Error: {problem}") if sys.argv[:1] == ["-m"] else ImportError(problem)


_refuse_shadowed("agents", "protocols", "training")
