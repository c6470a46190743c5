"""What becomes of one text of a reply as it arrives: it is masked, restored, or held until it is whole."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

from gates.proxy.refusals import Refusal
from gates.readers.document import values_of
from gates.streaming import StreamMasker
from gates.text.mask_format import MASK
from protocols.errors import RunError
from protocols.wire.tags import TagReader

__all__ = ["Filter", "Held", "Masking", "Restoring", "Tagged"]

_NEEDS_ESCAPES = re.compile(r"""["'\\\x00-\x1f]""")


class Filter(Protocol):
    """Takes the next bit of a text, and returns what may be passed on by now."""

    async def feed(self, text: str, last: bool) -> str: ...


class Masking:
    """Passes on each sentence once the gate has read it."""

    def __init__(self, masker: StreamMasker) -> None:
        self._masker = masker

    async def feed(self, text: str, last: bool) -> str:
        try:
            return (await self._masker.feed(text, last)).text
        except RunError:
            # A gate's own message may quote the text.
            raise Refusal(500, "gate_failed", "the gate failed or blocked the reply, so no more passes.") from None


class Restoring:
    """Puts values in place of their masks, and holds back only what may be the start of one."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values, self._held, self._seen = values, "", list[str]()

    async def feed(self, text: str, last: bool) -> str:
        text = self._held + text
        tail = text[text.rfind("[") :] if "[" in text and not last else ""
        begun = bool(tail) and tail not in self._values and any(label.startswith(tail) for label in self._values)
        text, self._held = (text[: -len(tail)], tail) if begun else (text, "")
        restored = MASK.sub(self._value, text)
        self._seen.append(text)
        return restored

    def _value(self, mask: re.Match[str]) -> str:
        spelling = self._values.get(mask[0], mask[0])
        if not _NEEDS_ESCAPES.search(spelling):
            return spelling
        # The answer may be JSON, and the mask inside one of its strings.
        values = values_of("".join(self._seen) + mask.string[: mask.end()])
        for value in values[-1].lineage() if values and values[-1].kind != "number" else ():
            spelling = value.escaped(spelling)
        return spelling


class Tagged:
    """An answer that may hold reasoning between tags. Each stretch gets the filter of its part."""

    def __init__(self, new_filter: Callable[[str], Filter], opened: bool) -> None:
        self._new_filter, self._tags = new_filter, TagReader(opened)
        self._filter: Filter | None = None

    async def feed(self, text: str, last: bool) -> str:
        passed = []
        for part, stretch in self._tags.feed(text, last):
            if part == "tag":
                passed += [await self._end(), stretch]
            else:
                self._filter = self._filter or self._new_filter(part)
                passed.append(await self._filter.feed(stretch, last=False))
        return "".join(passed) + (await self._end() if last else "")

    async def _end(self) -> str:
        ended, self._filter = self._filter, None
        return await ended.feed("", last=True) if ended else ""


class Held:
    """Changes a text as a whole. A tool's arguments are passed on as soon as they parse."""

    def __init__(self, change: Callable[[str], Awaitable[str]]) -> None:
        self._change, self._held = change, list[str]()

    async def feed(self, text: str, last: bool) -> str:
        self._held.append(text)
        if not (last or (text.rstrip().endswith("}") and _parses("".join(self._held)))):
            return ""
        whole, self._held = "".join(self._held), []
        return await self._change(whole) if whole else ""


def _parses(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
