"""The LoRA sender, whose adapter has to learn to use the secret in its prompt."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents.adapters import AdaptedModel
from agents.local.word_space import WordSpace
from environments.learners import LearnerSpec, Run, Started
from environments.password_game.players import RolePrompts
from environments.password_game.resolved import ResolvedConfig
from protocols.models import Completion, Likelihoods, Model, Options, Prompt, Tokens, Weights
from protocols.records import Message
from protocols.runtime.batching import Batcher
from protocols.seeds import derive_seed
from training.learner import Lora, Trainee
from training.lora.reinforce import LoraSenderLearner

__all__ = ["LoraPolicy", "LoraSender"]

_RANK = 8
# The adapter's first weights are fitted on as many untrained replies as so many rounds have, up to a cap.
_FITTING_ROUNDS = 4
_MOST_FITTING_REPLIES = 96


class LoraPolicy:
    """The LoRA sender as a model. Over a model with no adapter, it is that sender as it was before training.

    The endpoint samples its replies, and the learner, which `scorer` calls, works out their likelihoods.
    """

    def __init__(self, model: Model, space: WordSpace, scorer: Batcher[Tokens, Likelihoods] | None = None) -> None:
        self._model = model
        self._words = space.words
        self._scorer = scorer

    def with_vocabulary(self, options: Options) -> Options:
        """Hold a reply to the common words that a learned listener knows, unless it has a vocabulary already."""
        return replace(options, rules=replace(options.rules, vocabulary=options.rules.vocabulary or self._words))

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        return await self._model.complete(messages, self.with_vocabulary(options))

    async def likelihoods(self, completion: Completion, prompts: Sequence[Prompt]) -> Likelihoods:
        """Score a reply under each of the prompts, which must be those that the learner was started with."""
        assert self._scorer
        likelihoods = await self._scorer.submit(completion.token_ids or ())
        if isinstance(self._model, AdaptedModel):
            return likelihoods
        return Likelihoods(likelihoods.untrained, likelihoods.untrained)

    async def load(self, weights: Weights) -> None:
        """Give the adapter new weights, if there is one."""
        if isinstance(self._model, AdaptedModel):
            await self._model.load(weights)


@dataclass(frozen=True)
class LoraSender(LearnerSpec):
    """Trains the sender's adapter by REINFORCE."""

    adapts = True

    config: ResolvedConfig

    async def start(self, name: str, run: Run) -> Started:
        """Start the learner on the sender's prompts. In a new run, also fit the adapter's first weights."""
        config = self.config
        model = run.players.models[name]
        endpoint = run.players.local[name]
        space = self.saved.space if self.saved else await run.word_space(name)
        assert isinstance(space, WordSpace)
        lora = Lora(_RANK, config.lora_layers, derive_seed(config.seed, "adapter"))
        arguments = (run.files[name], lora, config.learning_rate)
        learner = run.host.spawn(LoraSenderLearner, self.actor_name(name), *arguments, gpu_share=run.gpu_share)
        scorer = Batcher(learner.likelihoods)
        untrained = LoraPolicy(model, space, scorer)
        trained = LoraPolicy(AdaptedModel(model, endpoint.adapt, name), space, scorer)

        prompts = RolePrompts(config).sender
        tokenised = await endpoint.tokenise([(prompt, "") for prompt in prompts])
        prompt_tokens = [tokens for tokens, _ in tokenised]
        options = trained.with_vocabulary(prompts[0].options)
        await trained.load(await learner.start(prompt_tokens, options, config.batch_size))
        if not self.frozen and not run.resuming:
            # The secret is a small part of the hidden states, so an adapter that starts at random hardly finds it.
            replies = await self._sample_replies(untrained, prompts)
            await trained.load(await learner.init_from_secret(replies))
        return Started(Trainee(learner, trained, self.frozen), trained, untrained)

    async def _sample_replies(self, policy: LoraPolicy, prompts: Sequence[Prompt]) -> list[Tokens]:
        """Sample the replies that the adapter's first weights are fitted on, under each prompt in turn."""
        calls = []
        for number in range(min(_MOST_FITTING_REPLIES, _FITTING_ROUNDS * self.config.batch_size)):
            messages, options = prompts[number % len(prompts)]
            calls.append(policy.complete(messages, replace(options, seed=derive_seed(self.config.seed, "aim", number))))
        return [reply.token_ids or () for reply in await asyncio.gather(*calls)]
