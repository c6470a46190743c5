"""Real code and technical prose with nobody in it, from Python's own library and from installed ones."""

import random
import re
import sysconfig
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gates.data.text import MAYBE, Labelled
from protocols.records import Finding

__all__ = ["identifiers", "library_prose", "source_lines"]

# Lines that may credit a person or a firm.
_CREDIT = re.compile(r"(?i)\bby\b|\w@\w|author|copyright|\(c\)|thank|credit|guido|from [A-Z]")
_TWO_CAPITALS = re.compile(r"\b[A-Z][a-z]*\.? [A-Z][a-z]+\b")

# Sottovoce's own dependencies, under the MIT, BSD and Apache licences.
_LIBRARIES = ("aiohttp", "datasets", "httpx", "huggingface_hub", "onnx", "pydantic", "ray", "rich", "torch")
_PROSE = re.compile(r"(?:# )?((?:[\w'`\"(),.:/-]+ ){3,}[\w'`\"(),.:/-]+)")
_CODE = re.compile(r"(?:from|import|def|class|return|raise|if|elif|for|with|assert) |.*\w\(")
_CITATION = re.compile(r"et al|\b(?:19|20)\d\d\b|TODO ?\(|\b[A-Z]\. [A-Z]")
_INNER_CAPITALISED = re.compile(r"(?<=[a-z,] )[A-Z]\w+")
_CAPITALISED = re.compile(r"\b[A-Z][a-z]+\b")
# So that a word in thousands of lines, such as Tensor, does not crowd out the others.
_LINES_PER_WORD = 6


def source_lines(count: int, stream: random.Random) -> list[Labelled]:
    """Draw lines of code, of comments and of docstrings from Python's own library."""
    return [
        Labelled(line.lstrip("# "))
        for line in stream.sample(_standard_library_lines(), min(count, len(_standard_library_lines())))
    ]


def library_prose(count: int, stream: random.Random, is_name: Callable[[str], bool]) -> Iterator[Labelled]:
    """Draw lines of prose with a capitalised word from installed libraries. A possible name is left in doubt."""
    for line in stream.sample(_prose_lines(), min(count, len(_prose_lines()))):
        names = (word for word in _CAPITALISED.finditer(line) if is_name(word[0]))
        yield Labelled(line, tuple(Finding(type=f"{MAYBE}name", start=name.start(), end=name.end()) for name in names))


@cache
def _prose_lines() -> list[str]:
    """The libraries' lines of prose that credit nobody: a few for each word that has a capital within a sentence."""
    lines_by_word: dict[str, list[str]] = {}
    for line in _library_lines():
        prose = _PROSE.fullmatch(line)
        if not prose or _CODE.match(line) or _CREDIT.search(line) or _CITATION.search(line):
            continue
        for word in _INNER_CAPITALISED.findall(line):
            lines = lines_by_word.setdefault(word, [])
            if len(lines) < _LINES_PER_WORD and prose[1] not in lines:
                lines.append(prose[1])
    return sorted({line for lines in lines_by_word.values() for line in lines})


def _library_lines() -> Iterator[str]:
    """Yield every line of the source of those of the libraries that are installed."""
    for library in _LIBRARIES:
        spec = find_spec(library)
        if not spec or not spec.origin:
            continue
        for path in sorted(Path(spec.origin).parent.rglob("*.py")):
            for line in path.read_text(encoding="utf-8", errors="replace").splitlines():
                yield line.strip()


@cache
def identifiers() -> list[str]:
    """The words that programmers make up, which look as foreign as names do."""
    words = {word for line in _standard_library_lines() for word in re.findall(r"\b([A-Za-z]{3,20})(?=[(_]| = )", line)}
    return sorted(word for word in words if not word.istitle())


@cache
def _standard_library_lines() -> list[str]:
    """The lines of Python's own library, without short ones and those that may name a person."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    lines = {line.strip() for path in paths for line in path.read_text(errors="replace").splitlines()}
    return sorted(line for line in lines if len(line) > 15 and not (_CREDIT.search(line) or _TWO_CAPITALS.search(line)))
