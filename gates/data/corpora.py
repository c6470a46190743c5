"""Reads public corpora of real text, in which people have marked names and organisations."""

import json
import re
import subprocess
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from gates.data.text import MAYBE, PLACE, Labelled
from protocols.errors import InputError
from protocols.records import Finding

__all__ = ["Corpus", "read_file", "training_corpora"]

_TYPES = {
    "PER": "name", "person": "name", "PERSON": "name", "人名": "name",
    "ORG": "company", "corporation": "company", "法人名": "company",
    "LOC": PLACE, "location": PLACE, "GPE": PLACE, "地名": PLACE,
    "group": f"{MAYBE}company", "その他の組織名": f"{MAYBE}company", "政治的組織名": f"{MAYBE}company",
}  # fmt: skip
_ATTACHED = re.compile(r"[.,!?;:)%]+|n't|'(?:s|m|re|ve|ll|d)", re.IGNORECASE)


@dataclass(frozen=True)
class Corpus:
    """Files in CoNLL's layout, a word on each line, or in the JSON of Stockmark's Japanese corpus."""

    name: str
    repository: str
    commit: str
    files: Sequence[str]
    columns: Sequence[int] = (0, -1)
    """Those of the word and of its label."""
    fewest_words: int = 1
    share: float = 1.0
    quiet_share: float = 1.0

    def read(self, folder: Path) -> Iterator[Labelled]:
        """The texts of all its files."""
        for file in self.files:
            content = read_file(folder, self.repository, self.commit, file)
            yield from _stockmark(content) if file.endswith(".json") else self._conll(content)

    def _conll(self, content: str) -> Iterator[Labelled]:
        for number, block in enumerate(re.split(r"\n\s*\n", content)):
            rows = [line.split() for line in block.split("\n") if not re.match(r"# \w+.* =|.DOCSTART", line)]
            words = [[row[column] for column in self.columns] for row in rows if len(row) > max(1, *self.columns)]
            if len(words) >= self.fewest_words:
                written = re.search(r"^# text = (.*)", block, re.MULTILINE)
                yield _joined(words, written[1] if written else "", tidy=number % 2 == 0)


def training_corpora() -> list[Corpus]:
    """What the packaged tagger learned from."""
    listed = tomllib.loads((files(__package__) / "corpora.toml").read_text(encoding="utf-8"))
    return [Corpus(**each) for each in listed["corpora"]]


def read_file(folder: Path, repository: str, commit: str, file: str) -> str:
    """A file of a repository on GitHub. `folder` holds its clone as OWNER/NAME, which is made if it is not there."""
    if not (clone := folder / repository).exists():
        _git("clone", "--quiet", "--bare", f"https://github.com/{repository}", str(clone))
    return _git("-C", str(clone), "show", f"{commit}:{file}")


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, check=False, encoding="utf-8")
    if done.returncode:
        raise InputError(f"Cannot read a corpus: {done.stderr.strip().splitlines()[-1]}")
    return done.stdout


def _joined(words: Sequence[Sequence[str]], written: str, tidy: bool) -> Labelled:
    """Words are spaced as they were `written`. Where that is not known, a `tidy` text has no space before a mark."""
    text, spans, before, end = "", list[Finding](), "", 0
    for word, label in words:
        if written:
            attached = written.startswith(text + word)
        else:
            attached = tidy and (before in ("@", "#", "(") or bool(_ATTACHED.fullmatch(word)))
        text += word if attached or not text else f" {word}"
        if kind := _TYPES.get(label.rpartition("-")[2]):
            # The corpora disagree on whether a handle is a name.
            kind = MAYBE + kind.removeprefix(MAYBE) if "@" in (word[0], before) else kind
            goes_on = spans and (spans[-1].type, spans[-1].end) == (kind, end) and re.match(r"(?:.*NE=)?[IL]-", label)
            start = spans.pop().start if goes_on else len(text) - len(word)
            spans.append(Finding(type=kind, start=start, end=len(text)))
        before, end = word, len(text)
    return Labelled(text, tuple(spans))


def _stockmark(content: str) -> Iterator[Labelled]:
    for row in json.loads(content):
        marked = ((_TYPES.get(each["type"]), *each["span"]) for each in row["entities"])
        yield Labelled(row["text"], tuple(Finding(type=kind, start=a, end=b) for kind, a, b in marked if kind))
