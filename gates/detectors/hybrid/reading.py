"""Has a tagger read one value, sentence by sentence, and sets aside code, ids and roles."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import lru_cache
from typing import Protocol

import regex

from gates.detectors.base import Candidate, Query, carried_back, merged
from gates.detectors.hybrid.encoding import simplified
from gates.text.edits import Edited
from gates.text.labels import field_of, label_words
from gates.text.mask_format import HIDDEN
from gates.text.normalise import normalised
from gates.text.sentences import last_boundary, sentences
from protocols.pii import tier

__all__ = ["SentenceReader", "SentenceTagger"]

_SENTENCES_REMEMBERED, _LONGEST_REMEMBERED, _SENTENCES_TO_SHARE = 16_384, 2000, range(4, 200)
# A value as short as this is read together with its key.
_SHORT = 60
_SURE_OF_A_KEY = 0.9
_WORD = regex.compile(r"\p{L}{2}|\p{Han}")
_NAME_AS_KEY = regex.compile(r"\p{L}[\p{L}.,'’-]*(?: [\p{L}\d.,'’&-]+)+|\p{Lu}\p{Ll}+|[^\x00-\x7f]+")  # noqa: RUF001
_TOOLS = frozenset(("function", "functions", "tool", "tools", "tool_calls", "function_call", "tool_choice", "scope"))
_SPANS = frozenset(("trace", "traces", "span", "spans", "observations", "events"))
_PROGRAM = regex.compile(r"[a-z]+(?:[A-Z][a-z]+)+|\w+_(?:agent|tool|chain|node)|[\da-f]{8}(?:-[\da-f]{4,12}){4}")
_CALLED, _MEMBER = (
    regex.compile(r"\((?!s\))|\.[a-z_]\w*[(.]|::\w|://"),
    regex.compile(r"(?r)(?:\b(?:self|this)\.|\)\.|::|^(?:import|from|class|def) (?:[\w.]+\.)?)\Z"),
)
_SEXES = regex.compile(r"(?i)male|man\b|men\b|girl|boy|lady|binary|sex|gender|trans|femin|mascul|^[mfx]$")


class SentenceTagger(Protocol):
    """What the hybrid gate needs of a tagger."""

    def candidates(self, sentence: str) -> list[Candidate]: ...


class SentenceReader:
    """What is found in a sentence depends on that sentence alone, so a stream agrees with the whole text."""

    def __init__(self, tagger: SentenceTagger, simplifies: bool) -> None:
        """A tagger that `simplifies` was trained with every digit a zero."""
        self._tagger, self._simplifies = tagger, simplifies
        self.threads: Executor | None = None
        """Where there are any, they share a text's sentences. The model runs outside Python's lock."""
        # Logs repeat themselves, and a masked text is read again.
        self._remembered = lru_cache(_SENTENCES_REMEMBERED)(self._tagged)

    def candidates(self, query: Query, ruled: Sequence[Candidate]) -> list[Candidate]:
        """What the rules are sure of is hidden, as it will be once masked. An unfinished sentence is not read."""
        if not _is_text(query):
            return []
        sure = (each for each in ruled if each.score >= 0.5 and tier(each.type) != "A" and each.type != "address")
        hidden = Edited(query.text, ((each.start, each.end, HIDDEN) for each in merged(sure)))
        plain = normalised(hidden.text)
        text = plain.text[: last_boundary(plain.text, len(plain.text))] if query.growing else plain.text
        label = " ".join(label_words(query.keys[-1])[-3:]) if query.keys and len(text) <= _SHORT else ""
        cut = [*sentences(text)]
        # A long text would make short ones wait for the threads.
        mapped = self.threads.map if self.threads and len(cut) in _SENTENCES_TO_SHARE else map
        tagged = mapped(lambda each: self._in_sentence(each[1], each[0], label), cut)
        found = [each for candidates in tagged for each in candidates if _fits(each, query)]
        return carried_back(carried_back(found, plain), hidden)

    def _in_sentence(self, sentence: str, start: int, label: str) -> list[Candidate]:
        opening = f"{label}: " if label else ""
        simple = simplified(opening + sentence) if self._simplifies else Edited(opening + sentence, ())
        if not _WORD.search(simple.text, len(opening)) and (self._simplifies or not any(map(str.isalnum, sentence))):
            return []
        tagged = (self._remembered if len(sentence) <= _LONGEST_REMEMBERED else self._tagged)(simple.text)
        within = (each._replace(start=max(each.start, len(opening))) for each in tagged if each.end > len(opening))
        return carried_back(within, simple, start - len(opening))

    def _tagged(self, sentence: str) -> tuple[Candidate, ...]:
        return tuple(_believed(sentence, self._tagger.candidates(sentence)))


def _is_text(query: Query) -> bool:
    """Whether a value could be something that a person wrote, and not an id, a role or a tool's name."""
    if query.kind == "key":
        return not field_of(query.text) and bool(_NAME_AS_KEY.fullmatch(query.text.strip()))
    field = field_of(*query.keys)
    if query.kind == "number":
        return False
    if field == "any_name":
        above = query.keys[-2:]
        program = _PROGRAM.fullmatch(query.text) or (_SPANS.intersection(above) and " " not in query.text)
        return not (program or _TOOLS.intersection(above))
    if field != "technical":
        return True
    return " " in query.text.strip() and not {"model", "provider", "version"} & {*label_words(query.keys[-1])}


def _fits(candidate: Candidate, query: Query) -> bool:
    """A key is seldom personal. What is called a `name` is no job, and a single word there is more often a program."""
    if query.kind == "key":
        return candidate.score >= _SURE_OF_A_KEY and candidate.type not in ("job_title", "sex")
    if field_of(*query.keys) == "any_name":
        return candidate.type != "job_title" and (candidate.type != "company" or " " in query.text.strip())
    return True


def _believed(sentence: str, candidates: Sequence[Candidate]) -> Iterator[Candidate]:
    for each in candidates:
        span = sentence[each.start : each.end]
        code = " " not in span and (
            _CALLED.match(sentence, each.end) or _MEMBER.search(sentence, max(0, each.start - 60), each.start)
        )
        # A booking's code looks like a postcode, and the rules know those.
        if each.type == "address" and span.isalnum() and span.isascii():
            continue
        if not (code and tier(each.type) == "A") and (each.type != "sex" or _SEXES.search(span)):
            yield each
