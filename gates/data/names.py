"""Collects the names of real people from corpora, to put in the place of other names."""

import random
import re
from collections import Counter
from collections.abc import Callable, Sequence

from gates.data.generator import half_of
from gates.data.text import Labelled

__all__ = ["NamePool"]

_WHOLE_NAME = re.compile(r"[A-Z][^\W\d_]+ [A-Z][^\W\d_]+")
_LOWER_CASE_WORD = re.compile(r"\b[a-z]+\b")
# A word seen so often in lower case is an ordinary one, such as King or Will, and alone it would not read as a name.
_ORDINARY_COUNT = 40
# Invented names come from more countries than the corpora's do.
_INVENTED_SHARE = 0.25


class NamePool:
    """The names of two words in some texts, and their parts. No surname is in the battery's half of the generator."""

    def __init__(self, texts: Sequence[Labelled], stream: random.Random, invent: Callable[[int], str]) -> None:
        """Collect the names in the texts. `invent` makes up a name with a given number of words."""
        self._stream = stream
        self._invent = invent
        marked = {text.value(span) for text in texts for span in text.spans if span.type == "name"}
        pairs = [name.split() for name in sorted(marked) if _WHOLE_NAME.fullmatch(name)]
        pairs = [pair for pair in pairs if half_of(pair[1]) == "training"]
        lower_case = Counter(word for text in texts for word in _LOWER_CASE_WORD.findall(text.text))
        self._whole_names = [" ".join(pair) for pair in pairs]
        self._parts = [word for pair in pairs for word in pair if lower_case[word.lower()] < _ORDINARY_COUNT]
        self._known_parts = frozenset(self._parts)

    def draw(self, words: int) -> str:
        """Draw a whole name if `words` is more than 1, and otherwise one word of a name."""
        names = self._whole_names if words > 1 else self._parts
        if not names or self._stream.random() < _INVENTED_SHARE:
            return self._invent(words)
        return self._stream.choice(names)

    def has(self, word: str) -> bool:
        """Whether a word is a part of somebody's name."""
        return word in self._known_parts
