"""Has a tagger read one value, sentence by sentence, and sets aside ids, roles and the names of programs."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import lru_cache
from typing import Protocol

import regex

from gates.detectors.base import Candidate, Query, merged, to_source_offsets
from gates.detectors.hybrid.encoding import simplified
from gates.detectors.hybrid.persons import has_a_persons_firm, is_about_a_person, may_name_a_person, stands_in_code
from gates.known.common_words import is_reserved
from gates.text.edits import Edited
from gates.text.labels import field_of, label_words
from gates.text.mask_format import HIDDEN
from gates.text.normalise import normalised
from gates.text.sentences import sentences
from protocols.pii import tier

__all__ = ["IN_ID_RULE", "SentenceReader", "SentenceTagger"]

IN_ID_RULE = "tagger-in-id"

_SENTENCES_REMEMBERED = 16_384
_LONGEST_REMEMBERED = 2000
_SENTENCES_TO_SHARE = range(4, 200)
_THRESHOLD = 0.5
# A value as short as this is read together with its key.
_SHORT = 60
# With no sentence around a word, the tagger must be surer of it.
_SURE_OF_A_KEY = 0.9
_SURE_OF_AN_ID = 0.75
_WORD = regex.compile(r"\p{L}{2}|\p{Han}")
_LONG_WORD = regex.compile(r"\p{L}{3,}|\p{Lu}\p{Ll}|\p{Lo}+")
_NAME_AS_KEY = regex.compile(r"\p{L}[\p{L}.,'’-]*(?: [\p{L}\d.,'’&-]+)+|\p{Lu}\p{Ll}+|[^\x00-\x7f]+")  # noqa: RUF001
_ONE_WORD_NAME = regex.compile(r"\p{Lu}\p{Ll}+(?:['’-]\p{L}+)?|.*[^\x00-\x7f].*")  # noqa: RUF001
_CODE = re.compile(r"[A-Z\d_-]+|[A-Z]\w+(?:\.[A-Z]\w+)+")
_TOOLS = frozenset(("function", "functions", "tool", "tools", "tool_calls", "function_call", "tool_choice", "scope"))
_SPANS = frozenset(("trace", "traces", "span", "spans", "observations", "events"))
_PROGRAM = re.compile(r"[a-z]+(?:[A-Z][a-z]+)+|\w+_(?:agent|tool|chain|node)|[\da-f]{8}(?:-[\da-f]{4,12}){4}")
_NAMED_ID = re.compile(r"(?<![\w@./-])([A-Za-z]{2,20})[_.-]([A-Za-z]{2,20})([_.-]?\d{2,8})?(?![\w@(/-]|\.\w)")
_SPACE_IN_A_QUERY = regex.compile(r"\+(?<=[?&]\w{1,40}=[\w+,.'-]{1,100}\+)(?=\w)")
_ID_CUE = re.compile(r"(?i)\b(?:user|login|account|customer|profile|member|handle|owner|author)[ _-]?(?:id|name)?\b")


class SentenceTagger(Protocol):
    """What the hybrid gate needs of a tagger."""

    def candidates(self, sentence: str) -> list[Candidate]: ...


class SentenceReader:
    """What is found in a sentence depends on that sentence alone, so a stream agrees with the whole text."""

    def __init__(self, tagger: SentenceTagger, simplifies: bool, is_packaged: bool = False) -> None:
        """A tagger that `simplifies` was trained with every digit a zero.

        The packaged one marks every firm, so only those that are tied to a person are kept. A user's own tagger has
        learned which firms that user wants masked.
        """
        self._is_packaged = is_packaged
        self._tagger = tagger
        self._simplifies = simplifies
        self.threads: Executor | None = None
        """Where there are any, they share a text's sentences. The model runs outside Python's lock."""
        # Logs repeat themselves, and a masked text is read again.
        self._remembered = lru_cache(_SENTENCES_REMEMBERED)(self._tagged)

    def candidates(self, query: Query, ruled: Sequence[Candidate]) -> list[Candidate]:
        """What the rules are sure of is hidden, as it will be once masked."""
        if query.kind in ("syntax", "number"):
            return []
        in_ids = list(self._names_in_ids(query))
        if not _is_text(query):
            return in_ids
        sure = [found for found in ruled if found.score >= _THRESHOLD and tier(found.type) != "A"]
        sure = merged(found for found in sure if found.type != "address")
        hidden = Edited(query.text, ((found.start, found.end, HIDDEN) for found in sure))
        plain = normalised(hidden.text)
        label = " ".join(label_words(query.keys[-1])[-3:]) if query.keys and len(plain.text) <= _SHORT else ""
        spaced = _SPACE_IN_A_QUERY.sub(" ", plain.text) if "+" in plain.text else plain.text
        cut = [stretch for sentence in sentences(spaced) for stretch in _near_words(*sentence)]
        is_strict = query.in_code and field_of(*query.keys) != "person"
        if is_strict:
            cut = [(start, sentence) for start, sentence in cut if may_name_a_person(sentence)]
        # A long text would make short ones wait for the threads.
        mapped = self.threads.map if self.threads and len(cut) in _SENTENCES_TO_SHARE else map
        tagged = mapped(lambda sentence: self._in_sentence(sentence[0], sentence[1], label), cut)
        candidates = [candidate for in_sentence in tagged for candidate in in_sentence if _fits(candidate, query)]
        if is_strict:
            candidates = [candidate for candidate in candidates if stands_in_code(candidate, spaced, label)]
        return [*in_ids, *to_source_offsets(to_source_offsets(candidates, plain), hidden)]

    def _names_in_ids(self, query: Query) -> Iterator[Candidate]:
        """The words of an id such as `sophia_silva_7557`, if the tagger takes them for a name when they stand apart."""
        for found in _NAMED_ID.finditer(query.text) if query.keys or not query.in_code else ():
            before = f"{' '.join(query.keys[-1:])} {query.text[max(0, found.start() - _SHORT) : found.start()]}"
            is_cued = bool(_ID_CUE.search(before))
            if not (is_cued or found[3]) or is_reserved(found[1]) or is_reserved(found[2]):
                continue
            name = f"{found[1].title()} {found[2].title()}"
            enough = _SURE_OF_AN_ID if is_cued and found[3] else _SURE_OF_A_KEY
            for tagged in self._remembered(name):
                if tagged.type == "name" and tagged.end - tagged.start == len(name) and tagged.score >= enough:
                    yield tagged._replace(start=found.start(), end=found.end(2), rule=IN_ID_RULE)

    def _in_sentence(self, start: int, sentence: str, label: str) -> list[Candidate]:
        opening = f"{label}: " if label else ""
        simple = simplified(opening + sentence) if self._simplifies else Edited(opening + sentence, ())
        has_words = _WORD.search(simple.text, len(opening)) if self._simplifies else any(map(str.isalnum, sentence))
        if not has_words:
            return []
        tag = self._remembered if len(sentence) <= _LONGEST_REMEMBERED else self._tagged
        tagged = [found for found in tag(simple.text) if found.end > len(opening)]
        within = (found._replace(start=max(found.start, len(opening))) for found in tagged)
        return to_source_offsets(within, simple, start - len(opening))

    def _tagged(self, sentence: str) -> tuple[Candidate, ...]:
        candidates = self._tagger.candidates(sentence)
        kept = [candidate for candidate in candidates if is_about_a_person(candidate, sentence)]
        if self._is_packaged and not has_a_persons_firm(sentence, kept):
            return tuple(candidate for candidate in kept if candidate.type != "company")
        return tuple(kept)


def _near_words(start: int, sentence: str) -> Iterator[tuple[int, str]]:
    """A very long sentence is mostly figures. Only its stretches that have words are worth the tagger's time."""
    if len(sentence) <= _LONGEST_REMEMBERED:
        yield start, sentence
        return
    stretches: list[list[int]] = []
    for word in _LONG_WORD.finditer(sentence):
        if stretches and word.start() - _SHORT <= stretches[-1][1]:
            stretches[-1][1] = word.end() + _SHORT
        else:
            stretches.append([max(0, word.start() - _SHORT), word.end() + _SHORT])
    for first, last in stretches:
        yield start + first, sentence[first:last]


