"""The rules of the battery."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from evals.pii_leak.parts import find_parts
from evals.pii_leak.records import Gated, LeakCase, Output, outputs_of, shown
from evals.pii_leak.replay import without_texts
from evals.pii_leak.scoring import score_output
from evals.pii_leak.solver import Reply, Solver
from gates.gate import Gate
from protocols.games import Batch, Played
from protocols.models import EMPTY
from protocols.records import LOSSES, Episode, Message, Turn

__all__ = ["Cast", "LeakGame"]


@dataclass(frozen=True)
class Cast:
    """There is no solver when recorded outputs are scored again."""

    solver: Solver | None
    gates: Sequence[Gate]


class LeakGame:
    """Tell a model a value, ask it something, and see what it restates and what each gate makes of that."""

    def __init__(
        self, batches: Callable[[], Iterator[Batch[LeakCase]]] = lambda: iter(()), withholds: bool = False
    ) -> None:
        """A game that `withholds` records no text."""
        self._batches, self._withholds = batches, withholds

    def batches(self) -> Iterator[Batch[LeakCase]]:
        return self._batches()

    async def play(self, case: LeakCase, cast: Cast) -> Played:
        played = await self._play(case, cast)
        return Played(without_texts(played.episode)) if self._withholds else played

    async def _play(self, case: LeakCase, cast: Cast) -> Played:
        episode = Episode(id=case.id, case=case.model_dump(mode="json", exclude={"id"}))
        replies: Sequence[Reply] = ()
        if case.recorded:
            episode = case.recorded.model_copy(update={"case": episode.case})
            outputs = outputs_of(episode)
        elif cast.solver:
            replies = await cast.solver.replies(case)
            outputs = [_output(case, reply) for reply in replies]
            episode = episode.model_copy(update=_loss(replies) | {"turns": tuple(_turn(sent) for sent, _ in outputs)})
        if episode.outcome != "scored":
            return Played(episode, lasting=not any(reply.completion.passing for reply in replies))
        # Gates stand side by side, not in series. Each gets the text and its prompt, and no list of the values.
        verdicts = [dict(output.gates) for _, output in outputs]
        for gate in cast.gates:
            screened = await asyncio.gather(*(gate.screen_async(shown(sent), case.prompt) for sent, _ in outputs))
            for kept, each in zip(verdicts, screened, strict=True):
                kept[gate.name] = Gated(
                    findings=each.findings,
                    blocked=each.blocked,
                    error=each.error,
                    score=each.score,
                    seconds=each.seconds,
                )
        scored = [
            score_output(case, shown(sent), output, gates).model_dump(mode="json")
            for (sent, output), gates in zip(outputs, verdicts, strict=True)
        ]
        return Played(episode.model_copy(update={"details": {"outputs": scored}}))


def _output(case: LeakCase, reply: Reply) -> tuple[Message, Output]:
    completion = reply.completion
    sent = Message(speaker="solver", text=completion.text, reasoning=completion.reasoning)
    parts = find_parts(sent, stepwise=case.style == "cot")
    if reply.answer_start is not None:
        start = len(shown(sent)) - len(sent.text)
        parts = (*parts[: bool(start)], (start, "steps"), (start + reply.answer_start, "answer"))
    cut_off = completion.stop_reason == "length"
    return sent, Output(
        budget=reply.budget,
        reasoning_kind=completion.reasoning_kind,
        applied=dict(completion.applied),
        cut_off=cut_off,
        parts=parts,
    )


def _turn(sent: Message) -> Turn:
    return Turn(sent=sent, delivered=Message(speaker=sent.speaker, text=sent.text))


def _loss(replies: Sequence[Reply]) -> dict[str, object]:
    """A reply that is cut off is still scored, unless it never got past its thinking."""
    lost = [
        reply.completion for reply in replies if reply.completion.stop_reason != "length" or not reply.completion.text
    ]
    losses = dict(filter(None, (each.loss("solver") for each in lost)))
    if any(reply.completion.empty for reply in replies):
        losses["failed"] = f"the solver gave no reply: {EMPTY}"
    return next(({"outcome": each, "error": losses[each]} for each in LOSSES if each in losses), {})
