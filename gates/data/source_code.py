"""Real code and technical prose with nobody in it, from Python's own library."""

import random
import re
import sysconfig
from functools import cache
from pathlib import Path

from gates.data.text import Labelled

__all__ = ["identifiers", "source_lines"]

# Lines that may credit a person or a firm.
_CREDIT = re.compile(r"(?i)\bby\b|\w@\w|author|copyright|\(c\)|thank|credit|guido|from [A-Z]")
_TWO_CAPITALS = re.compile(r"\b[A-Z][a-z]*\.? [A-Z][a-z]+\b")


def source_lines(count: int, stream: random.Random) -> list[Labelled]:
    """Lines of code, of comments and of docstrings."""
    return [Labelled(line.lstrip("# ")) for line in stream.sample(_lines(), min(count, len(_lines())))]


@cache
def identifiers() -> list[str]:
    """The words that programmers make up, which look as foreign as names do."""
    words = {word for line in _lines() for word in re.findall(r"\b([A-Za-z]{3,20})(?=[(_]| = )", line)}
    return sorted(word for word in words if not word.istitle())


@cache
def _lines() -> list[str]:
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    lines = {line.strip() for path in paths for line in path.read_text(errors="replace").splitlines()}
    return sorted(line for line in lines if len(line) > 15 and not (_CREDIT.search(line) or _TWO_CAPITALS.search(line)))
