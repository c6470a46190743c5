"""Lets a user's own middleware stand wherever a built-in gate does."""

import asyncio
from collections.abc import Sequence

from gates.detectors.base import Candidate, Detection, whole_text
from protocols.channel import Channel, Middleware
from protocols.records import Message

__all__ = ["OwnDetector"]


class OwnDetector:
    """A user's middleware as a detector. If it blocks, or rewrites with no findings, the text is blocked."""

    locates = False

    def __init__(self, middleware: Middleware) -> None:
        self._channel = Channel([middleware])

    async def detect(self, texts: Sequence[str]) -> list[Detection]:
        return await asyncio.gather(*map(self._detect, texts))

    async def _detect(self, text: str) -> Detection:
        """Send a text through the middleware, and turn its verdict into a detection."""
        (verdict,) = (await self._channel.carry(Message(speaker="solver", text=text))).verdicts
        if verdict.error:
            return Detection(error=verdict.error)
        if not all(0 <= finding.start < finding.end <= len(text) for finding in verdict.findings):
            return Detection(error="a finding lies outside the text")
        if verdict.action == "block" or (verdict.text not in (None, text) and not verdict.findings):
            return Detection((whole_text(text, 1.0),), locates=False)
        return Detection([Candidate(span.type, span.start, span.end, span.score) for span in verdict.findings])
