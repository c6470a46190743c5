"""The command `python -m environments.models`."""

import sys

from pydantic import BaseModel

from agents.model_files import DEFAULT_MODEL, fetch_model
from protocols.command import run_command

__all__: list[str] = []


class _Flags(BaseModel):
    """Download all that the defaults use, for work offline."""


def _fetch(_: _Flags) -> None:
    print(f"{DEFAULT_MODEL} is in {fetch_model(DEFAULT_MODEL).folder}")


if __name__ == "__main__":
    sys.exit(run_command("python -m environments.models", _Flags, _fetch, sys.argv[1:]))
