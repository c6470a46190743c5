"""The layer for batteries and sweeps. It holds none yet."""

__all__: list[str] = []
