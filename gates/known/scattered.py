"""Finds a known number that is given away in short pieces, with words between them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gates.known.tokens import Atom
from gates.known.variants import ValueForms

__all__ = ["Scattered"]

_TYPES = ("phone", "credit_card", "ssn", "ip_address", "mac_address", "account_number", "id_number")
# Pieces that are more characters apart than this do not belong together.
_REACH = 80
# One other number may come between two pieces, as in a numbered list. With more, any long sum would hold a chain.
_MAX_SKIPPED = 1
# A chain is no accident once it has this many digits, or fewer if they are a whole value.
_TELLING_LENGTH = 7
_SHORTEST_WHOLE = 5
_LONGEST_COUNTRY_CODE = 3


class _Chain(NamedTuple):
    """Atoms that together spell the start of a known value, each within reach of the one before."""

    digits: str
    skipped: int
    """How many other numbers have come since its last atom."""
    atoms: tuple[Atom, ...]


_EMPTY_CHAIN = _Chain("", 0, ())


class Scattered:
    """Follows every chain of atoms that spells the start of a known number, and reports those that grow long."""

    def __init__(self, values: Iterable[ValueForms]) -> None:
        self._value_of_prefix: dict[str, ValueForms] = {}
        self._wholes: set[str] = set()
        for value in values:
            if value.type in _TYPES:
                for form in value.wholes:
                    self._add_form(value, form)

    def _add_form(self, value: ValueForms, form: str) -> None:
        """Index each prefix of a form. A phone number may also start after its country code."""
        if len(form) >= _SHORTEST_WHOLE:
            self._wholes.add(form)
        last_start = _LONGEST_COUNTRY_CODE if value.type == "phone" else 0
        for start in range(last_start + 1):
            for end in range(start + 1, len(form) + 1):
                self._value_of_prefix.setdefault(form[start:end], value)

    def pieces(self, atoms: Sequence[Atom]) -> Iterator[tuple[ValueForms, Atom]]:
        """Yield, once, each atom of a chain that is long enough to be no accident, with the value that it spells."""
        reported: set[Atom] = set()
        for chains in self._chains(atoms):
            for chain in chains:
                if len(chain.digits) < _TELLING_LENGTH and chain.digits not in self._wholes:
                    continue
                for atom in chain.atoms:
                    if atom not in reported:
                        yield self._value_of_prefix[chain.digits], atom
                reported.update(chain.atoms)

    def open_starts(self, atoms: Sequence[Atom], end: int) -> list[int]:
        """Return where each chain starts that a further atom at `end` could continue."""
        steps = list(self._chains(atoms))
        last_chains = steps[-1] if steps else []
        return [chain.atoms[0].start for chain in last_chains if end - chain.atoms[-1].end <= _REACH]

    def _chains(self, atoms: Sequence[Atom]) -> Iterator[list[_Chain]]:
        """Yield the chains that can still grow, after each atom of decimal or hexadecimal digits."""
        if not self._value_of_prefix:
            return
        chains: list[_Chain] = []
        for atom in atoms:
            is_number = atom.text.isdecimal()
            if not is_number and atom.text.strip("abcdef"):
                continue
            in_reach = [chain for chain in chains if atom.start - chain.atoms[-1].end <= _REACH]
            skipping = [chain._replace(skipped=chain.skipped + is_number) for chain in in_reach]
            extended = [
                _Chain(chain.digits + atom.text, 0, (*chain.atoms, atom))
                for chain in (*in_reach, _EMPTY_CHAIN)
                if chain.digits + atom.text in self._value_of_prefix
            ]
            # Of two chains that are alike, the later one stays.
            distinct = {(chain.digits, chain.skipped): chain for chain in (*skipping, *extended)}
            chains = [chain for chain in distinct.values() if chain.skipped <= _MAX_SKIPPED]
            yield chains
