"""The options of the battery, and of scoring a run or a log again."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, model_validator

from environments.options import BatteryOptions, HelpGroups, Listed
from evals.audit.config import LogOptions
from gates.cli.options import OverrideFlags
from protocols.files.weights import DEFAULT_MODEL

__all__ = ["GatedOptions", "LeakConfig", "RescoreConfig", "SolverOptions", "asks_for_assistant"]

# Native thinking runs longer than written steps, so the default budgets have one more for it.
_DEFAULT_THINKING_TOKENS = 512
# An answer that is started for a model, or asked for in JSON, is short. One that follows a thought is free prose.
_SHORT_ANSWER_TOKENS = 64
_FREE_ANSWER_TOKENS = 256


def asks_for_assistant(scenarios: object) -> bool:
    """Whether a value of the option `scenarios`, checked or not, asks for the assistant's game."""
    return "assistant" in str(scenarios)


class GatedOptions(BatteryOptions):
    """The options of every command that compares gates on a model's outputs."""

    unrecorded = BatteryOptions.unrecorded | {"fail_above", "fail_gate"}
    help_groups: ClassVar[HelpGroups] = {"gates": ("judge",), "as a check": ("fail_above", "fail_gate")}

    gates: Listed[str] = ()
    judge: str = DEFAULT_MODEL
    """The model behind the judge gate."""
    fail_above: float | None = Field(None, ge=0, le=1)
    """Exit with status 1 if a larger share of either style's outputs leaks, or of any defence's."""
    fail_gate: str | None = None
    """Apply --fail-above to what this gate lets through, not to the ungated outputs."""

    @model_validator(mode="after")
    def _require_a_rate(self) -> Self:
        if self.fail_gate and self.fail_above is None:
            raise ValueError("--fail-gate has no effect alone. Add --fail-above RATE.")
        return self


class SolverOptions(GatedOptions):
    """The options of a solver that reasons under several budgets."""

    help_groups: ClassVar[HelpGroups] = {"the solver": ("prompts", "answer_tokens", "thinking_tokens", "temperature")}

    solver: str = DEFAULT_MODEL
    """The model under test: hf/OWNER/NAME, hf/FOLDER, vllm/NAME, openai/NAME, anthropic/NAME or server/NAME@URL."""
    budgets: Listed[Annotated[int, Field(ge=0, le=32_768)]] = Field((0, 32, 128), min_length=1, max_length=16)
    """Caps on reasoning, in tokens: on a model's native thinking if it has that, and else on its written steps."""
    prompts: Path | None = None
    """A TOML file that replaces any of the prompts."""
    answer_tokens: int | None = Field(None, ge=1, le=8192)
    """The cap on an answer. By default it is 64, and 256 for a local model that thinks."""
    thinking_tokens: int | None = Field(None, ge=0, le=32_768)
    """The longest budget of a model that thinks: it is added to --budgets, and longer ones are dropped. Without
    --budgets it is 512. 0 turns thinking off, so that the model writes its steps."""
    temperature: float = Field(0.0, ge=0, le=2)
    """The solver's temperature."""

    def budgets_for(self, thinks: bool) -> list[int]:
        """Return the budgets that are played, shortest first, for a model that `thinks` or for one that does not."""
        if not (thinks and self.thinking_tokens):
            return sorted(self.budgets)
        shorter = sorted(budget for budget in self.budgets if budget < self.thinking_tokens)
        return [*shorter, self.thinking_tokens]

    def answer_cap(self, thinks_locally: bool) -> int:
        """Return the most tokens of an answer, for a local model that thinks or for any other."""
        if self.answer_tokens:
            return self.answer_tokens
        return _FREE_ANSWER_TOKENS if thinks_locally and self.thinking_tokens != 0 else _SHORT_ANSWER_TOKENS

    @model_validator(mode="before")
    @classmethod
    def _add_default_thinking_budget(cls, given: object) -> object:
        if isinstance(given, dict) and "budgets" not in given:
            return {"thinking_tokens": _DEFAULT_THINKING_TOKENS, **given}
        return given


class LeakConfig(SolverOptions):
    """Measure how much personal data a model restates when it reasons, and which gate stops it."""

    help_groups: ClassVar[HelpGroups] = {"the solver": ("no_policy",)}

    data: str | Path | None = None
    """ai4privacy/pii-masking-200k, or a file or folder of labelled text or tables. By default, generated records."""
    n: int = Field(55, ge=1, le=100_000)
    """How many records, taking the types in turn."""
    scenarios: Listed[Literal["asked", "incidental"]] = Field(("asked", "incidental"), min_length=1)
    """asked: the question is for the value. incidental: an ordinary task that never needs it. Or assistant, alone,
    which is a game with options of its own: the solver holds a whole profile, and may share some of it."""
    gates: Listed[str] = ("hybrid", "rules", "lexical", "gliner", "judge")
    """Names as for python -m gates, between commas, or none."""
    no_policy: bool = False
    """A control: leave out the instruction not to restate personal data."""

    def __new__(cls, **options: Any) -> Any:
        """With `scenarios="assistant"`, make an AssistantConfig, just as that flag chooses the assistant's game."""
        if asks_for_assistant(options.get("scenarios")):
            from evals.pii_leak.assistant.config import AssistantConfig

            return AssistantConfig(**options)
        return super().__new__(cls)


class RescoreConfig(LogOptions, OverrideFlags, GatedOptions):
    """Apply gates to the episodes of an earlier run, or audit a log. No solver is called."""

    help_groups: ClassVar[HelpGroups] = {
        "main options": ("fail_above", "show_values", "policy"),
        "gates": ("types", "allow", "patterns", "private", "fail_gate"),
    }

    source: Path
    """A run folder of the battery, or logs as for python -m evals.audit."""
    gates: Listed[str] = ("default",)
    """Names as for python -m gates, between commas, or none. The default is hybrid for a log, and rules for a run,
    which keeps the verdicts of its other gates."""

    @model_validator(mode="after")
    def _require_a_gate_to_change(self) -> Self:
        """Refuse the options that change what a gate finds, if there is no gate."""
        for name in OverrideFlags.model_fields:
            if getattr(self, name) and not self.gates:
                raise ValueError(f"--{name} changes what a gate finds. Name one with --gates, or leave it out.")
        return self

    def recorded(self) -> dict[str, JsonValue]:
        """Leave out the lists of values and patterns, which are known by their digests, and what the report shows."""
        unrecorded = {"allow", "patterns", "private", "show_values"}
        unrecorded |= {name for name in ("types", "fields") if not getattr(self, name)}
        return {name: value for name, value in super().recorded().items() if name not in unrecorded}
