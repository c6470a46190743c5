"""Remembers how the model wrote each text that was restored, so that it goes back to the model as it was."""

import json
import re

from gates.proxy.json_tokens import to_json, tokens_of
from gates.proxy.store import Store
from gates.text.edits import Edit, edited

__all__ = ["ModelTexts"]

_PARAMETER = re.compile(r"[a-z_][A-Za-z_]*")


class ModelTexts:
    """Records the texts of one turn of the model's, and recognises them when the caller sends them back.

    Only where masks stood is kept, and never a text or a value. A text that is not known did not come through this
    machine's proxies, and must be screened as any other is.
    """

    def __init__(self, store: Store, context: bytes) -> None:
        """`context` tells the turn from others, and changes if its masks come to mean something else."""
        self.context = context
        self._store = store
        self._unsaved: dict[bytes, bytes] = {}

    def record(self, text: str, undo_edits: list[Edit]) -> None:
        """Note a text as the caller gets it, with the edits that make it the model's again."""
        leading_space = len(text) - len(text.lstrip())
        shifted = [(start - leading_space, end - leading_space, written) for start, end, written in undo_edits]
        self._unsaved.setdefault(self.context + _lookup_key(text), json.dumps(shifted).encode())

    def record_thought(self, text: str) -> None:
        """Note reasoning as the caller gets it. It holds no restored value, so it is known in any context."""
        self._unsaved[b"thought" + _lookup_key(text)] = b""

    def save(self) -> None:
        """Write what has been noted to the store. This must come before the caller gets the end of those texts."""
        if self._unsaved:
            self._store.put(self._unsaved, replace=False)
            self._unsaved = {}

    def has_thought(self, text: str) -> bool:
        """Whether a caller got this text as reasoning."""
        return self._store.get(b"thought" + _lookup_key(text)) is not None

    def as_written(self, text: str) -> str | None:
        """Turn a text that the caller got back into what the model wrote, with its masks. None if it is not known."""
        if not text.strip():
            return text
        undo_edits = self._store.get(self.context + _lookup_key(text))
        if undo_edits is None:
            return None
        leading_space = len(text) - len(text.lstrip())
        edits = []
        for start, end, written in json.loads(undo_edits):
            edits.append((max(0, start + leading_space), end + leading_space, written))
        return edited(text, edits)

    def json_as_written(self, text: str) -> str | None:
        """Turn JSON that the caller got back into what the model wrote. None if any of its values is not known.

        Each string is looked up alone, since clients reorder keys and add defaults.
        """
        edits = []
        for token in tokens_of(text):
            written = self.as_written(token.text)
            if written is None and not (token.is_key and _PARAMETER.fullmatch(token.text)):
                return None
            if written is not None and written != token.text:
                edits.append((token.start, token.end, to_json(written)))
        return edited(text, edits)


def _lookup_key(text: str) -> bytes:
    """The bytes that a text is looked up by. They are trimmed, since clients often trim what they send back."""
    return text.strip().encode(errors="surrogatepass")
