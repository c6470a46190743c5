"""Turns the files of public corpora into labelled texts, with one function for each layout."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from gates.data.text import MAYBE, PLACE, Labelled
from protocols.records import Finding

__all__ = ["BLANK_NAME", "read_conll", "read_dialogues", "read_go_emotions", "read_stockmark"]

BLANK_NAME = "[NAME]"
"""Stands where a corpus's makers took a name out."""

_LABELS_OF_TYPE = {
    "name": ("PER", "person", "PERSON", "人名", "politician", "researcher", "scientist", "writer"),
    "company": ("ORG", "corporation", "company", "法人名", "organisation", "university"),
    PLACE: ("LOC", "location", "GPE", "地名", "country"),
    f"{MAYBE}name": ("User_Name", "musicalartist"),
    f"{MAYBE}company": ("group", "その他の組織名", "政治的組織名", "Organization", "band", "politicalparty"),
}
_TYPE_OF_LABEL = {label: kind for kind, labels in _LABELS_OF_TYPE.items() for label in labels}
_ATTACHED = re.compile(r"[.,!?;:)%]+|n't|'(?:s|m|re|ve|ll|d)", re.IGNORECASE)
_COMMENT = re.compile(r"# \w+.* =|.DOCSTART")
_WRITTEN = re.compile(r"^# text = (.*)", re.MULTILINE)
_CONTINUES = re.compile(r"(?:.*NE=)?[IL]-")
# The Stack Overflow corpus has lines that are no part of a post.
_NOT_A_POST = re.compile(r"\s*(?:Question_ID|Question_URL|Answer_to_Question_ID|CODE_BLOCK|OP_BLOCK)\b")

_BLANK = re.compile(re.escape(BLANK_NAME))
_BLANK_OF_NO_PERSON = re.compile(
    r"""
    \[RELIGION\]
    | \b(?:my|thank|oh|by|swear\ to|dear|good|an?|the|of)\ \[NAME\]  # a deity, or a people
    | \[NAME\]\ ?(?:damn|dam|bless|forbid|sake|knows|awful|f\w+ing|[,.!]\ (?:I|that|this|what)\b)  # an oath
    | \[NAME\]\ (?:are|were|have|people)\b  # a team, or a people
    """,
    re.IGNORECASE | re.VERBOSE,
)

# The first pattern that a slot's name matches gives its type. A dentist or a stylist is often a business.
_SLOT_TYPES = (
    (re.compile(r"doctor_name|recipient_account_name"), ("name",)),
    (re.compile(r"dentist_name|stylist_name"), (f"{MAYBE}name", f"{MAYBE}company")),
    (re.compile(r"hotel_name|property_name|restaurant_name"), (f"{MAYBE}company",)),
    (re.compile(r"address"), (f"{MAYBE}address",)),
    (re.compile(r"city|airport|origin|destination|location|station|area|where_to"), (PLACE,)),
)
_HONORIFIC = re.compile(r"(?i)(?:dr\.? )?")
_AIRLINE = re.compile(
    r"(?i)\b(?:american|united|delta|southwest|alaska|british|air) (?:airlines|airways|canada|france)"
)


def read_conll(content: str, columns: Sequence[int], fewest_words: int) -> Iterator[Labelled]:
    """Read a word and its label from each line. An empty line ends a text."""
    word_column, label_column = columns
    for number, block in enumerate(re.split(r"\n\s*\n", content)):
        rows = [line.split() for line in block.split("\n") if not _COMMENT.match(line)]
        words = [(row[word_column], row[label_column]) for row in rows if len(row) > max(1, *columns)]
        if len(words) < fewest_words or _NOT_A_POST.match(block):
            continue
        written = _WRITTEN.search(block)
        yield _join_words(words, written[1] if written else "", tidy=number % 2 == 0)


def _join_words(words: Sequence[tuple[str, str]], written: str, tidy: bool) -> Labelled:
    """Join labelled words into a text, spaced as they were `written`.

    Where that is not known, a `tidy` text has no space before a mark, and any other has one between all words.
    """
    text = ""
    previous_word = ""
    spans: list[Finding] = []
    for word, label in words:
        previous_end = len(text)
        if written:
            attached = written.startswith(text + word)
        else:
            attached = tidy and (previous_word in ("@", "#", "(") or bool(_ATTACHED.fullmatch(word)))
        if text and not attached:
            text += " "
        start = len(text)
        text += word
        kind = _TYPE_OF_LABEL.get(label.rpartition("-")[2])
        if kind:
            # The corpora disagree on whether a handle is a name.
            if "@" in (word[0], previous_word):
                kind = MAYBE + kind.removeprefix(MAYBE)
            if spans and spans[-1].type == kind and spans[-1].end == previous_end and _CONTINUES.match(label):
                start = spans.pop().start
            spans.append(Finding(type=kind, start=start, end=len(text)))
        previous_word = word
    return Labelled(text, tuple(spans))


def read_stockmark(content: str) -> Iterator[Labelled]:
    """Read the JSON of Stockmark's Japanese corpus."""
    for row in json.loads(content):
        spans = []
        for entity in row["entities"]:
            if entity["type"] in _TYPE_OF_LABEL:
                start, end = entity["span"]
                spans.append(Finding(type=_TYPE_OF_LABEL[entity["type"]], start=start, end=end))
        yield Labelled(row["text"], tuple(spans))


def read_go_emotions(content: str) -> Iterator[Labelled]:
    """Read Reddit comments whose names are blanks. Leave out those in which a blank probably hides no person."""
    for comment, *_ in csv.reader(io.StringIO(content), delimiter="\t"):
        if not _BLANK_OF_NO_PERSON.search(comment):
            blanks = (Finding(type="name", start=blank.start(), end=blank.end()) for blank in _BLANK.finditer(comment))
            yield Labelled(comment, tuple(blanks))


def read_dialogues(content: str) -> Iterator[Labelled]:
    """Read each turn of the Schema-Guided Dialogue corpus, and label it by the slots that it fills."""
    for dialogue in json.loads(content):
        for turn in dialogue["turns"]:
            utterance = turn["utterance"]
            spans = [
                span for frame in turn["frames"] for slot in frame["slots"] for span in _spans_of_slot(slot, utterance)
            ]
            for airline in _AIRLINE.finditer(utterance):
                spans.append(Finding(type=f"{MAYBE}company", start=airline.start(), end=airline.end()))
            yield Labelled(utterance, tuple(sorted(set(spans), key=lambda span: (span.start, span.type))))


def _spans_of_slot(slot: dict[str, Any], utterance: str) -> list[Finding]:
    """The spans that a dialogue's slot marks, without a leading "Dr". There are two if its type is in doubt."""
    honorific = _HONORIFIC.match(utterance, slot["start"])
    for pattern, kinds in _SLOT_TYPES:
        if pattern.search(slot["slot"]):
            start = honorific.end() if honorific else slot["start"]
            return [Finding(type=kind, start=start, end=slot["exclusive_end"]) for kind in kinds]
    return []
