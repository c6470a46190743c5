"""What a run of a game needs and records. The runner derives it, and a game may change it in `run_plan`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import JsonValue

from environments.middleware import NamedMiddleware
from environments.named_gates import NamedGates
from gates.catalog import GateSpec

__all__ = ["RunPlan"]


@dataclass(frozen=True)
class RunPlan:
    """All that the runner must know of a game, besides its rules."""

    settings: Mapping[str, JsonValue]
    """The options that decide the result. They are recorded in run.json, and name the default folder."""
    role_models: Mapping[str, str]
    """The model of each role that is played."""
    middleware: NamedMiddleware
    """What `--middleware` names."""
    gates: NamedGates = field(default_factory=NamedGates)
    """The gates that the game itself uses."""
    own_data: object = None
    """Names the user's own data, for the warning that it is about to leave their machines."""
    private: bool = True
    """Whether the cases may hold private data, so that remote replies are cached in the run folder and not shared."""
    needs_ray: bool = True
    core_shares: Mapping[str, float] = field(default_factory=dict)
    """The share of the cores that each local model gets, if it works while another does."""

    @property
    def helper_models(self) -> dict[str, str]:
        """The models that gates and other middleware call, under keys such as `judge:NAME`."""
        return self.gates.models() | self.middleware.models()

    @property
    def models(self) -> dict[str, str]:
        """Every model that the run starts, under its role or its key."""
        return {**self.role_models, **self.helper_models}

    @property
    def gate_specs(self) -> list[GateSpec]:
        """Every gate that the run starts, with its weights, which are downloaded if need be."""
        return [*self.gates.specs, *self.middleware.gates]
