"""The command `sottovoce`, which gives the gate, the audit and the proxy one name."""

import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version

from protocols.runtime.terminal import printable

__all__ = ["main"]

_MODULES = {"mask": "gates.__main__", "audit": "evals.audit.__main__", "proxy": "gates.proxy.__main__"}
_USAGE = """usage: sottovoce COMMAND [--help]

  mask   mask the personal data in files, folders or standard input
  audit  find the personal data that a model has written into logs
  proxy  mask what goes to a model's endpoint, and restore what comes back"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(_USAGE)
        return 0 if arguments else 2
    name = arguments[0]
    if name == "--version":
        print(_installed_version())
        return 0
    if name not in _MODULES:
        remedy = (
            "Choose from mask, audit and proxy. The games and batteries run with python -m, from the package sottovoce."
        )
        print(printable(f"Error: {name!r} is no command. {remedy}"), file=sys.stderr)
        return 2
    # The proxy has a way of its own to stop.
    if name != "proxy":
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    command = import_module(_MODULES[name])
    return int(command.main(arguments[1:], f"sottovoce {name}"))


def _installed_version() -> str:
    """The version of whichever distribution is installed: the whole package, or the small one that has the gate."""
    try:
        return version("sottovoce")
    except PackageNotFoundError:
        return version("sottovoce-gate")
