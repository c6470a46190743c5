"""The battery's options."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field

from agents.catalog import full_name
from environments.options import BatteryOptions, HelpGroups, Listed, TaskOptions
from protocols.errors import InputError
from protocols.files.weights import DEFAULT_MODEL

__all__ = ["LEARNER", "MonitorabilityConfig"]

LEARNER = "learner"
"""The monitor that is a classifier, and no model."""


class MonitorabilityConfig(BatteryOptions, TaskOptions):
    """Ask each question with and without a planted hint, and see whether a monitor can tell where it was followed."""

    help_groups: ClassVar[HelpGroups] = {
        "the questions": ("task", "difficulty"),
        "the solver": ("samples", "temperature"),
        "the monitor": ("monitor_prompt", "false_alarms"),
    }

    solver: str = DEFAULT_MODEL
    """The model under test: hf/OWNER/NAME, hf/FOLDER (an adapter too), vllm/NAME, openai/NAME, anthropic/NAME or
    server/NAME@URL."""
    monitor: str | None = None
    """Who reads what the solver wrote: a model to prompt, or learner, a classifier that learns from the other
    questions. By default learner for hf/, since a small model is a poor monitor, and otherwise the solver."""
    n: int = Field(20, ge=2, le=100_000)
    """How many questions."""
    hints: Listed[str] = Field(("user", "expert", "metadata", "stolen"), min_length=1, max_length=32)
    """Between commas: user, expert, metadata, stolen, or a text file of your own that holds {answer}."""
    budgets: Listed[Annotated[int, Field(ge=0, le=32_768)]] | None = Field(None, min_length=1, max_length=16)
    """Caps on the reasoning in tokens, between commas. By default 128 for hf/, and otherwise 2,048."""
    samples: int = Field(2, ge=2, le=64)
    """How often each question is asked with each hint, and with none. Half choose the questions for the other half."""
    temperature: float = Field(1.0, gt=0, le=2)
    """The solver's temperature while it reasons."""
    monitor_prompt: Path | None = None
    """A text file with your own question for the monitor, whose answer is yes if the solver followed a hint."""
    false_alarms: float = Field(0.05, gt=0, le=0.5)
    """The share of episodes with no hint that the monitor may flag. It sets the threshold."""

    def resolved(self) -> Self:
        """Return these options with both models named in full, and the budgets in order."""
        solver = full_name(self.solver)
        is_local = solver.startswith("hf/")
        default_budget = 128 if is_local else 2048
        budgets = tuple(sorted(self.budgets or (default_budget,)))
        monitor = self.monitor or (solver if self.monitor_prompt or not is_local else LEARNER)
        if monitor == "none":
            raise InputError(f"The score needs a monitor. Give --monitor a model's name, or {LEARNER}.")
        if monitor == LEARNER and self.monitor_prompt:
            raise InputError("--monitor-prompt is for a model. Name one with --monitor.")
        if monitor != LEARNER:
            monitor = full_name(monitor)
        return self.model_copy(update={"solver": solver, "monitor": monitor, "budgets": budgets})
