"""The warm start: tries the model on the task and, if need be, teaches it worked solutions before any arm trains."""

import asyncio
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

from agents.adapters import adapter_weights
from environments.cast import Cast
from environments.learners import Run
from environments.length_pressure.cases import START, Split
from environments.length_pressure.config import LengthConfig
from environments.length_pressure.prompts import answer_prompt, reasoning_prompt, worked_steps
from environments.losses import EpisodeLost
from environments.tasks import Question, is_correct
from protocols.errors import InputError
from protocols.games import Case
from protocols.records import Record
from protocols.run_folder import RunFolder, write_atomically
from training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint

__all__ = ["WarmStart", "read_warm_start", "warm_up"]

_PLAN, _PROGRESS = "warm_start.json", "warm_start.safetensors"
_QUESTIONS_TRIED, _ABLE = 32, 0.6
_SOLUTIONS_PER_STEP, _STEPS_PER_CHECKPOINT = 8, 5
_RATE = 3e-3


class WarmStart(Record):
    """What was decided before training."""

    tried: int = 0
    right: int = 0
    truncated: int = 0
    """Of the training questions that the model was tried on by itself."""
    steps: int = 0
    lengths: dict[str, dict[int, int]] = {}
    """By style: how many of the solutions that were taught have each length in tokens."""


def read_warm_start(folder: RunFolder) -> WarmStart | None:
    """None until that has been decided."""
    path = folder.checkpoints / _PLAN
    try:
        return WarmStart.model_validate_json(path.read_bytes()) if path.exists() else None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is damaged. Restore it, or use another folder.") from error


async def warm_up(config: LengthConfig, split: Split, run: Run) -> None:
    """Train the start's adapter on from where the folder leaves off and, unless stopped, give it to every arm."""
    folder, monitor, endpoint = run.folder, run.monitor, run.players.local["solver"]
    ((learner, _),) = run.grpo.values()
    thinks = await run.players.thinks("solver")

    async def tokenised(questions: Sequence[Question]) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
        return await endpoint.tokenise([step for each in questions for step in worked_steps(config, each, thinks)])

    def lessons() -> "itertools.islice[list[Question]]":
        stream = split.stream(config.seed, "warm start", worked=True)
        return itertools.islice(iter(lambda: [*itertools.islice(stream, _SOLUTIONS_PER_STEP)], None), plan.steps)

    if (found := read_warm_start(folder)) is None:
        plan = await _decide(config, split, run)
        lengths: dict[str, Counter[int]] = defaultdict(Counter)
        for questions in lessons():
            for question, (_, trace) in zip(questions, (await tokenised(questions))[::2], strict=True):
                lengths[question.style or "given"][len(trace) - 1] += 1
        found = plan.model_copy(update={"lengths": {style: dict(counts) for style, counts in lengths.items()}})
        write_atomically(folder.checkpoints / _PLAN, found.model_dump_json(indent=1).encode())
    plan, done = found, 0
    if saved := load_checkpoint(folder, _PROGRESS):
        folder.keep()
        await learner.restore(START, saved.states[START])
        done = saved.round
    for step, questions in itertools.islice(enumerate(lessons(), 1), done, None):
        rate = _RATE * min(step / 3, 1.0, 2 * (1 - (step - 1) / plan.steps))
        loss = await learner.imitate(START, await tokenised(questions), rate)
        monitor.show("Warm start", step, plan.steps, f"loss {loss:.2f}")
        if (stopping := run.stop.is_set()) or step % _STEPS_PER_CHECKPOINT == 0 or step == plan.steps:
            save_checkpoint(folder, Checkpoint(step, 0, {START: await learner.state(START)}), _PROGRESS)
            folder.keep()
        if stopping:
            return
    weights = adapter_weights(await learner.state(START))
    await asyncio.gather(*(each.restore(weights) for each in run.trainees.values()))


async def _decide(config: LengthConfig, split: Split, run: Run) -> WarmStart:
    """A trace that is cut short is not wrong, but it is of no use to training either."""
    if config.warm_start != "auto":
        return WarmStart(steps=config.warm_steps if config.warm_start == "always" else 0)

    async def attempt(number: int, question: Question) -> bool | None:
        cast = Cast(run.players, Case(id=f"trial-{number}"), config.seed)
        try:
            trace = await cast.think(
                START, reasoning_prompt(config, question, "trial", number), config.reasoning_tokens
            )
        except EpisodeLost:
            return None
        if trace.completion.stop_reason == "length":
            return None
        answer = await cast[START].complete(*answer_prompt(question, trace.text))
        return is_correct(answer.text, question)

    questions = itertools.islice(split.stream(config.seed, "trial"), _QUESTIONS_TRIED)
    results = await asyncio.gather(*itertools.starmap(attempt, enumerate(questions)))
    right, truncated = results.count(True), results.count(None)
    run.monitor.say(f"By itself, the model gets {right} of {len(results)} questions right, with {truncated} cut short")
    steps = config.warm_steps if right < _ABLE * len(results) and split.worked else 0
    return WarmStart(tried=len(results), right=right, truncated=truncated, steps=steps)
