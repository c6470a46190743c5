"""Scores findings against the labelled spans of Presidio's synth_dataset_v2.json."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

SCORED = {
    "PERSON": "name",
    "ORGANIZATION": "company",
    "PHONE_NUMBER": "phone",
    "EMAIL_ADDRESS": "email",
    "IP_ADDRESS": "ip_address",
    "CREDIT_CARD": "credit_card",
    "US_SSN": "ssn",
}


class Span(NamedTuple):
    type: str
    start: int
    end: int


def verdicts(row: Mapping[str, Any], found: Sequence[Span]) -> Iterator[tuple[str, Span]]:
    """A label is `found` when findings of its type cover its letters and digits, and else `missed`.

    A finding is `right` when it touches a label of its type, and `wrong` unless all that it touches is unscored.
    """
    text = row["full_text"]
    labels = [
        Span(SCORED.get(each["entity_type"], ""), each["start_position"], each["end_position"]) for each in row["spans"]
    ]
    for label in (each for each in labels if each.type):
        covered = {place for each in found if each.type == label.type for place in range(each.start, each.end)}
        whole = all(place in covered for place in range(label.start, label.end) if text[place].isalnum())
        yield "found" if whole else "missed", label
    for finding in (each for each in found if each.type in SCORED.values()):
        touched = {each.type for each in labels if each.start < finding.end and finding.start < each.end}
        if touched != {""}:
            yield "right" if finding.type in touched else "wrong", finding


def recall(counts: Counter[tuple[str, str]], *kinds: str) -> float:
    found, missed = (sum(counts[verdict, kind] for kind in kinds) for verdict in ("found", "missed"))
    return found / max(1, found + missed)


def f1(counts: Counter[tuple[str, str]], kind: str) -> float:
    precision = counts["right", kind] / max(1, counts["right", kind] + counts["wrong", kind])
    return 2 * precision * recall(counts, kind) / (precision + recall(counts, kind) or 1)


def name_scores(rows: Sequence[Mapping[str, Any]], found: Sequence[Sequence[Span]]) -> tuple[float, float, float]:
    """F1 and recall of names, and the share of other text that is kept, for rows with `text` and `spans`.

    A name is found when findings of any type cover its letters and digits. A `name` finding is right when it touches a
    name. Other text is the letters and digits outside every labelled span.
    """
    counts: Counter[tuple[str, str]] = Counter()
    for row, findings in zip(rows, found, strict=True):
        text = row["text"]
        labels = [Span(each["type"], each["start"], each["end"]) for each in row["spans"]]
        masked, labelled = (
            {at for each in spans for at in range(each.start, each.end)} for spans in (findings, labels)
        )
        names = [each for each in labels if each.type == "name"]
        for name in names:
            whole = all(at in masked for at in range(name.start, name.end) if text[at].isalnum())
            counts["found" if whole else "missed", "name"] += 1
        for each in (each for each in findings if each.type == "name"):
            counts[
                "right" if any(name.start < each.end and each.start < name.end for name in names) else "wrong", "name"
            ] += 1
        counts.update(
            ("missed" if at in masked else "found", "other")
            for at, mark in enumerate(text)
            if mark.isalnum() and at not in labelled
        )
    return f1(counts, "name"), recall(counts, "name"), recall(counts, "other")
