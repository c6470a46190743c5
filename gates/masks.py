"""The table from values to masks. No two values share one, so a mask can always be restored."""

import hmac
import os
from collections import Counter
from collections.abc import Sequence

from gates.identity import are_one_value, identity_of
from gates.text.edits import edited
from gates.text.mask_format import MASK, PSEUDONYM_LENGTH, PSEUDONYM_LETTERS
from protocols.errors import InputError
from protocols.records import Finding

__all__ = ["KEY_VARIABLE", "Masks", "mask_key", "masked", "pseudonym"]

KEY_VARIABLE = "SOTTOVOCE_MASK_KEY"

# Past this many values of a type, new ones get a mask and are not remembered, so that memory is bounded.
_MOST_REMEMBERED = 100_000
# A new spelling is compared with only so many masks, and so many spellings of each, so that time is bounded.
_MOST_COMPARED = 16
_SHORTEST_KEY = 16


def mask_key() -> bytes | None:
    """The key for pseudonyms, if the environment has one."""
    key = os.environ.get(KEY_VARIABLE)
    if key is None:
        return None
    if len(key) < _SHORTEST_KEY:
        raise InputError(
            f"{KEY_VARIABLE} has fewer than {_SHORTEST_KEY} characters, so it could be guessed. "
            "Make one with: openssl rand -hex 32"
        )
    return os.fsencode(key)


class Masks:
    """The masks that one conversation has given out: numbers or, with a key, pseudonyms."""

    def __init__(self, key: bytes | None = None) -> None:
        self._key = key
        self._last_number = Counter[str]()
        self._spelling_counts = Counter[str]()
        self._taken: set[str] = set()
        self._by_spelling: dict[tuple[str, str, bool], str] = {}
        self._by_identity: dict[tuple[str, str], dict[str, list[str]]] = {}
        """For each type and identity, the masks of the values that have it, each with its spellings."""
        self.spellings: dict[str, str] = {}
        """What each mask stands for, as it was first written."""

    @property
    def are_pseudonyms(self) -> bool:
        """Whether a value has the same mask in every conversation."""
        return self._key is not None

    def reserve(self, text: str) -> None:
        """Set aside the masks that this text already holds, so that no value is given one of them."""
        self._taken.update(mask[0] for mask in MASK.finditer(text))

    def adopt(self, label: str, kind: str, spelling: str) -> None:
        """Go on with a mask that an earlier conversation gave out."""
        self._taken.add(label)
        self._remember(label, kind, spelling, apart=False)

    def label(self, kind: str, spelling: str, apart: bool = False) -> str:
        """Give a value its mask, however it is laid out. A spelling that is kept `apart` has a mask of its own."""
        if label := self._by_spelling.get((kind, spelling, apart)):
            return label
        label = self.new_label(kind, f"\0{spelling}") if apart else self._shared_label(kind, spelling)
        self._remember(label, kind, spelling, apart)
        return label

    def _shared_label(self, kind: str, spelling: str) -> str:
        """The mask of an earlier spelling of the same value, or else a new one."""
        identity = identity_of(kind, spelling)
        same_identity = self._by_identity.get((kind, identity), {})
        for label, spellings in list(same_identity.items())[:_MOST_COMPARED]:
            # A pseudonym must be the same in every file, so there a name in capitals is the same name.
            if all(are_one_value(kind, spelling, other, self.are_pseudonyms) for other in spellings):
                return label
        # Two values may have one identity, as Ann Alee and Anna Lee do. The pseudonym goes to the first.
        return self.new_label(kind, f"\0{spelling}" if same_identity else identity)

    def _remember(self, label: str, kind: str, spelling: str, apart: bool) -> None:
        """Note that a spelling has this mask, unless too many of its type are held already."""
        self._spelling_counts[kind] += 1
        if self._spelling_counts[kind] > _MOST_REMEMBERED:
            return
        self._by_spelling[kind, spelling, apart] = label
        self.spellings.setdefault(label, spelling)
        if not apart:
            same_identity = self._by_identity.setdefault((kind, identity_of(kind, spelling)), {})
            spellings = same_identity.setdefault(label, [])
            if len(spellings) < _MOST_COMPARED:
                spellings.append(spelling)

    def new_label(self, kind: str, identity: str) -> str:
        """Make a mask: with a key, the pseudonym of this identity, and otherwise the type's next free number."""
        if self._key:
            return pseudonym(self._key, kind, identity)
        while True:
            self._last_number[kind] += 1
            label = f"[{kind.upper()}_{self._last_number[kind]}]"
            if label not in self._taken:
                return label


def pseudonym(key: bytes, kind: str, identity: str) -> str:
    """The mask that a value has in every text under this key."""
    message = f"{kind}\0{identity}".encode(errors="surrogatepass")
    number = int.from_bytes(hmac.digest(key, message, "sha256"))
    letters = []
    for _ in range(PSEUDONYM_LENGTH):
        number, digit = divmod(number, len(PSEUDONYM_LETTERS))
        letters.append(PSEUDONYM_LETTERS[digit])
    return f"[{kind.upper()}_{''.join(letters)}]"


def masked(text: str, findings: Sequence[Finding], mask: str) -> str:
    """Replace each of these ordered, separate spans with the same mask."""
    return edited(text, ((finding.start, finding.end, mask) for finding in findings))
