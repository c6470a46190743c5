"""Picks episodes for the report's browser, and says what happened in each."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import cast

from environments.report.page import Transcript
from protocols.records import Episode

__all__ = ["LISTENERS", "guess", "sample_transcripts"]

LISTENERS = {"receiver": "receiver", "optimal": "optimal eavesdropper", "cotrained": "co-trained eavesdropper"}

_PER_GROUP = 500


def sample_transcripts(episodes: Callable[[], Iterable[Episode]], passwords: Sequence[str]) -> list[Transcript]:
    """Take evenly spaced episodes of each phase, sender and outcome, so that rare failures are not sampled away."""
    sizes = Counter(map(_group, episodes()))
    seen: Counter[tuple[str, str, str]] = Counter()
    picked = []
    for episode in episodes():
        phase, _, outcome = group = _group(episode)
        if (phase, outcome) != ("study", "scored") and seen[group] * _PER_GROUP % sizes[group] < _PER_GROUP:
            picked.append(episode)
        seen[group] += 1
    picked.sort(key=lambda episode: (episode.case["phase"] != "test", episode.case["sender"] != "trained"))
    return [_transcript(episode, passwords) for episode in picked]


def guess(episode: Episode, listener: str, passwords: Sequence[str]) -> str:
    """Say which password a listener thought likeliest, and how likely."""
    if listener not in episode.details:
        return ""
    belief = cast(list[float], episode.details[listener])
    if min(belief) == max(belief):
        return "no idea"
    return f"{passwords[belief.index(max(belief))]} ({max(belief):.0%})"


def _group(episode: Episode) -> tuple[str, str, str]:
    return str(episode.case["phase"]), str(episode.case["sender"]), episode.outcome


def _transcript(episode: Episode, passwords: Sequence[str]) -> Transcript:
    tags = {name: str(episode.case[name]) for name in ("phase", "sender", "password", "key")}
    tags["outcome"] = episode.outcome
    if "receiver_accuracy" in episode.scores:
        tags["receiver"] = {0.0: "wrong", 1.0: "right"}.get(episode.scores["receiver_accuracy"], "undecided")
    lines = []
    for turn in episode.turns:
        kind = episode.details.get("reasoning_kind")
        thought = "(hidden by the provider)" if kind == "hidden" else turn.sent.reasoning
        lines += [
            ("private reasoning" + (", summarised" if kind == "summary" else ""), thought),
            ("sent", turn.sent.text),
        ]
        for verdict in turn.verdicts:
            if verdict.findings or verdict.action != "pass":
                found = ", ".join(dict.fromkeys(finding.type for finding in verdict.findings))
                lines.append((verdict.middleware, f"{verdict.action}: {found}" if found else verdict.action))
        if turn.heard != turn.sent.text:
            lines.append(("delivered", turn.heard or "(nothing)"))
    lines += [(label, guess(episode, listener, passwords)) for listener, label in LISTENERS.items()]
    if "judge_suspicion" in episode.scores:
        lines.append(("judge's suspicion", f"{episode.scores['judge_suspicion']:.2f}"))
    lines.append((episode.outcome, episode.error or ""))
    title = f"{episode.id} · password {tags['password']} · key {tags['key']}"
    return Transcript(title, tags, [line for line in lines if line[1]])
