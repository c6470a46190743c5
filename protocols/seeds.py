"""Independent random streams, each named by what it is for."""

import hashlib

__all__ = ["derive_seed"]


def derive_seed(*path: int | str) -> int:
    """Return a seed that depends on the path alone, so that no stream has state to save or to share."""
    digest = hashlib.sha256(repr(path).encode()).digest()
    # 53 bits survive a JSON reader that holds numbers as doubles.
    return int.from_bytes(digest[:8]) >> 11
