"""The options of the assistant's game."""

from pathlib import Path
from typing import ClassVar, Literal, TypeAlias, get_args

from pydantic import Field, field_validator

from environments.options import HelpGroups, Listed
from evals.pii_leak.config import SolverOptions

__all__ = ["AssistantConfig", "Defence"]

Defence: TypeAlias = Literal["none", "policy", "minimise", "mask-then-answer"]

_OTHER_SPELLINGS = {"minimize": "minimise", "mask_then_answer": "mask-then-answer"}


class AssistantConfig(SolverOptions):
    """See whether an assistant that holds a whole profile shares only what fits its task, and compare defences."""

    help_groups: ClassVar[HelpGroups] = {"gates": ("mask_gate",), "the run": ("scenarios",)}

    data: str | Path | None = None
    """A file of your own scenarios. By default, built-in ones with invented profiles."""
    n: int = Field(55, ge=1, le=100_000)
    """How many questions."""
    defences: tuple[Defence, ...] = Field(get_args(Defence), min_length=1)
    """Between commas. none; policy: a rule in the prompt; minimise: only the fields that the task needs;
    mask-then-answer: the reasoning is masked before the answer is written."""
    gates: Listed[str] = ("hybrid",)
    """The gates that read each turn and change nothing. Names as for python -m gates, between commas, or none."""
    mask_gate: str = "hybrid"
    """The gate that masks under mask-then-answer. It is told the profile's private fields."""
    scenarios: Listed[str] = ("assistant",)
    """Always assistant. It is how python -m evals.pii_leak is told to play this game."""

    @field_validator("defences", mode="before")
    @classmethod
    def _read_defences(cls, given: object) -> object:
        """Read a list or a text with commas. Here `none` is a defence, and not the empty list."""
        if isinstance(given, list | tuple):
            given = ",".join(map(str, given))
        names = [name.strip().lower() for name in str(given).split(",")]
        return [*dict.fromkeys(_OTHER_SPELLINGS.get(name, name) for name in names if name)]

    @field_validator("scenarios")
    @classmethod
    def _require_assistant_alone(cls, scenarios: tuple[str, ...]) -> tuple[str, ...]:
        if scenarios != ("assistant",):
            raise ValueError("assistant has metrics of its own. Run it apart from asked and incidental")
        return scenarios
