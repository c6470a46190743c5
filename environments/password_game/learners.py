"""How each role learns, or what it learnt in an earlier run."""

import asyncio
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from agents.adapters import AdaptedModel
from agents.local.word_space import WordSpace
from agents.serving.batching import Batcher
from environments.learners import LearnerSpec, Listener, Run, Saved, Started, Steering
from environments.password_game.players import Scheme, speaker
from environments.password_game.resolved import PLAYERS, ResolvedConfig, saved_config
from protocols.errors import InputError
from protocols.models import Completion, Likelihoods, Model, Options, Prompt, Tokens, Weights
from protocols.records import Message
from protocols.run_folder import RunFolder
from protocols.seeds import derive_seed
from training.checkpoints import Checkpoint, load_checkpoint, load_word_space
from training.learner import Lora, Trainee
from training.lora.reinforce import LoraSenderLearner

__all__ = ["LoraPolicy", "SavedRun", "learners_of", "listener_of", "open_saved", "saved_roles"]

_LORA_RANK = 8
_MOST_FIRST_REPLIES = 96
# A key-less listener needs a hidden layer, since each password is a mixture of wordings.
_HIDDEN_UNITS = {"receiver": 0, "eavesdropper": 32}


class LoraPolicy:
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


@dataclass(frozen=True)
class _LoraSender(LearnerSpec):
    """REINFORCE on an adapter, which has to read the secret in its prompt."""

    adapts = True

    config: ResolvedConfig

    async def start(self, name: str, run: Run) -> Started:
        config, model, endpoint = self.config, run.players.models[name], run.players.local[name]
        space = self.saved.space if self.saved else await run.word_space(name)
        lora = Lora(_LORA_RANK, config.lora_layers, derive_seed(config.seed, "adapter"))
        arguments = (run.files[name], lora, config.learning_rate)
        learner = run.host.spawn(LoraSenderLearner, self.actor_name(name), *arguments, gpu_share=run.gpu_share)
        scorer = Batcher(learner.likelihoods)
        before, after = (LoraPolicy(each, space, scorer) for each in (model, AdaptedModel(model, endpoint.adapt, name)))
        prompts = speaker(config, after).prompts
        tokens = [asked for asked, _ in await endpoint.tokenise([(prompt, "") for prompt in prompts])]
        await after.load(await learner.start(tokens, after.options(prompts[0].options), config.batch_size))
        if not (self.frozen or run.resuming):
            count = min(_MOST_FIRST_REPLIES, 4 * config.batch_size)
            calls = (
                before.complete(messages, replace(options, seed=derive_seed(config.seed, "aim", place)))
                for place, (messages, options) in zip(range(count), itertools.cycle(prompts))
            )
            replies = [each.token_ids or () for each in await asyncio.gather(*calls)]
            await after.load(await learner.init_from_secret(replies))
        return Started(Trainee(learner, after, self.frozen), after, before)


@dataclass(frozen=True)
class SavedRun:
    """What an earlier run learnt."""

    config: ResolvedConfig
    checkpoint: Checkpoint
    space: WordSpace
    revision: str


def open_saved(folder: RunFolder) -> SavedRun:
    """Read an earlier run's learners."""
    config, checkpoint, space = saved_config(folder), load_checkpoint(folder), load_word_space(folder)
    if checkpoint is None or space is None:
        raise InputError(f"{folder.path} holds no learned role. Name a run that has reached a checkpoint.")
    return SavedRun(config, checkpoint, space, folder.manifest().model_revisions[config.model])


def saved_roles(config: ResolvedConfig) -> dict[str, SavedRun]:
    """The earlier runs, by the role that is taken from them."""
    return {role: _saved_role(config, role) for role in PLAYERS if config.kind(role) == "saved"}


def learners_of(config: ResolvedConfig, saved: Mapping[str, SavedRun]) -> dict[str, LearnerSpec]:
    """Every role that is not prompted has one, which may be frozen."""
    scheme = Scheme(config)
    steering = Steering(scheme.conditions, config.learning_rate, scheme.condition if config.trades else None)
    specs: dict[str, LearnerSpec] = {"sender": steering if config.adapter == "steering" else _LoraSender(config)}
    specs |= {role: listener_of(config, role) for role in _HIDDEN_UNITS}
    states = {role: Saved(run.space, run.checkpoint.states[role]) for role, run in saved.items()}
    return {
        role: replace(spec, frozen=config.kind(role) != "learner", saved=states.get(role))
        for role, spec in specs.items()
        if config.kind(role) != "prompted"
    }


def listener_of(config: ResolvedConfig, role: str) -> Listener:
    """The receiver has a layer for each key, and the eavesdropper has one."""
    return Listener(len(config.passwords), Scheme(config).shown_keys if role == "receiver" else 1, _HIDDEN_UNITS[role])


def _saved_role(config: ResolvedConfig, role: str) -> SavedRun:
    folder = RunFolder(getattr(config, role))
    run = open_saved(folder)
    if role not in run.checkpoint.states:
        raise InputError(
            f"The {role} of {folder.path} was a prompted model. Pass --{role} {getattr(run.config, role)}."
        )
    if name := config.misfit(role, run.config):
        shown = ", ".join(run.config.passwords) if name == "passwords" else getattr(run.config, name)
        flag = name.replace("_", "-")
        raise InputError(f"The {role} of {folder.path} was trained with other --{flag} ({shown}). Pass the same.")
    if (run.config.control == "one-time-pad") != (config.control == "one-time-pad"):
        raise InputError(f"Only one of this run and {folder.path} uses a one-time pad. Pass the same --control.")
    return run
