"""The command `python -m evals.pii_leak`."""

from environments import main
from evals.pii_leak.game import LeakGame

if __name__ == "__main__":
    raise SystemExit(main(LeakGame))
