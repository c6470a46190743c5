"""Follows the personal values of a conversation into its later texts, where the gate alone might not find them."""

import copy
import hashlib
import json
from collections.abc import Sequence

from gates.detectors.base import merged
from gates.known.values import KnownValues, Reach
from gates.masking import Replacement, replacements, without_overlaps
from gates.proxy.scanning import Scan, Scanner, size_in_cache
from gates.readers.document import values_of

__all__ = ["ConversationValues"]

_BYTES_PER_KNOWN_VALUE = 600
# Fewer values than this are learned again in a millisecond or so.
_FEW_VALUES = 20


class ConversationValues:
    """The personal values that a conversation has shown up to some point, each as a type and a spelling.

    Searching for them needs an index. That is only built once a text is searched whose result is not in the cache.
    """

    def __init__(self, scanner: Scanner, caller: bytes) -> None:
        self._cache = scanner.cache
        self._indexes = scanner.states
        self._overrides = scanner.gate.overrides
        self._values: dict[tuple[str, str], None] = {}
        self._digest = hashlib.sha256(b"known" + caller)
        self._versions: list[tuple[bytes, int]] = [(self._digest.digest(), 0)]
        """The digest after each text that brought new values, with how many there were by then."""
        self._index: KnownValues | None = None
        self._indexed_count = 0

    def copy(self) -> "ConversationValues":
        """Make a copy that can learn more without changing this one. It gets an index when it needs one."""
        other = copy.copy(self)
        other._values = self._values.copy()
        other._digest = self._digest.copy()
        other._versions = self._versions.copy()
        other._index = None
        other._indexed_count = 0
        return other

    def digest(self) -> bytes:
        """A digest of the caller and the values so far, for the keys of caches."""
        return self._versions[-1][0]

    def learn(self, values: Sequence[tuple[str, str]]) -> None:
        """Add values, each given as a type and a spelling."""
        new_values = [value for value in values if value not in self._values]
        if new_values:
            self._values.update(dict.fromkeys(new_values))
            self._digest.update(json.dumps(new_values).encode())
            self._versions.append((self._digest.digest(), len(self._values)))

    def replacements(self, text: str, scan: Scan, reach: Reach) -> Sequence[Replacement]:
        """List all that is to be masked in a text: what its scan found, and the places of the known values."""
        # The gate has followed a text's own values through it already.
        has_only_its_own = len(self._values) <= len(scan.values) and self._values.keys() <= set(scan.values)
        if not self._values or (has_only_its_own and reach <= Reach.USUAL):
            return scan.replacements
        key = (self.digest(), scan.digest, reach)
        return self._cache.get(key, lambda: self._with_known(text, scan, reach), size_in_cache)

    def places_in(self, text: str, reach: Reach) -> list[Replacement]:
        """Find the known values in a text, except where the user's policy lets them pass."""
        index = self._current_index()
        if not index.may_be_in(text):
            return []
        spans = {}
        with self._overrides.fields.known_to_readers():
            values = values_of(text)
        for value in values:
            if not self._overrides.fields.is_exempt(value):
                spans[value] = merged(self._overrides.drop_unwanted(value.text, index.find_in(value, reach)))
        return replacements(text, spans)

    def hand_on_index(self) -> None:
        """Leave the index for the conversation's next turn, which may take it over and add to it."""
        if self._index and self._indexed_count > _FEW_VALUES:
            digest = next(digest for digest, count in reversed(self._versions) if count == self._indexed_count)
            self._indexes.put(digest, self._index, _BYTES_PER_KNOWN_VALUE * self._indexed_count)
        self._index = None
        self._indexed_count = 0

    def _with_known(self, text: str, scan: Scan, reach: Reach) -> Sequence[Replacement]:
        return without_overlaps(text, [*scan.replacements, *self.places_in(text, reach)])

    def _current_index(self) -> KnownValues:
        """Return an index of all the values so far, after adding those that it lacks."""
        if self._index is None:
            self._index = self._take_earlier_index()
        if self._indexed_count < len(self._values):
            for kind, spelling in list(self._values)[self._indexed_count :]:
                self._index.add(kind, spelling)
            self._indexed_count = len(self._values)
        return self._index

    def _take_earlier_index(self) -> KnownValues:
        """Take out of the cache the latest index that an earlier turn has left, or else start an empty one."""
        for digest, count in reversed(self._versions):
            index: KnownValues | None = self._indexes.take(digest)
            if index is not None:
                self._indexed_count = count
                return index
        return KnownValues()
