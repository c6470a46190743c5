"""Has a tagger read one value, sentence by sentence, and sets aside ids, roles and the names of programs."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import lru_cache
from typing import Protocol

import regex

from gates.detectors.base import Candidate, Query, merged, to_source_offsets
from gates.detectors.hybrid.encoding import simplified
from gates.detectors.hybrid.persons import has_a_persons_firm, is_about_a_person, is_credible_in_code, may_name_a_person
from gates.known.common_words import is_keyword
from gates.text.edits import Edited
from gates.text.labels import field_of, label_words
from gates.text.mask_format import HIDDEN
from gates.text.normalise import normalised
from gates.text.sentences import sentences
from protocols.pii import tier

__all__ = ["IN_ID_RULE", "SentenceReader", "SentenceTagger"]

IN_ID_RULE = "tagger-in-id"
"""The rule that a name inside an id is credited to."""

_SENTENCES_REMEMBERED = 16_384
_LONGEST_REMEMBERED = 2000
# Threads share a text with so many sentences. A longer text would make short ones wait for the threads.
_SENTENCES_TO_SHARE = range(4, 200)
_THRESHOLD = 0.5
# A value as short as this is read together with its key.
_SHORT = 60
# With no sentence around a word, the tagger must be surer of it.
_SURE_OF_A_KEY = 0.9
_SURE_OF_AN_ID = 0.75
_WORD = regex.compile(r"\p{L}{2}|\p{Han}")
_LONG_WORD = regex.compile(r"\p{L}{3,}|\p{Lu}\p{Ll}|\p{Lo}+")
_NAME_AS_KEY = regex.compile(
    r"""
      \p{L}[\p{L}.,'\u2019-]*(?:\ [\p{L}\d.,'\u2019&-]+)+   # several words
    | \p{Lu}\p{Ll}+                                         # one capitalised word
    | [^\x00-\x7f]+                                         # another script
    """,
    regex.VERBOSE,
)
_ONE_WORD_NAME = regex.compile(r"\p{Lu}\p{Ll}+(?:['’-]\p{L}+)?|.*[^\x00-\x7f].*")  # noqa: RUF001
_CODE = re.compile(r"[A-Z\d_-]+|[A-Z]\w+(?:\.[A-Z]\w+)+")
_TOOL_KEYS = frozenset(
    ("function", "functions", "tool", "tools", "tool_calls", "function_call", "tool_choice", "scope")
)
_TRACING_KEYS = frozenset(("trace", "traces", "span", "spans", "observations", "events"))
_PROGRAM = re.compile(
    r"""
      [a-z]+(?:[A-Z][a-z]+)+                # camelCase
    | \w+_(?:agent|tool|chain|node)
    | [\da-f]{8}(?:-[\da-f]{4,12}){4}       # a UUID
    """,
    re.VERBOSE,
)
_NAMED_ID = re.compile(
    r"""
    (?<![\w@./-])
    (?P<first>[A-Za-z]{2,20}) [_.-] (?P<last>[A-Za-z]{2,20}) (?P<number>[_.-]?\d{2,8})?     # sophia_silva_7557
    (?![\w@(/-]|\.\w)       # and no part of an email address, a path or a call
    """,
    re.VERBOSE,
)
# The plus sign that stands for a space in a URL's query.
_SPACE_IN_A_QUERY = regex.compile(r"\+(?<=[?&]\w{1,40}=[\w+,.'-]{1,100}\+)(?=\w)")
_ID_CUE = re.compile(r"(?i)\b(?:user|login|account|customer|profile|member|handle|owner|author)[ _-]?(?:id|name)?\b")


class SentenceTagger(Protocol):
    """What the hybrid gate needs of a tagger."""

    def candidates(self, sentence: str) -> list[Candidate]: ...


class SentenceReader:
    """Runs a tagger over a value's sentences. Each is read alone, so a stream agrees with the whole text."""

    def __init__(self, tagger: SentenceTagger, simplifies: bool, is_packaged: bool = False) -> None:
        """Wrap a tagger. One that `simplifies` was trained with every digit a zero, and is shown sentences so.

        The packaged one marks every firm, so only those that are tied to a person are kept. A user's own tagger has
        learned which firms that user wants masked.
        """
        self._is_packaged = is_packaged
        self._tagger = tagger
        self._simplifies = simplifies
        self.threads: Executor | None = None
        """Where there are any, they share a text's sentences. The model runs outside Python's lock."""
        # Logs repeat themselves, and a masked text is read again.
        self._tag_cached = lru_cache(_SENTENCES_REMEMBERED)(self._tag)

    def candidates(self, query: Query, by_rules: Sequence[Candidate]) -> list[Candidate]:
        """Find the tagger's spans in a value. What the rules are sure of is hidden from it, as if it were masked."""
        if query.kind in ("syntax", "number"):
            return []
        in_ids = list(self._names_in_ids(query))
        if not _is_written_by_a_person(query):
            return in_ids
        sure = [span for span in by_rules if span.score >= _THRESHOLD and tier(span.type) != "A"]
        sure = merged(span for span in sure if span.type != "address")
        hidden = Edited(query.text, ((span.start, span.end, HIDDEN) for span in sure))
        plain = normalised(hidden.text)
        label = ""
        if query.keys and len(plain.text) <= _SHORT:
            label = " ".join(label_words(query.keys[-1])[-3:])
        text = _SPACE_IN_A_QUERY.sub(" ", plain.text) if "+" in plain.text else plain.text
        stretches = [stretch for sentence in sentences(text) for stretch in _stretches_with_words(*sentence)]
        is_strict = query.in_code and field_of(*query.keys) != "person"
        if is_strict:
            stretches = [(start, sentence) for start, sentence in stretches if may_name_a_person(sentence)]
        run_all = self.threads.map if self.threads and len(stretches) in _SENTENCES_TO_SHARE else map
        by_sentence = run_all(lambda stretch: self._in_sentence(stretch[0], stretch[1], label), stretches)
        candidates = [span for spans in by_sentence for span in spans if _suits_its_place(span, query)]
        if is_strict:
            candidates = [span for span in candidates if is_credible_in_code(span, text, label)]
        return [*in_ids, *to_source_offsets(to_source_offsets(candidates, plain), hidden)]

    def _names_in_ids(self, query: Query) -> Iterator[Candidate]:
        """Yield the words of an id such as `sophia_silva_7557`, if the tagger takes them for a name when apart."""
        if query.in_code and not query.keys:
            return
        for match in _NAMED_ID.finditer(query.text):
            key = query.keys[-1] if query.keys else ""
            before = query.text[max(0, match.start() - _SHORT) : match.start()]
            is_cued = bool(_ID_CUE.search(f"{key} {before}"))
            if not (is_cued or match["number"]) or is_keyword(match["first"]) or is_keyword(match["last"]):
                continue
            name = f"{match['first'].title()} {match['last'].title()}"
            least_score = _SURE_OF_AN_ID if is_cued and match["number"] else _SURE_OF_A_KEY
            for span in self._tag_cached(name):
                if span.type == "name" and span.end - span.start == len(name) and span.score >= least_score:
                    yield span._replace(start=match.start(), end=match.end("last"), rule=IN_ID_RULE)

    def _in_sentence(self, start: int, sentence: str, label: str) -> list[Candidate]:
        """Tag a sentence that begins at `start` in its value. The tagger reads it after its `label`, if it has one."""
        opening = f"{label}: " if label else ""
        if self._simplifies:
            tagger_input = simplified(opening + sentence)
            has_words = bool(_WORD.search(tagger_input.text, len(opening)))
        else:
            tagger_input = Edited(opening + sentence, ())
            has_words = any(map(str.isalnum, sentence))
        if not has_words:
            return []
        tag = self._tag_cached if len(sentence) <= _LONGEST_REMEMBERED else self._tag
        spans = [span for span in tag(tagger_input.text) if span.end > len(opening)]
        after_opening = (span._replace(start=max(span.start, len(opening))) for span in spans)
        return to_source_offsets(after_opening, tagger_input, start - len(opening))

    def _tag(self, sentence: str) -> tuple[Candidate, ...]:
        """Run the tagger on a sentence, and keep the spans that describe a person."""
        candidates = self._tagger.candidates(sentence)
        kept = [candidate for candidate in candidates if is_about_a_person(candidate, sentence)]
        if self._is_packaged and not has_a_persons_firm(sentence, kept):
            return tuple(candidate for candidate in kept if candidate.type != "company")
        return tuple(kept)


def _stretches_with_words(start: int, sentence: str) -> Iterator[tuple[int, str]]:
    """Yield a sentence with its start or, if it is very long and so mostly figures, its stretches near words."""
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


def _is_written_by_a_person(query: Query) -> bool:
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
        nearest_keys = query.keys[-2:]
        is_program = _PROGRAM.fullmatch(text) or (_TRACING_KEYS.intersection(nearest_keys) and is_one_word)
        return not (is_program or _TOOL_KEYS.intersection(nearest_keys))
    if field == "technical":
        return not is_one_word and not {"model", "provider", "version"}.intersection(label_words(query.keys[-1]))
    return bool(field) or query.kind != "field" or not _CODE.fullmatch(text)


def _suits_its_place(candidate: Candidate, query: Query) -> bool:
    """Whether a span is credible where its value stands.

    A key is seldom personal. What is called a `name` is no job, and a single word there is more often a program.
    """
    is_one_word = " " not in query.text.strip()
    if query.kind == "key" or (query.kind == "literal" and is_one_word and field_of(*query.keys) != "person"):
        return candidate.score >= _SURE_OF_A_KEY and candidate.type not in ("job_title", "sex")
    if field_of(*query.keys) == "any_name":
        return candidate.type != "job_title" and (candidate.type != "company" or not is_one_word)
    return True
