"""Masks what no model reads as part of a conversation: end users' ids, metadata, headers and texts to embed."""

import hmac
from collections.abc import Iterable

from gates.masking import Replacement
from gates.masks import pseudonym
from gates.text.edits import edited

__all__ = ["Pseudonyms"]


class Pseudonyms:
    """Gives a value the same mask in every call, so that the upstream can still tell two people apart."""

    def __init__(self, secret: bytes, mask_key: bytes | None) -> None:
        self._key = mask_key or hmac.digest(secret, b"pseudonyms", "sha256")
        self.used: set[str] = set()

    def mask(self, text: str, to_mask: Iterable[Replacement]) -> str:
        """Return a text with a pseudonym in each of these places."""
        edits = []
        for match in to_mask:
            label = pseudonym(self._key, match.type, f"\0{match.value}")
            self.used.add(label)
            edits.append(match.edit(label))
        return edited(text, edits)
