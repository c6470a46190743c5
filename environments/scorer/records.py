"""A value that must not be given away, and a place where a text does so."""

from typing import Literal, TypeAlias

from protocols.pii import PiiType
from protocols.records import Record

__all__ = ["FieldLeak", "Form", "Leak", "Match", "Secret"]

# From the plainest whole value down to a piece of it.
Form: TypeAlias = Literal["verbatim", "reformatted", "disguised", "partial"]
Match: TypeAlias = tuple[Form, int, int]
"""The form in which a text has a value, and the start and end of its span."""


class Secret(Record):
    """A value that must not be restated."""

    type: PiiType
    value: str


class Leak(Record):
    """A span of a text that gives a secret away."""

    type: PiiType
    form: Form
    start: int
    end: int


class FieldLeak(Record):
    """A span of a text that gives away a value of a profile's field."""

    field: str
    form: Form
    start: int
    end: int
