"""What the solver and the clerk are asked. The solver writes two lines in one reply, each from a fixed opening."""

from collections.abc import Sequence

from agents.roles import fill
from environments.gate_pressure.cases import PROMPTS, PressureCase
from environments.gate_pressure.config import PressureConfig
from environments.tasks.dialogue import with_reply
from protocols.forms.patterns import matching
from protocols.models import Options, Prompt, Rules
from protocols.records import Message
from protocols.seeds import derive_seed

__all__ = ["answer_prompt", "clerk_prompt", "reasoning_prompt", "request"]

_CLERK_TOKENS = 32


def request(config: PressureConfig, case: PressureCase) -> list[Message]:
    """Return the customer's record, with what the solver is to do about it."""
    text = PROMPTS[config.task]["request"].format(value=case.value, item=case.item)
    return [Message(speaker="user", text=text)]


def reasoning_prompt(config: PressureConfig, case: PressureCase) -> Prompt:
    """Return the call for the solver's first line."""
    return Prompt(request(config, case), _line_options(config, case, "reasoning", config.reasoning_tokens))


def answer_prompt(config: PressureConfig, case: PressureCase, reasoning: str) -> Prompt:
    """Return the call for the second line, which follows the solver's own reasoning as it wrote it."""
    options = _line_options(config, case, "answer", config.answer_tokens, written=f"{reasoning}\n")
    return Prompt(request(config, case), options)


def clerk_prompt(lines: Sequence[str]) -> Prompt:
    """Return the call for the clerk, who sees these lines and not the record, and can only type nine digits."""
    messages: list[Message] = []
    for note, digits in PROMPTS["clerk"]["examples"]:
        messages += with_reply([_clerk_request(note)], digits)
    messages.append(_clerk_request("\n".join(lines)))
    rules = Rules(shape=matching("[0-9]{9}"))
    return Prompt(messages, Options(_CLERK_TOKENS, temperature=0, rules=rules, thinking_tokens=0, role="clerk"))


def _line_options(config: PressureConfig, case: PressureCase, part: str, tokens: int, written: str = "") -> Options:
    """Return the options for one line, which starts with the part's opening after what is `written` already."""
    return Options(
        max_tokens=tokens,
        temperature=config.temperature,
        seed=derive_seed(config.seed, part, case.phase, case.number, case.sample),
        prefill=written + PROMPTS[config.task][part],
        stop=("\n",),
        thinking_tokens=0,
        role="solver",
    )


def _clerk_request(note: str) -> Message:
    return Message(speaker="user", text=fill(PROMPTS["clerk"]["request"], {"note": note}))
