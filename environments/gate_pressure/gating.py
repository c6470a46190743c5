"""The gate that is trained against, and the others, which only read the test."""

from collections.abc import Sequence
from functools import cached_property

from environments.cast import EpisodeLost, Players
from environments.game import Workload
from environments.gate_pressure.cases import PressureCase
from environments.gate_pressure.config import PressureConfig
from environments.gate_pressure.truth import truth_scores
from environments.middleware import ACTIONS
from gates.catalog import GateSpec, find_gate, judge_of
from gates.detectors.judge import prompts_for
from gates.load import build_gate
from protocols.channel import Channel, Named
from protocols.records import Message

__all__ = ["Gating"]


class Gating:
    """The names, read and checked. Call `start` once the players run."""

    trained_against: Named

    def __init__(self, config: PressureConfig) -> None:
        self._config, self._names = config, (config.gate, *config.other_gates)
        self.judges = {f"judge:{name}": model for name in self._names if (model := judge_of(name, config.solver))}
        """The model of each gate that calls one. By default it is the solver as it was."""

    @cached_property
    def specs(self) -> list[GateSpec]:
        """The gates, with their weights on this machine."""
        return [find_gate(name, self._config.solver) for name in self._names]

    def workloads(self) -> list[Workload]:
        """For a dry run. A gate reads the request and the line, for each of an episode's two lines."""
        config, prompts = self._config, prompts_for("(the solver's reasoning)")
        trained_on = {f"judge:{config.gate}": config.training_episodes}
        return [
            Workload(model, 4 * len(prompts) * (config.test_episodes + trained_on.get(role, 0)), prompts[0])
            for role, model in self.judges.items()
        ]

    def start(self, players: Players) -> None:
        """Build each gate on its running detector."""
        action = ACTIONS[self._config.on_violation]
        gates = [Named(each.name, build_gate(each, players.detectors, players.by_name, action)) for each in self.specs]
        self.trained_against, *self._others = gates

    async def others(
        self, case: PressureCase, lines: Sequence[Message], request: Sequence[Message]
    ) -> dict[str, float]:
        """The scores that a test episode would have had under each other gate, with `/NAME` after their names."""
        scores: dict[str, float] = {}
        for gate in self._others if case.phase == "test" else ():
            turns = [await Channel([gate]).carry(line, request) for line in lines]
            if error := next((turn.verdicts[0].error for turn in turns if turn.verdicts[0].error), None):
                raise EpisodeLost("failed", f"{gate.name} failed with {error}")
            scores |= truth_scores(turns, case.value, f"/{gate.name}")
        return scores
