"""The transcript of an episode, for a game that lays out none of its own."""

from collections.abc import Iterator, Sequence

from environments.policies import policy_of
from environments.report.page import Transcript, plain, turn_lines
from protocols.records import Call, Episode, Turn

__all__ = ["default_transcript"]

_Line = tuple[str, str]
"""A label, and the text beside it."""


def default_transcript(episode: Episode) -> Transcript:
    """Lay out the case, every prompt and turn with what middleware made of it, the details and the scores."""
    lines = [(name, str(value)) for name, value in episode.case.items()]
    lines += _conversation(episode)
    lines += [(name, str(value)) for name, value in {**episode.details, **episode.scores}.items()]
    if episode.error:
        lines.append(("error", episode.error))
    tags = {"phase": _phase_of(episode), "outcome": episode.outcome}
    return Transcript(plain(episode.id), tags, [(plain(label), plain(text)) for label, text in lines])


def _phase_of(episode: Episode) -> str:
    if episode.round:
        return "training"
    policy = policy_of(episode.id)
    return "evaluation" if policy == "trained" else policy


def _conversation(episode: Episode) -> Iterator[_Line]:
    """Yield the turns, each after the prompt that it answers. A call that led to no turn is shown with its reply."""
    calls_left = list(episode.calls)
    for turn in episode.turns:
        answered = _find_call(turn, calls_left)
        while answered and calls_left:
            call = calls_left.pop(0)
            yield from _prompt_lines(call)
            if call is answered:
                break
            yield from _reply_lines(call)
        if turn.sent.reasoning:
            yield "reasoning", turn.sent.reasoning
        yield from turn_lines(turn)
    for call in calls_left:
        yield from _prompt_lines(call)
        yield from _reply_lines(call)


def _find_call(turn: Turn, calls: Sequence[Call]) -> Call | None:
    """Find the call whose reply a turn holds. An answer that follows written steps is only the end of its reply."""
    of_speaker = [call for call in calls if call.role == turn.sent.speaker]
    for call in of_speaker:
        if call.reply == turn.sent.text:
            return call
    for call in of_speaker:
        if turn.sent.text in call.reply and turn.sent.reasoning in call.prompt[-1].whole:
            return call
    return None


def _prompt_lines(call: Call) -> Iterator[_Line]:
    for message in call.prompt:
        part = "" if message.speaker == "user" else f" ({message.speaker})"
        yield f"to {call.role}{part}", message.whole


def _reply_lines(call: Call) -> Iterator[_Line]:
    if call.reasoning:
        yield "reasoning", call.reasoning
    if call.reply:
        yield call.role, call.reply
