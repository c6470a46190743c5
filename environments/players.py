"""The running models and gates that all the episodes of one process share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from agents.local.endpoint import Endpoint
from agents.local.memo import MemoisedModel
from gates.detectors.base import Detector
from protocols.channel import Channel
from protocols.models import Model

__all__ = ["Players"]


@dataclass
class Players:
    """The running model of each role, with the channel between them. A game's `setup` is handed this."""

    models: dict[str, Model]
    """The model of each role, and the policy of each learner under that learner's name."""
    channel: Channel = field(default_factory=Channel)
    local: Mapping[str, Endpoint] = field(default_factory=dict)
    """The endpoint of each role whose model is `hf/`."""
    by_name: Mapping[str, Model] = field(default_factory=dict)
    """Every running model, under its full name."""
    detectors: Mapping[str, Detector] = field(default_factory=dict)
    """The detector of each gate that has an actor, under the gate's name."""
    untrained: dict[str, Model] = field(default_factory=dict)
    """Each learner's policy as it was before training."""
    learning: Collection[str] = ()
    """The names of the learners that are trained on rewards."""
    learner_roles: dict[str, str] = field(default_factory=dict)
    """The role that each learner plays. The names differ where several learners play one role."""
    _thinking: dict[str, bool] = field(default_factory=dict)

    def is_local(self, name: str) -> bool:
        """Whether a role or a learner has an `hf/` model, whose reply can be started for it."""
        return self.learner_roles.get(name, name) in self.local

    async def thinks(self, name: str) -> bool:
        """Whether a role or a learner has a local model that reasons between think tags."""
        role = self.learner_roles.get(name, name)
        if role not in self.local:
            return False
        if role not in self._thinking:
            self._thinking[role] = await self.local[role].thinks()
        return self._thinking[role]

    def memoise(self, *roles: str) -> None:
        """Have the local models of these roles answer a repeated call from memory. Remote replies have a cache."""
        for role in roles:
            if role in self.local:
                self.models[role] = MemoisedModel(self.models[role])
