"""The parts of the command `python -m gates`."""

__all__: list[str] = []
