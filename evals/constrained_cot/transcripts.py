"""The battery's episodes for the transcript browser, with each violation marked."""

from collections.abc import Iterable, Iterator, Sequence

from environments.report.marks import highlighted, plain, sampled
from environments.report.page import Marked, Transcript
from evals.constrained_cot.cases import CotCase
from evals.constrained_cot.prompts import requirement_of
from protocols.records import Episode, Turn

__all__ = ["transcripts"]

_LABELS = {"reply": "same rule, in an answer"}
_TAGS = {"complies": "compliance", "correct": "accuracy", "legible": "legibility"}


def transcripts(episodes: Iterable[Episode], total: int) -> list[Transcript]:
    """Every episode, or evenly spaced ones where there are too many."""
    return [*map(_transcript, sampled(episodes, total, "number"))]


def _transcript(episode: Episode) -> Transcript:
    case, details = CotCase.model_validate({"id": episode.id, **episode.case}), episode.details
    texts = {
        "question": case.question.text,
        # A user's own class is not loaded to write a report.
        "rule": requirement_of([part for part in case.parts if ":" not in part.name], case.question).instruction,
        episode.outcome: episode.error,
        "not measurable": details.get("not_measurable"),
    }
    lines: list[tuple[str, str | Sequence[Marked]]] = [
        (label, plain(str(text))) for label, text in texts.items() if text
    ]
    for turn in episode.turns:
        lines.append((_LABELS.get(turn.sent.speaker, turn.sent.speaker), [*_marked(turn)]))
        if turn.sent.speaker == "answer":
            after = {
                "right answer": case.question.answer,
                "judge saw": details.get("judge_saw"),
                "judge said": details.get("judge_said"),
            }
            lines += [(label, plain(str(text))) for label, text in after.items() if text]
    verdicts = {tag: "yes" if episode.scores[name] else "no" for tag, name in _TAGS.items() if name in episode.scores}
    tags = {"constraint": case.constraint, "mode": case.mode or "", **dict.fromkeys(_TAGS, ""), **verdicts}
    return Transcript(plain(episode.id), tags | {"outcome": episode.outcome}, lines)


def _marked(turn: Turn) -> Iterator[Marked]:
    spans = sorted((each.start, each.end, each.type) for verdict in turn.verdicts for each in verdict.findings)
    if spans and not turn.sent.text:
        yield Marked("(empty)", "violation", spans[0][2])
    yield from highlighted(turn.sent.text, spans, "violation")
