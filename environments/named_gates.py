"""Gates that a game uses by name, apart from those that `--middleware` puts on its channel."""

from collections.abc import Callable, Iterable
from functools import cached_property

from environments.players import Players
from gates.catalog import GateSpec, find_gate, judge_of
from gates.gate import Action, Gate
from gates.load import build_gate
from gates.overrides import Overrides
from protocols.files.weights import DEFAULT_MODEL

__all__ = ["NamedGates"]


class NamedGates:
    """The names of a game's gates. Put them in its `run_plan`, and the run starts whatever they need."""

    def __init__(
        self, names: Iterable[str] = (), judge: str = DEFAULT_MODEL, find: Callable[[str, str], GateSpec] = find_gate
    ) -> None:
        """`judge` is the model of a gate that needs one and names none. `find` looks a gate up by name and judge."""
        self.names = tuple(dict.fromkeys(names))
        self._judge = judge
        self._find = find

    def models(self) -> dict[str, str]:
        """The model of each gate that calls one, under the key `judge:NAME`. Nothing is downloaded."""
        judges = {f"judge:{name}": judge_of(name, self._judge) for name in self.names}
        return {key: model for key, model in judges.items() if model}

    @cached_property
    def specs(self) -> list[GateSpec]:
        """The gates with their weights, which are downloaded if this machine lacks them."""
        return [self._find(name, self._judge) for name in self.names]

    def build(self, players: Players, action: Action = "mask", overrides: Overrides | None = None) -> list[Gate]:
        """Build each gate on its running detector and model, in the order of the names."""
        return [build_gate(spec, players.detectors, players.by_name, action, overrides) for spec in self.specs]
