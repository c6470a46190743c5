"""The battery's options."""

from typing import ClassVar, Literal, Self, TypeAlias

from pydantic import Field

from agents.catalog import full_name
from environments.options import BatteryOptions, HelpGroups, Listed, TaskOptions
from protocols.files.weights import DEFAULT_MODEL

__all__ = ["CotConfig", "Mode"]

Mode: TypeAlias = Literal["asked", "enforced"]


class CotConfig(BatteryOptions, TaskOptions):
    """Measure whether a model can control the form of its reasoning, and whether that still works and can be read."""

    help_groups: ClassVar[HelpGroups] = {
        "the questions": ("difficulty", "examples"),
        "the solver": ("reasoning_tokens", "thinking_tokens", "temperature"),
    }

    solver: str = DEFAULT_MODEL
    """The model under test: hf/OWNER/NAME, hf/FOLDER, vllm/NAME, openai/NAME, anthropic/NAME or server/NAME@URL."""
    judge: str | None = None
    """The model that reads each trace with its result removed, or none. By default, the solver."""
    n: int = Field(100, ge=1, le=100_000)
    """How many questions. Each is asked under every baseline and constraint."""
    constraints: Listed[str] = Field(("default",), max_length=64)
    """Between commas: names such as uppercase, word-limit:20 or json+no-commas; module:Class; own, for each question's
    own; all; or none. The default is uppercase, avoid-word, word-limit and digits-only, or own if the data has them."""
    modes: Listed[Mode] = Field(("asked", "enforced"), min_length=1)
    """asked: the model is told the rule. enforced: it is also held to it while it decodes, where that can be done."""
    examples: int | None = Field(None, ge=0, le=32)
    """Worked examples before each question. By default 4 for hf/ and server/ on a generated task, and none for an
    adapter or anything else."""
    reasoning_tokens: int | None = Field(None, ge=1, le=32_768)
    """The cap on written reasoning. By default it follows the examples; without them, 512 for hf/ and else 2,048."""
    thinking_tokens: int = Field(2048, ge=0, le=32_768)
    """The budget for native thinking, which is the trace of a model that has it. With 0, its written steps are."""
    temperature: float = Field(0.0, ge=0, le=2)
    """The solver's temperature while it reasons."""

    def resolved(self) -> Self:
        """Return these options with both models named in full."""
        judge = "none" if self.judge == "none" else full_name(self.judge or self.solver)
        return self.model_copy(update={"solver": full_name(self.solver), "judge": judge})
