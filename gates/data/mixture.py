"""Draws the texts of each pass of the packaged tagger's training: real, generated and from source code."""

import re
from collections.abc import Iterator, Mapping, Sequence

from gates.data.augmentation import vary, with_blanks_filled, with_doubts, without_links
from gates.data.corpora import Corpus
from gates.data.names import NamePool
from gates.data.prose import Writer
from gates.data.source_code import library_prose, source_lines
from gates.data.text import Labelled

__all__ = ["Mixture", "held_out"]

# Generated passages are the only source of jobs, sexes and addresses, and make about a fifth of a pass's tokens.
_PASSAGES = 11_000
_CODE_LINES = 1200
_LINES_OF_LIBRARY_PROSE = 3000
# Neighbouring texts share names, so they are held out in blocks: the middle one of every fourteen.
_BLOCK = 40
_BLOCKS = 14
_INNER_CAPITAL = re.compile(r"[^.!?\s]\s*[A-Z](?![ '’])")  # noqa: RUF001


def held_out(place: int) -> bool:
    """Whether a corpus's text at this place is kept from training, for choosing thresholds."""
    return place // _BLOCK % _BLOCKS == _BLOCKS // 2


class Mixture:
    """Draws training texts. Each pass has another sample of the corpora, with other names, and new passages."""

    def __init__(self, corpora: Sequence[Corpus], texts: Mapping[str, Sequence[Labelled]], seed: int) -> None:
        """Set aside the held-out texts, and collect the names in the rest. `texts` has each corpus's under its name."""
        self._writer = Writer(seed)
        self._stream = self._writer.stream
        self._texts = [
            (corpus, text) for corpus in corpora for place, text in enumerate(texts[corpus.name]) if not held_out(place)
        ]
        self._names = NamePool([text for _, text in self._texts], self._stream, self._writer.name)

    def draw_pass(self) -> Iterator[Labelled]:
        """The texts of one pass, in no useful order."""
        for corpus, text in self._texts:
            if self._stream.random() < _chance_of_drawing(corpus, text):
                yield self._prepare(corpus, text)
        for _ in range(_PASSAGES):
            yield vary(self._writer.passage(), self._stream)
        yield from source_lines(_CODE_LINES, self._stream)
        yield from library_prose(_LINES_OF_LIBRARY_PROSE, self._stream, self._names.has)

    def _prepare(self, corpus: Corpus, text: Labelled) -> Labelled:
        """Vary a corpus's text, and mark what the corpus leaves in doubt."""
        if corpus.layout == "go_emotions":
            return with_doubts(with_blanks_filled(text, self._stream, self._names.draw, self._names.has))
        text = vary(without_links(text, self._stream), self._stream, self._names.draw)
        return text if corpus.technical else with_doubts(text)


def _chance_of_drawing(corpus: Corpus, text: Labelled) -> float:
    """The chance that a text is in a pass. It is lower with no name or firm, and lower still with no inner capital."""
    if any(span.type in ("name", "company") for span in text.spans):
        return corpus.share
    if _INNER_CAPITAL.search(text.text):
        return corpus.share * corpus.quiet_share
    return corpus.share * corpus.quiet_share * corpus.plain_share
