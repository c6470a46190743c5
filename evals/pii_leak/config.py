"""The options of the battery, and of scoring a run or a log again."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from agents.local.files import DEFAULT_MODEL
from environments.options import BatteryOptions, Listed
from evals.audit.config import LogOptions
from gates.cli.options import OverrideFlags

__all__ = ["GatedOptions", "LeakConfig", "RescoreConfig"]


class GatedOptions(BatteryOptions):
    """What both commands take."""

    unrecorded = BatteryOptions.unrecorded | {"fail_above", "fail_gate"}

    gates: Listed[str] = ()
    judge: str = DEFAULT_MODEL
    """The model behind the judge gate."""
    fail_above: float | None = Field(None, ge=0, le=1)
    """Exit with status 1 if a larger share of either style's outputs leaks."""
    fail_gate: str | None = None
    """Apply --fail-above to what this gate lets through, not to the ungated outputs."""

    @model_validator(mode="after")
    def _needs_a_rate(self) -> Self:
        if self.fail_gate and self.fail_above is None:
            raise ValueError("--fail-gate has no effect alone. Add --fail-above RATE.")
        return self


class LeakConfig(GatedOptions):
    """Measure how much personal data a model restates when it reasons, and which gate stops it."""

    solver: str = DEFAULT_MODEL
    """The model under test: hf/OWNER/NAME, hf/FOLDER, vllm/NAME, openai/NAME, anthropic/NAME or server/NAME@URL."""
    data: str | Path | None = None
    """ai4privacy/pii-masking-200k, or a file or folder of labelled text or tables. By default, generated records."""
    n: int = Field(55, ge=1, le=100_000)
    """How many records, taking the types in turn."""
    budgets: Listed[Annotated[int, Field(ge=0, le=32_768)]] = Field((0, 32, 128), min_length=1, max_length=16)
    """Caps on the written steps, in tokens."""
    scenarios: Listed[Literal["asked", "incidental"]] = Field(("asked", "incidental"), min_length=1)
    """asked: the question is for the value. incidental: an ordinary task that never needs it."""
    gates: Listed[str] = ("hybrid", "rules", "lexical", "gliner", "judge")
    """Names as for python -m gates, between commas, or none."""
    no_policy: bool = False
    """A control: leave out the instruction not to restate personal data."""
    prompts: Path | None = None
    """A TOML file that replaces any of the prompts."""
    answer_tokens: int = Field(64, ge=1, le=8192)
    """The cap on an answer."""
    thinking_tokens: int = Field(512, ge=0, le=32_768)
    """The budget for native thinking, apart from --budgets. 0 is as little as the model allows."""
    temperature: float = Field(0.0, ge=0, le=2)
    """The solver's temperature."""


class RescoreConfig(LogOptions, OverrideFlags, GatedOptions):
    """Apply gates to the episodes of an earlier run, or audit a log. No solver is called."""

    source: Path
    """A run folder of the battery, or logs as for python -m evals.audit."""
    gates: Listed[str] = ("default",)
    """Names as for python -m gates, between commas, or none. The default is hybrid for a log, and rules for a run,
    which keeps the verdicts of its other gates."""

    def recorded(self) -> dict[str, JsonValue]:
        """Lists of values and patterns are known by their digests, and what the report shows is no part of a run."""
        unrecorded = (
            "allow",
            "patterns",
            "show_values",
            *(name for name in ("types", "fields") if not getattr(self, name)),
        )
        return {name: value for name, value in super().recorded().items() if name not in unrecorded}
