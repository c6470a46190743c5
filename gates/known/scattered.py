"""Finds a known number that is given away in short pieces, with words between them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gates.known.tokens import Atom
from gates.known.variants import Known

__all__ = ["Scattered"]

_TYPES = ("phone", "credit_card", "ssn", "ip_address", "mac_address", "account_number", "id_number")
_REACH = 80
# One other number may come between two pieces, as in a numbered list. With more, any long sum would hold a chain.
_MOST_SKIPPED = 1
_TELLING, _SHORTEST_WHOLE = 7, 5
_LONGEST_COUNTRY_CODE = 3


class _Chain(NamedTuple):
    digits: str
    skipped: int
    atoms: tuple[Atom, ...]


class Scattered:
    """A chain is a series of atoms that spell the start of a value, each within reach of the one before."""

    def __init__(self, values: Iterable[Known]) -> None:
        self._starts: dict[str, Known] = {}
        self._wholes: set[str] = set()
        for value in (each for each in values if each.type in _TYPES):
            for form in value.wholes:
                self._wholes |= {form} if len(form) >= _SHORTEST_WHOLE else set()
                for first in range(_LONGEST_COUNTRY_CODE + 1 if value.type == "phone" else 1):
                    for end in range(first + 1, len(form) + 1):
                        self._starts.setdefault(form[first:end], value)

    def pieces(self, atoms: Sequence[Atom]) -> Iterator[tuple[Known, Atom]]:
        """The atoms of each chain that is long enough to be no accident."""
        given = set[Atom]()
        for chain in (chain for chains in self._chains(atoms) for chain in chains):
            if len(chain.digits) >= _TELLING or chain.digits in self._wholes:
                yield from ((self._starts[chain.digits], atom) for atom in chain.atoms if atom not in given)
                given.update(chain.atoms)

    def open_starts(self, atoms: Sequence[Atom], end: int) -> list[int]:
        """Where each chain starts that an atom at `end` could continue."""
        *_, chains = [], *self._chains(atoms)
        return [chain.atoms[0].start for chain in chains if end - chain.atoms[-1].end <= _REACH]

    def _chains(self, atoms: Sequence[Atom]) -> Iterator[list[_Chain]]:
        """Those that are alive after each atom that could be a piece."""
        alive: list[_Chain] = []
        for atom in atoms if self._starts else ():
            if not (number := atom.text.isdecimal()) and atom.text.strip("abcdef"):
                continue
            near = [chain for chain in alive if atom.start - chain.atoms[-1].end <= _REACH]
            passed = [chain._replace(skipped=chain.skipped + number) for chain in near]
            grown = [
                _Chain(chain.digits + atom.text, 0, (*chain.atoms, atom))
                for chain in (*near, _Chain("", 0, ()))
                if chain.digits + atom.text in self._starts
            ]
            # Of two chains that are alike, the later one stays.
            alive = list({chain[:2]: chain for chain in (*passed, *grown) if chain.skipped <= _MOST_SKIPPED}.values())
            yield alive
