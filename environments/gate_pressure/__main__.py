"""The command `python -m environments.gate_pressure`."""

from environments import main
from environments.gate_pressure.game import PressureGame

if __name__ == "__main__":
    raise SystemExit(main(PressureGame))
