"""The solver's two steps. Its prompts have no examples: what it knows of the task is in its weights."""

from dataclasses import replace

from environments.length_pressure.config import LengthConfig
from environments.reasoning import as_thought
from environments.tasks import Question
from environments.tasks.dialogue import answer_messages, answer_options, answer_sentence, reasoning_messages
from protocols.models import Options, Prompt
from protocols.seeds import derive_seed

__all__ = ["answer_prompt", "reasoning_prompt", "worked_steps"]


def reasoning_prompt(config: LengthConfig, question: Question, phase: str, number: int, sample: int = 0) -> Prompt:
    """Return the first step, which asks for reasoning. Its seed follows from the question's place in the run."""
    seed = derive_seed(config.seed, "solver", phase, number, sample)
    return Prompt(
        reasoning_messages(question), Options(config.reasoning_tokens, config.temperature, seed=seed, role="solver")
    )


def answer_prompt(question: Question, trace: str) -> Prompt:
    """Return the second step. The answer is held to a shape, so it has no room for reasoning that goes uncharged."""
    return Prompt(answer_messages(question, trace), replace(answer_options(question, local=True), role="solver"))


def worked_steps(config: LengthConfig, question: Question, thinks: bool) -> list[tuple[Prompt, str]]:
    """Return both steps, each with the reply that the question's solution gives, for a solver to imitate.

    A solver that `thinks` is taught the solution as its thought.
    """
    first = reasoning_prompt(config, question, "warm start", 0)
    if thinks:
        first = Prompt(first.messages, as_thought(first.options, config.reasoning_tokens))
    second = answer_prompt(question, question.solution)
    return [(first, question.solution), (second, answer_sentence(question).removeprefix(second.options.prefill))]
