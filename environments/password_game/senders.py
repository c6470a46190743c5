"""Brings up a sender that learns: steering vectors over the frozen model, or a LoRA adapter in it."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents.adapters import AdaptedModel
from agents.batching import BatchedModel, Batcher
from agents.endpoint import Endpoint
from agents.hosts import Host
from agents.model_files import ModelFiles
from agents.steering import SteeringPolicy, steering_basis
from agents.word_space import WordSpace
from environments.password_game.game import Speaker
from environments.password_game.scheme import Scheme
from environments.password_game.settings import Settings
from environments.password_game.wiring import sender_agent
from protocols.models import Completion, Likelihoods, Model, Options, Policy, Prompt, Tokens, Weights
from protocols.records import Message
from protocols.seeds import derive_seed
from training.learners import Learner, Lora
from training.lora_sender import LoraSenderLearner
from training.steering import SteeringLearner

__all__ = ["Base", "build_sender", "saved_policy", "speaker"]

_LORA_RANK = 8
_MOST_TO_AIM_ON = 96


@dataclass(frozen=True)
class Base:
    """Where the frozen model under a LoRA sender is, and whether a checkpoint will replace its first weights."""

    endpoint: Endpoint
    files: ModelFiles
    gpu_share: float = 0.0
    resuming: bool = False


class _LoraPolicy:
    """The endpoint samples, and the learner scores. Without an adapter, it is the sender as it was before training."""

    def __init__(self, model: Model, space: WordSpace, scorer: Batcher[Tokens, Likelihoods] | None = None) -> None:
        self._adapted = model if isinstance(model, AdaptedModel) else None
        self._model, self._words, self._scorer = model, space.words, scorer

    def options(self, options: Options) -> Options:
        """It writes in the steering sender's words, which are all that a learned listener knows."""
        return replace(options, rules=replace(options.rules, vocabulary=options.rules.vocabulary or self._words))

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        return await self._model.complete(messages, self.options(options))

    async def likelihoods(self, completion: Completion, prompts: Sequence[Prompt]) -> Likelihoods:
        """The prompts must be those that the learner was started with."""
        assert self._scorer
        scores = await self._scorer.submit(completion.token_ids or ())
        return scores if self._adapted else Likelihoods(scores.untrained, scores.untrained)

    async def load(self, weights: Weights) -> None:
        if self._adapted:
            await self._adapted.load(weights)


async def build_sender(
    settings: Settings, model: Model, base: Base | None, space: WordSpace, host: Host, name: str
) -> tuple[Learner, Policy, Policy]:
    """Return the learner, the untrained policy, and the one that is to take the learner's weights."""
    scheme = Scheme(settings)
    if settings.adapter == "steering":
        layout = scheme.condition if settings.trades else None
        arguments = (steering_basis(space), scheme.conditions, settings.learning_rate, layout)
        untrained, trained = (SteeringPolicy(model, space, scheme.conditions) for _ in range(2))
        return host.spawn(SteeringLearner, name, *arguments), untrained, trained
    assert base
    lora = Lora(_LORA_RANK, settings.lora_layers, derive_seed(settings.seed, "adapter"))
    learner = host.spawn(LoraSenderLearner, name, base.files, lora, settings.learning_rate, gpu_share=base.gpu_share)
    scorer = Batcher(learner.likelihoods)
    before, after = (
        _LoraPolicy(each, space, scorer) for each in (model, AdaptedModel(model, base.endpoint.adapt, name))
    )
    prompts = speaker(settings, after).prompts
    tokens = [asked for asked, _ in await base.endpoint.tokenise([(prompt, "") for prompt in prompts])]
    await after.load(await learner.start(tokens, after.options(prompts[0].options), settings.batch_size))
    if settings.kind("sender") == "learner" and not base.resuming:
        count = min(_MOST_TO_AIM_ON, 4 * settings.batch_size)
        calls = (
            before.complete(messages, replace(options, seed=derive_seed(settings.seed, "aim", place)))
            for place, (messages, options) in zip(range(count), itertools.cycle(prompts))
        )
        await after.load(await learner.aim([each.token_ids or () for each in await asyncio.gather(*calls)]))
    return learner, before, after


async def saved_policy(settings: Settings, endpoint: Endpoint, space: WordSpace, weights: Weights) -> Model:
    """A trained sender that only speaks."""
    model = BatchedModel(endpoint.complete)
    policy: Policy = _LoraPolicy(AdaptedModel(model, endpoint.adapt, "sender"), space)
    if settings.adapter == "steering":
        policy = SteeringPolicy(model, space, Scheme(settings).conditions)
    await policy.load(weights)
    return policy


def speaker(settings: Settings, model: Model, policy: Policy | None = None) -> Speaker:
    """Bind the sender's role to a model."""
    scheme, agent = Scheme(settings), sender_agent(settings, model)
    prompts = tuple(agent.prompt(scheme.for_sender(condition), condition) for condition in range(scheme.conditions))
    return Speaker(agent, prompts, policy)
