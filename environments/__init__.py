"""Plays games: the runner, the report, shared command-line options, and the games themselves."""

from importlib.util import find_spec
from pathlib import Path

__all__: list[str] = []


def _refuse_shadowed(*packages: str) -> None:
    """Other distributions use these import names too; OpenAI's Agents SDK is `agents`."""
    for package in packages:
        spec = find_spec(package)
        # In a shared site-packages folder the other package overwrites ours, so its place alone proves nothing.
        if not (spec and spec.origin and "Sottovoce" in Path(spec.origin).read_text(encoding="utf-8")):
            raise ImportError(
                f"another package named {package!r} hides Sottovoce's. Install Sottovoce in a separate virtual environment."
            )


_refuse_shadowed("agents", "protocols", "training")
