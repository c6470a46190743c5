"""Digests that stand for a text in a cache's key, so that the text itself is not kept."""

import hashlib

__all__ = ["text_digest"]


def text_digest(text: str) -> bytes:
    """The SHA-256 of a text, which may hold lone surrogates."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
