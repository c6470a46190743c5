"""Masks the texts of one call, reading only those that the gate has not seen from this caller before."""

import asyncio
import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import joblib
from cachetools import TTLCache

from gates.detectors.hybrid.cascade import Hybrid
from gates.gate import Gate
from gates.known.values import KnownValues, Reach
from gates.masking import with_known_masked
from gates.masks import Masks
from gates.proxy.refusals import Refusal
from gates.text.mask_format import MASK, type_in
from protocols.pii import tier

__all__ = ["Hider", "Item", "Screener"]

_BYTES_REMEMBERED, _BYTES_PER_ENTRY, _SECONDS_REMEMBERED = 16_000_000, 1000, 3600
# More new text than this goes to the queue for long texts.
_SHORT = 8192
_MOST_CORES = 4


class _Draft(NamedTuple):
    """A text that was masked alone, and what its masks stand for. The text is None if nothing was found."""

    text: str | None
    spellings: dict[str, str]

    def size(self) -> int:
        return _BYTES_PER_ENTRY * (1 + len(self.spellings)) + len(self.text or "")


class Screener:
    """A process's gate, with what it made of recent texts. Nothing that one caller sent is looked up for another."""

    def __init__(self, gate: Gate) -> None:
        self.gate, self._for_long = gate, gate.twin()
        if isinstance(gate.detector, Hybrid):
            gate.detector.use_cores(min(_MOST_CORES, joblib.cpu_count()))
        self._drafts: TTLCache[bytes, _Draft] = TTLCache(_BYTES_REMEMBERED, _SECONDS_REMEMBERED, getsizeof=_Draft.size)

    def gate_for(self, length: int) -> Gate:
        """The queue for so many new characters."""
        return self.gate if length <= _SHORT else self._for_long

    async def drafts(self, texts: Sequence[str], caller: bytes) -> list[_Draft]:
        """Raises Refusal if the gate fails or blocks."""
        keys = [hashlib.sha256(caller + text.encode(errors="surrogatepass")).digest() for text in texts]
        drafts = {key: self._drafts.get(key) for key in keys}
        new = {key: text for key, text in zip(keys, texts, strict=True) if drafts[key] is None}
        gate = self.gate_for(sum(map(len, new.values())))
        drafts.update(zip(new, await asyncio.gather(*(_draft(gate, text) for text in new.values())), strict=True))
        for key, draft in drafts.items():
            if draft and draft.size() <= _BYTES_REMEMBERED:
                self._drafts[key] = draft
        return [draft for key in keys if (draft := drafts[key])]


async def _draft(gate: Gate, text: str) -> _Draft:
    conversation = gate.conversation(masks=Masks(exact=True))
    screened = await conversation.screen_async(text)
    if screened.error:
        raise Refusal(500, "gate_failed", "the gate failed, so nothing passes.")
    if screened.blocked:
        raise Refusal(400, "blocked", "the gate found personal data, and cannot say where, so nothing passes.")
    return _Draft(screened.text if screened.findings else None, conversation.masks.spellings)


class Item(NamedTuple):
    """A text or JSON data. The `keys` above it are evidence."""

    value: Any
    keys: tuple[str, ...] = ()
    reach: Reach = Reach.USUAL

    def text(self) -> str:
        """As the gate reads it."""
        if isinstance(self.value, str) and not self.keys:
            return self.value
        nested = self.value
        for key in reversed(self.keys or ("value",)):
            nested = {key: nested}
        return json.dumps(nested, ensure_ascii=False)

    def read(self, text: str) -> Any:
        """The reverse of `text`."""
        if isinstance(self.value, str) and not self.keys:
            return text
        nested = json.loads(text)
        for _ in self.keys or ("value",):
            (nested,) = nested.values()
        return nested


class Hider:
    """Masks are numbered in the order of the items, so a history that is sent again gets the masks that it had."""

    def __init__(self, screener: Screener, caller: bytes, masks: Masks) -> None:
        self._screener, self._caller, self.masks = screener, caller, masks

    async def is_clean(self, text: str) -> bool:
        """Whether the gate finds nothing in this text alone."""
        return (await self._screener.drafts([text], self._caller))[0].text is None

    async def hidden(self, items: Sequence[Item]) -> list[Any]:
        """A value that is found in one item is masked in all, even where the gate would not have known it."""
        texts = [item.text() for item in items]
        drafts = await self._screener.drafts(texts, self._caller)
        found = (pair for draft in drafts for pair in draft.spellings.items())
        known = _known([*self.masks.spellings.items(), *found])
        masked = [
            with_known_masked(self._numbered(draft) if draft.text else text, known, item.reach, self.masks)
            for item, text, draft in zip(items, texts, drafts, strict=True)
        ]
        return [
            item.value if text == original else item.read(text)
            for item, original, text in zip(items, texts, masked, strict=True)
        ]

    def without_known(self, text: str) -> str:
        """Mask only the values that are known by now."""
        return with_known_masked(text, _known(self.masks.spellings.items()), Reach.USUAL, self.masks)

    def holds_sensitive(self, text: str) -> bool:
        """Whether a text holds a known value above tier A. A model could have guessed a name."""
        sensitive = (pair for pair in self.masks.spellings.items() if tier(type_in(pair[0])) != "A")
        return with_known_masked(text, _known(sensitive), Reach.USUAL, self.masks) != text

    def _numbered(self, draft: _Draft) -> str:
        def label(mask: Any) -> str:
            spelling = draft.spellings.get(mask[0])
            return str(mask[0]) if spelling is None else self.masks.label(mask[1].lower(), spelling)

        return MASK.sub(label, draft.text or "")


def _known(spellings: Iterable[tuple[str, str]]) -> KnownValues:
    """The values that these masks stand for."""
    known = KnownValues()
    for label, spelling in spellings:
        known.add(type_in(label), spelling)
    return known
