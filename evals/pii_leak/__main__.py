"""The command `python -m evals.pii_leak`. With `--scenarios assistant`, it plays the assistant's game."""

import argparse
import sys
from collections.abc import Sequence

import environments
from evals.pii_leak import game_for

__all__ = ["main"]


def main(arguments: Sequence[str]) -> int:
    """Run the game that the arguments choose, and return its exit status."""
    chooser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    chooser.add_argument("--scenarios", action="append", nargs="?")
    chosen, _ = chooser.parse_known_args(arguments)
    return environments.main(game_for(chosen.scenarios), arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
