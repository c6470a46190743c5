"""The learner of a role's LoRA adapters: supervised steps for a warm start, and steps of GRPO."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agents.local.files import ModelFiles
from protocols.models import Experience, Weights
from protocols.runtime.imports import collector_paused
from training.learner import Lora, cooled

if TYPE_CHECKING:
    from training.lora.model import LoraModel
    from training.lora.packing import Exchange

__all__ = ["Adapter", "GrpoLearner", "add_gradient"]


def add_gradient(model: "LoraModel", group: Sequence[Experience]) -> None:
    """Add the gradient of Dr. GRPO's loss for one group, which was sampled from the weights as they are now.

    Advantages are not divided by the group's spread, which would cancel the weight of a charge wherever all samples
    are right. Nor is a sample's loss divided by its length, which would be a length reward of its own.
    """
    import torch

    options = group[0].prompt.options
    exchanges = [(each.completion.prompt_ids or (), each.completion.token_ids or ()) for each in group]
    scores = torch.stack([each.sum() for each in model.log_probabilities(exchanges, options.temperature)])
    rewards = scores.new_tensor([each.reward for each in group])
    (-((rewards - rewards.mean()) * scores).sum() / (len(group) * options.max_tokens)).backward()


class GrpoLearner:
    """Holds the model once. Its adapters take turns on it, each with its own optimiser. Call `start` first."""

    def __init__(self, files: ModelFiles, lora: Lora) -> None:
        self._files, self._lora = files, lora
        self._states: dict[str, Weights] = {}

    async def start(self) -> Weights:
        """Load the model, and return an adapter that changes nothing."""
        with collector_paused():
            from agents.local.loading import loading
            from training.lora.model import LoraModel

        with loading(self._files) as files:
            self._model = LoraModel(files, self._lora)
        return self._model.parameters.weights()

    async def state(self, name: str) -> Weights:
        """An adapter's weights, with its optimiser's moments."""
        return self._states[name]

    async def restore(self, name: str, state: Weights) -> None:
        """Take up a state. Weights alone get a fresh optimiser."""
        self._states[name] = state

    async def imitate(self, name: str, exchanges: Sequence["Exchange"], rate: float) -> float:
        """Take one supervised step on the replies, and return their mean loss for each token."""
        import torch

        from training.lora.packing import in_passes

        self._model.parameters.restore(self._states[name])
        tokens, total = sum(len(reply) for _, reply in exchanges), 0.0
        for part in in_passes(exchanges):
            loss = -torch.cat(self._model.log_probabilities(part)).sum() / tokens
            loss.backward()
            total += loss.item()
        self._step(name, rate)
        return total

    async def reinforce(self, name: str, experiences: Sequence[Experience], rate: float) -> Weights:
        """Take one step of GRPO."""
        self._model.parameters.restore(self._states[name])
        groups: dict[object, list[Experience]] = defaultdict(list)
        for each in experiences:
            groups[each.group, each.prompt.options.temperature].append(each)
        # Equal rewards have no gradient.
        if unequal := [group for group in groups.values() if len({each.reward for each in group}) > 1]:
            for group in unequal:
                add_gradient(self._model, group)
            self._step(name, rate)
        return self._model.parameters.weights()

    def _step(self, name: str, rate: float) -> None:
        self._model.parameters.step(rate, clip=1.0)
        self._states[name] = self._model.parameters.state()


@dataclass(frozen=True)
class Adapter:
    """One of a `GrpoLearner`'s adapters, as the runner sees it."""

    learner: GrpoLearner
    name: str
    rate: float

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        return await self.learner.reinforce(self.name, experiences, cooled(self.rate, progress, share=0.5))

    async def state(self) -> Weights:
        return await self.learner.state(self.name)

    async def restore(self, state: Weights) -> None:
        await self.learner.restore(self.name, state)
