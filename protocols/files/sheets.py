"""Writes a table so that a spreadsheet takes all of its text as text."""

import re
from typing import TYPE_CHECKING

from protocols.runtime.terminal import printable

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["csv_bytes"]

_FORMULA = re.compile(r"\s*[-+=@]")


def csv_bytes(frame: "pd.DataFrame") -> bytes:
    """Control characters are spelt out, and what would be run as a formula gets an apostrophe."""
    text: str = frame.astype(object).map(_inert).rename(columns=_inert).to_csv(index=False)
    return text.encode("utf-8-sig")


def _inert(value: object) -> object:
    return ("'" if _FORMULA.match(value) else "") + printable(value, keep="\n\t") if isinstance(value, str) else value