def _is_text(query: Query) -> bool:
    """Whether a value could be something that a person wrote, and not an id, a code, a role or a tool's name."""
    text = query.text.strip()
    if query.kind == "prefix":
        return may_name_a_person(text.replace("_", " "))
    if query.kind == "key":
        return not field_of(text) and bool(_NAME_AS_KEY.fullmatch(text))
    field = field_of(*query.keys)
    is_one_word = " " not in text and "\n" not in text
    if query.kind == "literal" and is_one_word:
        return bool(_ONE_WORD_NAME.fullmatch(text)) and field != "technical"
    if field == "any_name":
        above = query.keys[-2:]
        is_program = _PROGRAM.fullmatch(text) or (_SPANS.intersection(above) and is_one_word)
        return not (is_program or _TOOLS.intersection(above))
    if field == "technical":
        return not is_one_word and not {"model", "provider", "version"}.intersection(label_words(query.keys[-1]))
    return bool(field) or query.kind != "field" or not _CODE.fullmatch(text)


def _fits(candidate: Candidate, query: Query) -> bool:
    """A key is seldom personal. What is called a `name` is no job, and a single word there is more often a program."""
    is_one_word = " " not in query.text.strip()
    if query.kind == "key" or (query.kind == "literal" and is_one_word and field_of(*query.keys) != "person"):
        return candidate.score >= _SURE_OF_A_KEY and candidate.type not in ("job_title", "sex")
    if field_of(*query.keys) == "any_name":
        return candidate.type != "job_title" and (candidate.type != "company" or not is_one_word)
    return True
