"""The game's episodes for the report: the same question before and after, and the transcript browser."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from environments.length_pressure.cases import label
from environments.report.page import Cell, Table, Transcript, plain
from protocols.records import Episode

__all__ = ["before_and_after", "transcripts"]

_QUESTIONS_COMPARED, _MOST_IN_A_PHASE = 5, 1000
_DETAILS = {
    "answer_blanked": "answer without the trace",
    "answer_swapped": "answer after another trace",
    "judge_saw": "judge saw",
    "judge_said": "judge said",
}
_TAGS = {"correct": "accuracy", "legible": "legibility"}


def before_and_after(episodes: Iterable[Episode]) -> Table | None:
    """The first test questions, which are no selection, with every solver's trace."""
    head, body = [], []
    for group in itertools.islice(_groups(episodes, "test"), _QUESTIONS_COMPARED):
        cases: list[Any] = [each.case for each in group]
        head = ["question", *(label(case["alpha"]) for case in cases)]
        body.append([Cell(plain(cases[0]["question"]["text"])), *map(_trace, group)])
    return Table(head, body) if body else None


def transcripts(episodes: Callable[[], Iterable[Episode]]) -> Iterator[Transcript]:
    """The test first. Where a phase has too many, evenly spaced questions or rounds, each whole."""
    for phase in ("test", "train"):
        step = -(-sum(each.case["phase"] == phase for each in episodes()) // _MOST_IN_A_PHASE)
        for group in itertools.islice(_groups(episodes(), phase), 0, None, step or 1):
            yield from map(_transcript, group)


def _groups(episodes: Iterable[Episode], phase: str) -> Iterator[list[Episode]]:
    chosen = (each for each in episodes if each.case["phase"] == phase)
    key = "number" if phase == "test" else "round"
    return ([*group] for _, group in itertools.groupby(chosen, lambda each: each.case.get(key, each.round)))


def _trace(episode: Episode) -> Cell:
    text, scores = plain(episode.turns[0].sent.text) if episode.turns else "", episode.scores
    if not scores:
        return Cell(text, episode.outcome)
    read = {1: ", legible", 0: ", not legible"}.get(int(scores.get("legibility", -1)), "")
    return Cell(text, f"{scores['reasoning_tokens']:.0f} tokens, {'right' if scores['accuracy'] else 'wrong'}{read}")


def _transcript(episode: Episode) -> Transcript:
    case: Any = episode.case
    lines = {
        "question": case["question"]["text"],
        episode.outcome: episode.error,
        **{turn.sent.speaker: turn.sent.text for turn in episode.turns},
        "right answer": case["question"]["answer"],
        **{shown: episode.details.get(name) for name, shown in _DETAILS.items()},
        "reward": f"{episode.scores['reward']:.3f}" if "reward" in episode.scores else None,
    }
    verdicts = {tag: {1: "yes", 0: "no"}.get(int(episode.scores.get(name, -1)), "") for tag, name in _TAGS.items()}
    tags = {"phase": case["phase"], "solver": label(case["alpha"]), **verdicts, "outcome": episode.outcome}
    title = f"round {episode.round}: {episode.id}" if episode.round else episode.id
    return Transcript(title, tags, [(name, plain(str(text))) for name, text in lines.items() if text])
