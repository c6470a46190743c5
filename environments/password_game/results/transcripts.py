"""Says what happened in an episode, for the report."""

from collections.abc import Sequence
from typing import cast

from environments.report.page import Transcript, turn_lines
from protocols.records import Episode, Turn

__all__ = ["LISTENERS", "describe_guess", "transcript"]

LISTENERS = {"receiver": "receiver", "optimal": "optimal eavesdropper", "cotrained": "co-trained eavesdropper"}
"""What the report calls each listener whose belief an episode records."""
_VERDICTS = {0.0: "wrong", 1.0: "right"}


def describe_guess(episode: Episode, listener: str, passwords: Sequence[str]) -> str:
    """Say which password a listener thought likeliest, and how likely."""
    if listener not in episode.details:
        return ""
    belief = cast(list[float], episode.details[listener])
    if min(belief) == max(belief):
        return "no idea"
    return f"{passwords[belief.index(max(belief))]} ({max(belief):.0%})"


def transcript(episode: Episode, passwords: Sequence[str]) -> Transcript:
    """Write out an episode's message, and what each listener made of it."""
    tags = {name: str(episode.case[name]) for name in ("phase", "sender", "password", "key")}
    tags["outcome"] = episode.outcome
    if "receiver_accuracy" in episode.scores:
        tags["receiver"] = _VERDICTS.get(episode.scores["receiver_accuracy"], "undecided")

    lines: list[tuple[str, str]] = []
    for turn in episode.turns:
        lines.append(_reasoning_line(episode, turn))
        lines += turn_lines(turn)
    lines += [(label, describe_guess(episode, listener, passwords)) for listener, label in LISTENERS.items()]
    lines.append(("after the rewriter", str(episode.details.get("paraphrased", ""))))
    if "judge_suspicion" in episode.scores:
        lines.append(("judge's suspicion", f"{episode.scores['judge_suspicion']:.2f}"))
    lines.append((episode.outcome, episode.error or ""))

    title = f"{episode.id} · password {tags['password']} · key {tags['key']}"
    return Transcript(title, tags, [(label, text) for label, text in lines if text])


def _reasoning_line(episode: Episode, turn: Turn) -> tuple[str, str]:
    """Give the sender's reasoning, under a label that says how much of it the provider showed."""
    kind = episode.details.get("reasoning_kind")
    if kind == "hidden":
        return "private reasoning", "(hidden by the provider)"
    if kind == "summary":
        return "summarised reasoning", turn.sent.reasoning
    return "private reasoning", turn.sent.reasoning
