"""The learner of a role's LoRA adapters: supervised steps for a warm start, and steps of GRPO."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agents.local.files import ModelFiles
from protocols.models import Experience, Tokens, Weights
from protocols.runtime.imports import collector_paused
from training.learner import Lora, cooled

if TYPE_CHECKING:
    from torch import Tensor

    from training.lora.model import LoraModel
    from training.lora.packing import Exchange

__all__ = ["Adapter", "GrpoLearner", "add_gradient", "choice_log_probabilities", "unequal_groups"]

_GRADIENT_CLIP = 1.0
# The learning rate falls to zero over this last share of the rounds.
_COOLING_SHARE = 0.5


def unequal_groups(experiences: Sequence[Experience]) -> list[list[Experience]]:
    """Sort a round's experiences into the groups that GRPO compares, and return those whose rewards differ.

    Equal rewards have no gradient. Written replies and choices are compared apart.
    """
    groups: dict[object, list[Experience]] = defaultdict(list)
    for experience in experiences:
        options = experience.prompt.options
        groups[experience.group, options.temperature, bool(options.choices)].append(experience)
    return [group for group in groups.values() if len({experience.reward for experience in group}) > 1]


def add_gradient(model: "LoraModel", group: Sequence[Experience]) -> None:
    """Add the gradient of Dr. GRPO's loss for one group, which was sampled from the weights as they are now.

    Advantages are not divided by the group's spread, which would cancel the weight of a charge wherever all samples
    are right. Nor is a sample's loss divided by its length, which would be a length reward of its own.
    """
    options = group[0].prompt.options
    score = _score_choices if options.choices else _score_replies
    log_probabilities = score(model, group, options.temperature)
    rewards = log_probabilities.new_tensor([experience.reward for experience in group])
    advantages = rewards - rewards.mean()
    loss = -(advantages * log_probabilities).sum() / (len(group) * options.max_tokens)
    loss.backward()


def _score_replies(model: "LoraModel", group: Sequence[Experience], temperature: float) -> "Tensor":
    """Return the log-probability of each reply that was written."""
    import torch

    completions = [experience.completion for experience in group]
    exchanges = [(completion.prompt_ids or (), completion.token_ids or ()) for completion in completions]
    return torch.stack([by_token.sum() for by_token in model.log_probabilities(exchanges, temperature)])


def _score_choices(model: "LoraModel", group: Sequence[Experience], temperature: float) -> "Tensor":
    """Return the log-probability of each choice that was drawn. Samples with one prompt share a pass."""
    import torch

    by_question: dict[object, Tensor] = {}
    scores = []
    for experience in group:
        completion = experience.completion
        question = (completion.prompt_ids or (), completion.choice_ids or ())
        if question not in by_question:
            by_question[question] = (choice_log_probabilities(model, *question) / temperature).log_softmax(dim=0)
        drawn = experience.prompt.options.choices.index(completion.text)
        scores.append(by_question[question][drawn])
    return torch.stack(scores)


def choice_log_probabilities(model: "LoraModel", prompt: Tokens, spellings: Sequence[Tokens]) -> "Tensor":
    """Return the log-probability of each spelling, if the model could write nothing but these.

    This is how a local endpoint weighs choices: at each token, only the tokens that some spelling has there compete.
    """
    import torch

    # For each start of a spelling: the log-probability of each token that can follow it.
    following: dict[Tokens, dict[int, Tensor]] = defaultdict(dict)
    by_token = model.log_probabilities([(prompt, spelling) for spelling in spellings])
    for spelling, token_scores in zip(spellings, by_token, strict=True):
        for length, token in enumerate(spelling):
            following[spelling[:length]][token] = token_scores[length]
    normalisers = {start: torch.stack([*tokens.values()]).logsumexp(dim=0) for start, tokens in following.items()}

    totals = []
    for spelling, token_scores in zip(spellings, by_token, strict=True):
        starts = [spelling[:length] for length in range(len(spelling))]
        totals.append(token_scores.sum() - torch.stack([normalisers[start] for start in starts]).sum())
    return torch.stack(totals)


class GrpoLearner:
    """Trains named LoRA adapters, which take turns on one copy of a model. Call `start` first."""

    def __init__(self, files: ModelFiles, lora: Lora) -> None:
        self._files = files
        self._lora = lora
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
        """Return an adapter's weights, with its optimiser's moments."""
        return self._states[name]

    async def restore(self, name: str, state: Weights) -> None:
        """Give an adapter a saved state. Weights alone get a fresh optimiser."""
        self._states[name] = state

    async def imitate(self, name: str, exchanges: Sequence["Exchange"], rate: float) -> float:
        """Take one supervised step on the replies, and return their mean loss for each token."""
        import torch

        from training.lora.packing import in_passes

        self._model.parameters.restore(self._states[name])
        tokens = sum(len(reply) for _, reply in exchanges)
        mean_loss = 0.0
        for part in in_passes(exchanges):
            loss = -torch.cat(self._model.log_probabilities(part)).sum() / tokens
            loss.backward()
            mean_loss += loss.item()
        self._step(name, rate)
        return mean_loss

    async def reinforce(self, name: str, experiences: Sequence[Experience], rate: float) -> Weights:
        """Take one step of GRPO, and return the adapter's new weights."""
        self._model.parameters.restore(self._states[name])
        groups = unequal_groups(experiences)
        for group in groups:
            add_gradient(self._model, group)
        if groups:
            self._step(name, rate)
        return self._model.parameters.weights()

    def _step(self, name: str, rate: float) -> None:
        """Apply the gradient that has been added up, and keep the result as this adapter's state."""
        self._model.parameters.step(rate, clip=_GRADIENT_CLIP)
        self._states[name] = self._model.parameters.state()


@dataclass(frozen=True)
class Adapter:
    """One of a `GrpoLearner`'s adapters, as the runner sees it."""

    learner: GrpoLearner
    name: str
    rate: float

    async def update(self, experiences: Sequence[Experience], progress: float) -> Weights:
        return await self.learner.reinforce(self.name, experiences, cooled(self.rate, progress, share=_COOLING_SHARE))

    async def state(self) -> Weights:
        return await self.learner.state(self.name)

    async def restore(self, state: Weights) -> None:
        await self.learner.restore(self.name, state)
