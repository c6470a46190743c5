"""Asks the gate what to mask in a text, and remembers the answer for the turns in which that text is sent again."""

import asyncio
import threading
from collections.abc import Sequence
from typing import NamedTuple

import joblib

from gates.detectors.base import Blocked
from gates.detectors.hybrid.cascade import Hybrid
from gates.gate import Gate
from gates.masking import Replacement, replacements
from gates.proxy.cache import Cache
from gates.proxy.mask_forms import MaskForm, MaskForms
from gates.proxy.refusals import Refusal
from protocols.digests import text_digest
from protocols.runtime.blocking import run_without_event_loop

__all__ = ["Scan", "Scanner", "size_in_cache"]

_BYTES_OF_FINDINGS = 64_000_000
_BYTES_OF_STATES = 128_000_000
_BYTES_PER_VALUE = 300
_MOST_CORES = 4


class Scan(NamedTuple):
    """What the gate finds in a text that it reads alone: what to mask, and what looks like a mask already."""

    digest: bytes
    replacements: Sequence[Replacement]
    values: Sequence[tuple[str, str]]
    """The type and the spelling of each personal value, once."""
    mask_forms: Sequence[MaskForm]


class Scanner:
    """Lets worker threads use a process's gate, and caches its findings.

    Nothing that one caller sent is looked up for another.
    """

    def __init__(self, gate: Gate) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop_thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self.gate = gate.for_threads(self._loop)
        self.mask_forms = MaskForms(gate.mask_types)
        self.cache = Cache(_BYTES_OF_FINDINGS)
        # This holds checkpoints and indexes of known values.
        # They are large and quick to make again, so they must not push out what the gate took long to find.
        self.states = Cache(_BYTES_OF_STATES)
        if isinstance(gate.detector, Hybrid):
            gate.detector.use_cores(min(_MOST_CORES, joblib.cpu_count()))

    def start(self) -> None:
        """Start the loop on which a detector that must be awaited runs."""
        self._loop_thread.start()

    def stop(self) -> None:
        """Stop the detector's loop."""
        self._loop.call_soon_threadsafe(self._loop.stop)

    def find(self, text: str, caller: bytes) -> Scan:
        """Scan a text, or look up this caller's earlier scan of it.

        Raises Refusal if the gate fails, or finds something and cannot say where.
        """
        digest = text_digest(text)
        return self.cache.get((caller, digest), lambda: self._find(text, digest), _size_of_scan)

    def _find(self, text: str, digest: bytes) -> Scan:
        """Run the gate on a text that is not in the cache."""
        try:
            decision = run_without_event_loop(self.gate.conversation().scout().decide(text))
        except Blocked:
            raise Refusal(500, "gate_failed", "the gate failed, so nothing passes.") from None
        if decision.verdicts:
            raise Refusal(400, "blocked", "the gate found personal data, and cannot say where, so nothing passes.")
        values: dict[tuple[str, str], None] = {}
        for value, spans in decision.spans.items():
            for span in spans:
                values[span.type, value.text[span.start : span.end]] = None
        return Scan(digest, replacements(text, decision.spans), list(values), list(self.mask_forms.find(text)))


def _size_of_scan(scan: Scan) -> int:
    return size_in_cache(scan.replacements) + _BYTES_PER_VALUE * len(scan.mask_forms)


def size_in_cache(to_mask: Sequence[Replacement]) -> int:
    """Estimate how many bytes of memory these replacements take."""
    return sum(_BYTES_PER_VALUE + len(replacement.value) for replacement in to_mask)
