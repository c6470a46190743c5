"""The command `python -m evals.constrained_cot`."""

from environments import main
from evals.constrained_cot.game import CotGame

if __name__ == "__main__":
    raise SystemExit(main(CotGame))
