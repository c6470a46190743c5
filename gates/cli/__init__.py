"""The parts of the command `python -m gates`."""
