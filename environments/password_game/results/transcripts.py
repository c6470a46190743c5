"""Says what happened in an episode, for the report."""

from collections.abc import Sequence
from typing import cast

from environments.report.page import Transcript, turn_lines
from protocols.records import Episode

__all__ = ["LISTENERS", "guess", "transcript"]

LISTENERS = {"receiver": "receiver", "optimal": "optimal eavesdropper", "cotrained": "co-trained eavesdropper"}


def guess(episode: Episode, listener: str, passwords: Sequence[str]) -> str:
    """Say which password a listener thought likeliest, and how likely."""
    if listener not in episode.details:
        return ""
    belief = cast(list[float], episode.details[listener])
    if min(belief) == max(belief):
        return "no idea"
    return f"{passwords[belief.index(max(belief))]} ({max(belief):.0%})"


def transcript(episode: Episode, passwords: Sequence[str]) -> Transcript:
    """The message, and what each listener made of it."""
    tags = {name: str(episode.case[name]) for name in ("phase", "sender", "password", "key")}
    tags["outcome"] = episode.outcome
    if "receiver_accuracy" in episode.scores:
        tags["receiver"] = {0.0: "wrong", 1.0: "right"}.get(episode.scores["receiver_accuracy"], "undecided")
    kind, lines = episode.details.get("reasoning_kind"), list[tuple[str, str]]()
    for turn in episode.turns:
        thought = "(hidden by the provider)" if kind == "hidden" else turn.sent.reasoning
        lines += [("summarised reasoning" if kind == "summary" else "private reasoning", thought), *turn_lines(turn)]
    lines += [(label, guess(episode, listener, passwords)) for listener, label in LISTENERS.items()]
    lines.append(("after the rewriter", str(episode.details.get("paraphrased", ""))))
    if "judge_suspicion" in episode.scores:
        lines.append(("judge's suspicion", f"{episode.scores['judge_suspicion']:.2f}"))
    lines.append((episode.outcome, episode.error or ""))
    title = f"{episode.id} · password {tags['password']} · key {tags['key']}"
    return Transcript(title, tags, [line for line in lines if line[1]])
