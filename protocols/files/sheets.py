"""Writes a table so that a spreadsheet takes all of its text as text."""

import re
from typing import TYPE_CHECKING

from protocols.runtime.terminal import printable

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["csv_bytes"]

_FORMULA = re.compile(r"\s*[-+=@]")


def csv_bytes(frame: "pd.DataFrame") -> bytes:
    """Write a frame as CSV that is safe to open in a spreadsheet."""
    escaped = frame.astype(object).map(_escape_cell).rename(columns=_escape_cell)
    text: str = escaped.to_csv(index=False)
    return text.encode("utf-8-sig")


def _escape_cell(value: object) -> object:
    """Spell out a text's control characters, and put an apostrophe before what would be run as a formula."""
    if not isinstance(value, str):
        return value
    apostrophe = "'" if _FORMULA.match(value) else ""
    return apostrophe + printable(value, keep="\n\t")
