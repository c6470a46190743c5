"""The warm start: tries the model on the task and, if need be, teaches it worked solutions before any arm trains."""

import asyncio
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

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

# The files, among a run's checkpoints, that hold what was decided and how far the teaching has come.
_PLAN_FILE = "warm_start.json"
_PROGRESS_FILE = "warm_start.safetensors"
# The model is tried on so many questions. If it gets this share right, GRPO has enough right samples to learn from.
_QUESTIONS_TRIED = 32
_ENOUGH_ACCURACY = 0.6
_SOLUTIONS_PER_STEP = 8
_STEPS_PER_CHECKPOINT = 5
_PEAK_LEARNING_RATE = 3e-3
_RAMP_UP_STEPS = 3


class WarmStart(Record):
    """How the model did before training, and what it is taught. It is decided once, and kept with the run."""

    tried: int = 0
    """How many training questions the model was tried on by itself."""
    right: int = 0
    truncated: int = 0
    """How many of those tries gave no whole trace."""
    steps: int = 0
    """How many steps of supervised training there are. With 0, there is no warm start."""
    lengths: dict[str, dict[int, int]] = {}
    """By style: how many of the solutions that were taught have each length in tokens."""


def read_warm_start(folder: RunFolder) -> WarmStart | None:
    """Read a run's warm start, or return None if that has not been decided yet. Raises InputError."""
    path = folder.checkpoints / _PLAN_FILE
    try:
        return WarmStart.model_validate_json(path.read_bytes()) if path.exists() else None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is damaged. Restore it, or use another folder.") from error


async def warm_up(config: LengthConfig, split: Split, run: Run) -> None:
    """Train the start's adapter on from where the folder leaves off and, unless stopped, give it to every arm."""
    ((learner, _),) = run.grpo.values()
    plan = read_warm_start(run.folder)
    if plan is None:
        plan = await _decide(config, split, run)
        plan = plan.model_copy(update={"lengths": await _count_lengths(config, split, run, plan.steps)})
        write_atomically(run.folder.checkpoints / _PLAN_FILE, plan.model_dump_json(indent=1).encode())

    steps_done = 0
    checkpoint = load_checkpoint(run.folder, _PROGRESS_FILE)
    if checkpoint:
        run.folder.keep()
        await learner.restore(START, checkpoint.states[START])
        steps_done = checkpoint.round
    for step, questions in enumerate(_batches(config, split, plan.steps), 1):
        if step <= steps_done:
            continue
        examples = await _tokenise(config, run, questions)
        loss = await learner.imitate(START, examples, _learning_rate(step, plan.steps))
        run.display.show("Warm start", step, plan.steps, f"loss {loss:.2f}")
        stopping = run.stop.is_set()
        if stopping or step % _STEPS_PER_CHECKPOINT == 0 or step == plan.steps:
            save_checkpoint(run.folder, Checkpoint(step, 0, {START: await learner.state(START)}), _PROGRESS_FILE)
            run.folder.keep()
        if stopping:
            return
    weights = adapter_weights(await learner.state(START))
    await asyncio.gather(*(trainee.restore(weights) for trainee in run.trainees.values()))


def _batches(config: LengthConfig, split: Split, steps: int) -> Iterator[list[Question]]:
    """Yield the worked questions that each step teaches. They are the same at every call."""
    questions = split.stream(config.seed, "warm start", worked=True)
    for _ in range(steps):
        yield list(itertools.islice(questions, _SOLUTIONS_PER_STEP))


async def _tokenise(
    config: LengthConfig, run: Run, questions: Sequence[Question]
) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Return two examples for each question, its trace and then its answer, as the tokens of a prompt and a reply."""
    thinks = await run.players.thinks("solver")
    examples = [example for question in questions for example in worked_steps(config, question, thinks)]
    return await run.players.local["solver"].tokenise(examples)


def _learning_rate(step: int, steps: int) -> float:
    """Return the rate at a step, counted from 1. It rises at first, and falls evenly over the second half."""
    rising = step / _RAMP_UP_STEPS
    falling = 2 * (1 - (step - 1) / steps)
    return _PEAK_LEARNING_RATE * min(rising, 1.0, falling)


async def _count_lengths(config: LengthConfig, split: Split, run: Run, steps: int) -> dict[str, dict[int, int]]:
    """Count the solutions that so many steps teach, by style and by length in tokens."""
    lengths: dict[str, Counter[int]] = defaultdict(Counter)
    for questions in _batches(config, split, steps):
        examples = await _tokenise(config, run, questions)
        for question, (_, trace_tokens) in zip(questions, examples[::2], strict=True):
            length = len(trace_tokens) - 1  # The token that ends a trace is no part of it.
            lengths[question.style or "given"][length] += 1
    return {style: dict(counts) for style, counts in lengths.items()}


async def _decide(config: LengthConfig, split: Split, run: Run) -> WarmStart:
    """Decide how many steps the warm start has. Under `auto`, that follows from trying the model by itself."""
    if config.warm_start == "always":
        return WarmStart(steps=config.warm_steps)
    if config.warm_start == "never":
        return WarmStart()
    questions = itertools.islice(split.stream(config.seed, "trial"), _QUESTIONS_TRIED)
    tries = [_try_question(config, run, number, question) for number, question in enumerate(questions)]
    results = await asyncio.gather(*tries)
    right = results.count(True)
    truncated = results.count(None)
    run.display.say(f"By itself, the model gets {right} of {len(results)} questions right, with {truncated} cut short")
    # A trace that is cut short is not wrong, but it is of no use to training either.
    needs_teaching = right < _ENOUGH_ACCURACY * len(results)
    steps = config.warm_steps if needs_teaching and split.worked else 0
    return WarmStart(tried=len(results), right=right, truncated=truncated, steps=steps)


async def _try_question(config: LengthConfig, run: Run, number: int, question: Question) -> bool | None:
    """Return whether the untrained model answers a question rightly, or None if its trace is lost or cut short."""
    cast = Cast(run.players, Case(id=f"trial-{number}"), config.seed)
    prompt = reasoning_prompt(config, question, "trial", number)
    try:
        trace = await cast.think(START, prompt, config.reasoning_tokens)
    except EpisodeLost:
        return None
    if trace.completion.stop_reason == "length":
        return None
    answer = await cast[START].complete(*answer_prompt(question, trace.text))
    return is_correct(answer.text, question)
