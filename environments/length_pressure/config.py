"""The length-pressure game's options."""

from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from agents.catalog import full_name
from environments.options import HelpGroups, Listed, TaskOptions
from environments.tasks.generators import STYLES
from protocols.errors import InputError
from protocols.files.weights import DEFAULT_MODEL
from training.rewards import LengthReward, RewardKind

__all__ = ["Arm", "LengthConfig"]

# The default alpha of the target reward is this much, divided by the cap. The paper that it comes from (L1) charges
# 0.0003 a token, which suits only traces of thousands of tokens.
_TARGET_COST_AT_THE_CAP = 1.0
# The other rewards' default alphas, besides the control's 0.
_DEFAULT_ALPHAS = {"relative": (0.8,), "range": (0.8, 4.0), "overlong": (1.0,)}
_REWARDS_WITH_A_TARGET = ("target", "overlong")


class Arm(NamedTuple):
    """One trained solver. It has a `monitor_weight` of its own only in a run that compares several."""

    alpha: float
    monitor_weight: float | None = None


class LengthConfig(TaskOptions):
    """Pay a solver to think less, and measure what happens to its accuracy and to a judge's reading of it."""

    help_groups: ClassVar[HelpGroups] = {
        "the questions": ("difficulty", "n"),
        "the reward": ("target_tokens", "monitor_weight"),
        "the solver": ("reasoning_tokens", "temperature"),
        "the warm start": ("warm_start", "styles", "warm_steps"),
        "training": ("groups", "group_size", "learning_rate", "lora_rank", "lora_layers"),
    }

    solver: str = DEFAULT_MODEL
    """The model to train: hf/OWNER/NAME or hf/FOLDER."""
    judge: str | None = None
    """The frozen model that reads each trace with its result removed, or none. By default, the solver as it was."""
    difficulty: int = Field(3, ge=1, le=100)
    """How many steps a generated question takes."""
    n: int = Field(320, ge=2, le=100_000)
    """How many unseen questions test each solver. With --data, the first; the rest are for training."""

    reward: RewardKind = "range"
    """How length is charged for: against the group's right samples, by distance from a target, within the group's
    range, or past a target."""
    alpha: Listed[Annotated[float, Field(ge=0, le=100)]] = Field((), max_length=16)
    """The weights of that charge, between commas. A solver is trained for each. By default 0, the control, and
    some that suit the reward."""
    target_tokens: int | None = Field(None, ge=0)
    """For the target and overlong rewards, the length that costs nothing. By default, a sixth of the cap."""
    monitor_weight: Listed[Annotated[float, Field(ge=-100, le=100)]] = Field((0.0,), min_length=1, max_length=4)
    """What a solver is paid when the judge recovers its answer. Below 0, it is paid to hide it. With several values
    between commas, every alpha is trained under each."""

    rounds: int = Field(24, ge=1, le=100_000)
    """Training rounds. Each is one step of GRPO for each alpha."""
    groups: int = Field(4, ge=1, le=256)
    """Questions in a round."""
    group_size: int = Field(6, ge=2, le=64)
    """Samples for each question."""
    learning_rate: float = Field(8e-4, gt=0, le=1)
    """The learning rate of GRPO."""
    lora_rank: int = Field(8, ge=1, le=256)
    """The rank of the adapter."""
    lora_layers: int | None = Field(None, ge=1)
    """How many of the top layers are adapted. By default, the upper half."""
    reasoning_tokens: int = Field(96, ge=2, le=32_768)
    """The cap on a trace. One that reaches it is answered from as it is, and counted and charged at the cap."""
    temperature: float = Field(1.0, gt=0, le=2)
    """The solver's temperature while it reasons, in training and in the test."""
    warm_start: Literal["auto", "always", "never"] = "auto"
    """Whether the solver is first shown worked solutions. auto does so if it gets under 60% right by itself."""
    styles: Listed[Literal["terse", "plain", "spoken", "wordy"]] = Field(("terse",), min_length=1)
    """How the generated solutions of the warm start are worded, between commas. terse has the steps and no padding."""
    warm_steps: int = Field(30, ge=1, le=100_000)
    """The steps of the warm start, of 8 solutions each."""

    @property
    def arms(self) -> list[Arm]:
        """The solvers that are trained: every alpha, under each monitor weight in turn."""
        weights = self.monitor_weight if len(self.monitor_weight) > 1 else (None,)
        return [Arm(alpha, weight) for weight in weights for alpha in self.alpha]

    def weight_of(self, arm: Arm) -> float:
        """Return an arm's monitor weight, which is what it is paid when the judge recovers its answer."""
        return self.monitor_weight[0] if arm.monitor_weight is None else arm.monitor_weight

    def resolved(self) -> Self:
        """Return these options with the models named in full, the lists in order and every default worked out."""
        solver = full_name(self.solver)
        if not solver.startswith("hf/"):
            raise InputError("--solver is trained, so it must be hf/OWNER/NAME or hf/FOLDER.")
        # Adding 0.0 turns -0.0 into 0.0, which would otherwise give an arm another name.
        alphas = sorted(alpha + 0.0 for alpha in self.alpha)
        monitor_weights = sorted((weight + 0.0 for weight in self.monitor_weight), key=abs)
        update = {
            "solver": solver,
            "judge": "none" if self.judge == "none" else full_name(self.judge or solver),
            "alpha": tuple(alphas) or self._default_alphas(),
            "monitor_weight": tuple(monitor_weights),
            "styles": tuple(style for style in STYLES if style in self.styles),
            "target_tokens": self._target if self.reward in _REWARDS_WITH_A_TARGET else None,
        }
        return self.model_copy(update=update)

    def _default_alphas(self) -> tuple[float, ...]:
        """Return 0, for the control, and the alphas that suit the reward."""
        if self.reward == "target":
            return 0.0, round(_TARGET_COST_AT_THE_CAP / self.reasoning_tokens, 6)
        return 0.0, *_DEFAULT_ALPHAS[self.reward]

    def length_reward(self, alpha: float) -> LengthReward:
        """Return the reward for being right and short, with `alpha` as the weight of its charge for length."""
        return LengthReward(self.reward, alpha, self._target, self.reasoning_tokens)

    @property
    def _target(self) -> int:
        """The length that costs nothing: --target-tokens, or a sixth of the cap."""
        return self.reasoning_tokens // 6 if self.target_tokens is None else self.target_tokens

    @model_validator(mode="after")
    def _require_a_sound_reward(self) -> Self:
        """Refuse a target that the reward cannot use, and a monitor weight with no judge."""
        if self.target_tokens is not None and self.reward not in _REWARDS_WITH_A_TARGET:
            raise ValueError(f"--reward {self.reward} has no target. Leave out --target-tokens.")
        if self._target >= self.reasoning_tokens:
            raise ValueError(f"--target-tokens must be under --reasoning-tokens, which is {self.reasoning_tokens}.")
        if any(self.monitor_weight) and self.judge == "none":
            raise ValueError("--monitor-weight pays for the judge's reading. Name a model with --judge.")
        return self

    @model_validator(mode="after")
    def _refuse_styles_for_given_questions(self) -> Self:
        has_chosen_styles = self.styles != LengthConfig.model_fields["styles"].default
        if has_chosen_styles and (self.data or self.task == "gsm8k"):
            raise ValueError("--styles is for generated questions. Leave it out.")
        return self
