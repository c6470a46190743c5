"""A gate of your own: it masks every run of four or more digits, with any separators between them."""

import re

from protocols.channel import Context
from protocols.records import Finding, Message, Verdict


class DigitsGate:
    async def inspect(self, message: Message, context: Context) -> Verdict:
        runs = re.finditer(r"\d(?:[-./ ]?\d){3,}", message.text)
        return Verdict(findings=tuple(Finding(type="digits", start=run.start(), end=run.end()) for run in runs))
