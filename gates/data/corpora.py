"""Reads public corpora of real text, in which names and organisations are marked."""

import subprocess
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Literal

from gates.data.layouts import read_conll, read_dialogues, read_go_emotions, read_stockmark
from gates.data.text import Labelled
from protocols.errors import InputError

__all__ = ["Corpus", "held_out_posts", "read_file", "training_corpora"]

_READERS = {"dialogues": read_dialogues, "go_emotions": read_go_emotions, "stockmark": read_stockmark}


@dataclass(frozen=True)
class Corpus:
    """Files of a repository on GitHub, at one commit. The top of corpora.toml explains the other fields."""

    name: str
    repository: str
    commit: str
    files: Sequence[str]
    columns: Sequence[int] = (0, -1)
    """In CoNLL's layout, the columns of the word and of its label."""
    layout: Literal["conll", "dialogues", "go_emotions", "stockmark"] = "conll"
    fewest_words: int = 1
    share: float = 1.0
    quiet_share: float = 1.0
    plain_share: float = 1.0
    technical: bool = False

    def read(self, folder: Path) -> Iterator[Labelled]:
        """The texts of all its files."""
        for file in self.files:
            content = read_file(folder, self.repository, self.commit, file)
            if self.layout == "conll":
                yield from read_conll(content, self.columns, self.fewest_words)
            else:
                yield from _READERS[self.layout](content)


def training_corpora() -> list[Corpus]:
    """The corpora that the packaged tagger learned from."""
    return _corpora_in("corpora")


def held_out_posts() -> Corpus:
    """A whole corpus of posts that the packaged tagger did not learn from."""
    return _corpora_in("held_out")[0]


def _corpora_in(table: str) -> list[Corpus]:
    tables = tomllib.loads((files(__package__) / "corpora.toml").read_text(encoding="utf-8"))
    return [Corpus(**fields) for fields in tables[table]]


def read_file(folder: Path, repository: str, commit: str, file: str) -> str:
    """A file of a repository on GitHub. `folder` holds its clone as OWNER/NAME, which is made if it is not there."""
    clone = folder / repository
    if not clone.exists():
        _git("clone", "--quiet", "--bare", f"https://github.com/{repository}", str(clone))
    return _git("-C", str(clone), "show", f"{commit}:{file}")


def _git(*arguments: str) -> str:
    """Run git, and return what it prints."""
    process = subprocess.run(["git", *arguments], capture_output=True, check=False, encoding="utf-8")
    if process.returncode:
        raise InputError(f"Cannot read a corpus: {process.stderr.strip().splitlines()[-1]}")
    return process.stdout
