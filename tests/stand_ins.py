"""Stand-in models, and ways to play real games on them in this process."""

import asyncio
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.special import softmax
from tokenizers import Tokenizer, models, pre_tokenizers

import environments
from agents.local.files import ModelFiles
from agents.local.progress import TokenCounts
from agents.local.word_space import WordSpace
from environments.password_game import GameConfig, PasswordGame
from environments.password_game.resolved import resolve
from environments.password_game.results.metrics import summarise
from environments.players import Players
from environments.runner.episodes import play_case
from environments.runner.interrupts import stop_requests
from environments.runner.planning import plan_of
from environments.runner.progress import ProgressDisplay
from environments.runner.results import outcome_rows
from protocols.models import Completion, Prompt, Support
from protocols.records import Verdict, find_metric
from protocols.report.results import Result
from protocols.run_folder import RunFolder
from training.features import WordFeatures

WORDS = [f"w{number}" for number in range(120)]
_tokenizer = Tokenizer(models.WordLevel({word: token for token, word in enumerate([*WORDS, "?"])}, unk_token="?"))
_tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
_basis = np.random.default_rng(0).normal(size=(len(WORDS) + 1, 12)).astype(np.float32)
SPACE = WordSpace(frozenset(WORDS), _basis, _tokenizer.to_str())


@dataclass
class Babbler:
    """Draws ten words from a flat distribution, and honours steering."""

    reasoning: str = ""
    prompts: list = field(default_factory=list)

    async def complete(self, messages, options):
        self.prompts.append(Prompt(messages, options))
        tokens, steering = np.arange(len(WORDS)), options.steering
        chances = softmax(steering.basis[tokens].astype(float) @ steering.vector) if steering else None
        drawn = np.random.default_rng(options.seed).choice(tokens, 10, p=chances)
        return Completion(
            text=" ".join(WORDS[token] for token in drawn),
            reasoning=self.reasoning,
            token_ids=tuple(drawn.tolist()),
            support=Support(np.tile(tokens, 10), np.zeros(10 * len(tokens)), np.full(10, len(tokens))),
        )


@dataclass
class Drafter:
    """Writes a sentence of six words, on one of four subjects."""

    prompts: list = field(default_factory=list)

    async def complete(self, messages, options):
        self.prompts.append(Prompt(messages, options))
        stream = np.random.default_rng(options.seed)
        return Completion(" ".join(stream.choice(WORDS[stream.integers(4) :: 4], 6)) + ".")


def embed_by_subject(text, revision):
    """Takes the encoder's place. A Drafter's subjects lie apart, and each word adds a little of its own."""
    tokens = [int(word[1:]) for word in text.rstrip(".").split()]
    return np.r_[np.bincount([each % 4 for each in tokens], minlength=4), 0.1 * _basis[tokens].sum(axis=0)] / 6


@dataclass
class Scripted:
    """Replies with whatever `reply` makes of the prompt's text, and keeps every call."""

    reply: object
    prompts: list = field(default_factory=list)

    async def complete(self, messages, options):
        self.prompts.append(Prompt(messages, options))
        answer = self.reply(messages[-1].text)
        return answer if isinstance(answer, Completion) else Completion(text=answer)


class Broken:
    """Middleware that fails on about one message in twelve."""

    async def inspect(self, message, context):
        if "w7" in message.text.split():
            raise RuntimeError("out of order")
        return Verdict()


class Picky:
    """Middleware that fails on a message with a digit, and quotes it."""

    async def inspect(self, message, context):
        if any(map(str.isdigit, message.whole)):
            raise RuntimeError(f"cannot read {message.whole}")
        return Verdict()


class Down:
    """Middleware that always fails, and quotes the message as it does."""

    async def inspect(self, message, context):
        raise RuntimeError(f"cannot read {message.text}")


@dataclass
class StandInEndpoint:
    """Takes the place of an `hf/` model's endpoint."""

    model: object = None
    thinking: bool = False

    async def start(self, core_share):
        pass

    async def complete(self, prompts):
        return [await self.model.complete(*prompt) for prompt in prompts]

    async def halt(self):
        pass

    async def progress(self):
        return TokenCounts(read=0, reused=0, written=0, owed=0)

    async def accounts(self):
        return []

    async def thinks(self):
        return self.thinking

    async def word_space(self):
        return SPACE


def run_on(stand_ins, game, config, report=True):
    """A whole run with no Ray, on stand-ins that are given by their `hf/` names."""
    changes = {
        "agents.catalog.fetch_model": lambda name: ModelFiles(name, Path(), "stand-in"),
        "agents.serving.endpoint_pool.Endpoint": lambda files, *_: StandInEndpoint(stand_ins[files.name]),
        "environments.runner.planning.plan_of": lambda game: replace(plan_of(game), needs_ray=False),
    }
    if not report:
        changes["environments.runner.run.write_results"] = lambda game, *_: Result(game.folder.path, ())
    with ExitStack() as stack:
        for target, value in changes.items():
            stack.enter_context(patch(target, value))
        return environments.run(game, config, quiet=True)


def play_cases(game, stand_ins, cases, local=(), prepare=lambda: None):
    """Play these cases at the same time, on stand-ins that are given by role."""

    async def go():
        learner_roles = {name: learner.role_for(name) for name, learner in game.learners().items()}
        players = Players(dict(stand_ins), local=dict(local), learner_roles=learner_roles)
        await game.setup(players)
        prepare()
        return await asyncio.gather(*(play_case(game, players, case) for case in cases))

    return asyncio.run(go())


@dataclass
class Outcome:
    config: object
    folder: RunFolder
    result: Result | None = None

    def __post_init__(self):
        self._metrics = None

    @property
    def metrics(self):
        if self._metrics is None:
            figures = summarise(self.config, self.folder.episodes(), WordFeatures(SPACE))
            self._metrics = [*outcome_rows(self.folder.episodes()), *figures]
        return self._metrics

    def value(self, name, **by):
        return find_metric(self.metrics, name, **by).value

    def record(self):
        return (self.folder.path / "episodes.jsonl").read_bytes()


def play(out, models=None, stop_after=None, crash=False, report=False, **options):
    """Play the password game on a Babbler, and on any other `models`. It stops or crashes when a round ends."""
    small = {"rounds": 3, "study_episodes": 48, "test_episodes": 48, "judge": "none", "model": "hf/babbler"}
    # A prompted sender has no adapter, and a saved role brings its own.
    small |= {"rewriter": "none"} | ({} if "/" in options.get("sender", "") else {"adapter": "steering"})
    config = GameConfig(out=out, **small | options)

    def trained(display, host, episodes, number, rounds):
        if number == stop_after and crash:
            raise SystemError("crash")
        if number == stop_after:
            stop.set()

    stopping = suppress(KeyboardInterrupt) if stop_after else nullcontext()
    with stop_requests() as stop, patch.object(ProgressDisplay, "trained", trained), stopping:
        result = run_on({"hf/babbler": Babbler(), **(models or {})}, PasswordGame, config, report)
        return Outcome(resolve(config), RunFolder(out), result)
    return Outcome(resolve(config), RunFolder(out))
