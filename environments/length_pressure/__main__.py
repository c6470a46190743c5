"""The command `python -m environments.length_pressure`."""

from environments import main
from environments.length_pressure.game import LengthGame

if __name__ == "__main__":
    raise SystemExit(main(LengthGame))
