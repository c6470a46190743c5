"""The masks of one conversation, and the bytes that each stands for."""

import copy
import hashlib
import hmac
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from gates.masks import Masks, pseudonym

__all__ = ["MaskTable", "Original", "UnorderedMasks", "unordered_label"]

# Counting never reaches these, since a request is too small to hold a million values.
_UNORDERED_NUMBERS = range(1_000_000, 10_000_000)


class Original(NamedTuple):
    """What a mask stands for."""

    written: str
    """The bytes that it replaced, with their escapes."""
    value: str
    """What those say."""
    quote: str = ""
    """What was put on either side of the mask, if it replaced a number."""


def unordered_label(secret: bytes, kind: str, value: str) -> str:
    """Make a mask whose long number is derived from its value, and so is none that counting will ever give out."""
    digest = hmac.digest(secret, f"{kind}\0{value}".encode(errors="surrogatepass"), "sha256")
    number = _UNORDERED_NUMBERS[int.from_bytes(digest) % len(_UNORDERED_NUMBERS)]
    return f"[{kind.upper()}_{number}]"


class UnorderedMasks(Masks):
    """The masks of values that a model makes up in its reasoning. A later turn's real values never get the same."""

    def __init__(self, secret: bytes) -> None:
        super().__init__()
        self._secret = secret

    def new_label(self, kind: str, identity: str) -> str:
        return unordered_label(self._secret, kind, identity)


class MaskTable:
    """Maps a conversation's masks to what they replaced, and back.

    Masks are numbered in the order of their first use, so a history that is sent again gets the same ones.
    """

    def __init__(self, key: bytes | None) -> None:
        """With a `key`, masks are pseudonyms."""
        self.originals: dict[str, Original] = {}
        self.used: set[str] = set()
        """The masks that this request holds. Others may have been carried over from earlier ones."""
        self._key = key
        self._unordered_secret: bytes | None = None
        self._labels: dict[Original, str] = {}
        self._reserved: set[str] = set()
        self._numbers = Counter[str]()
        self._digest = hashlib.sha256()

    def copy(self) -> "MaskTable":
        """Make a copy that can take new masks without changing this table."""
        other = copy.copy(self)
        other.originals = self.originals.copy()
        other.used = self.used.copy()
        other._labels = self._labels.copy()
        other._reserved = self._reserved.copy()
        other._numbers = self._numbers.copy()
        other._digest = self._digest.copy()
        return other

    def digest(self) -> bytes:
        """A digest of the masks that have been used so far, and of the bytes that each replaced."""
        return self._digest.digest()

    @property
    def is_counting(self) -> bool:
        """Whether new masks are numbered in order, which they are until `stop_counting`."""
        return self._unordered_secret is None

    def stop_counting(self, secret: bytes) -> None:
        """Derive the numbers of new masks from their values from now on.

        This is for a conversation in which the model remembers numbered masks that are not known here.
        """
        self._unordered_secret = secret

    def reserve(self, label: str) -> None:
        """Give this mask to no new value."""
        self._reserved.add(label)

    def keep_literal(self, label: str) -> None:
        """Let a caller's text that looks like a mask stand for itself, unless that mask is taken."""
        literal = Original(label, label)
        if label not in self.originals and literal not in self._labels:
            self._add(label, literal)

    def label(self, kind: str, original: Original) -> str:
        """Return the mask for these bytes, which is a new one if they have none yet, and count it as used."""
        label = self._labels.get(original)
        if label is None:
            label = self._new_label(kind, original)
            self._add(label, original)
        if label not in self.used:
            self.used.add(label)
            self._digest.update(f"{label}{original.written}\0".encode(errors="surrogatepass"))
        return label

    def saved(self) -> dict[str, Any]:
        """Return the table as JSON, for `adopt`. A value that has no escapes is saved as a plain string."""
        entries: dict[str, Any] = {}
        for label, original in self.originals.items():
            is_plain = original == Original(original.value, original.value)
            entries[label] = original.value if is_plain else original
        return entries

    def adopt(self, saved: Mapping[str, Any]) -> None:
        """Take over the masks that an earlier call has saved."""
        for label, entry in saved.items():
            self._add(label, Original(entry, entry) if isinstance(entry, str) else Original(*entry))

    def _add(self, label: str, original: Original) -> None:
        self.originals[label] = original
        self._labels.setdefault(original, label)

    def _new_label(self, kind: str, original: Original) -> str:
        """Make a mask that is not taken: a pseudonym, one with a derived number, or else the next in order."""
        identity = original.value
        while True:
            if self._key:
                label = pseudonym(self._key, kind, f"\0{identity}")
            elif self._unordered_secret:
                label = unordered_label(self._unordered_secret, kind, identity)
            else:
                self._numbers[kind] += 1
                label = f"[{kind.upper()}_{self._numbers[kind]}]"
            # A pseudonym that reasoning mentions can only be this value's own.
            if label not in self.originals and (self._key or label not in self._reserved):
                return label
            # The same value with other escapes has that mask, so the next try is derived from these escapes too.
            identity += f"\0{original.written}"
