"""The layer for middleware that finds and masks what must not pass. It holds no gate yet."""

__all__: list[str] = []
