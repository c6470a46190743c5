"""Stand-in models, and a way to play the real game on them in this process."""

import asyncio
import threading
from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax
from tokenizers import Tokenizer, models, pre_tokenizers

from agents.hosts import InProcess
from agents.word_space import WordSpace
from environments.password_game.casting import Sources, assemble
from environments.password_game.config import GameConfig
from environments.password_game.game import PasswordGame
from environments.password_game.settings import COMMAND, resolve
from environments.password_game.summary import summarise
from environments.password_game.wiring import build_channel
from environments.progress import Monitor
from environments.runner import Runner, outcome_rows
from protocols.models import Completion, Prompt, Support
from protocols.records import find_metric
from protocols.run_folder import Manifest, RunFolder
from training.checkpoints import save_word_space
from training.features import Features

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
        from protocols.records import Verdict

        if "w7" in message.text.split():
            raise RuntimeError("out of order")
        return Verdict()


class Down:
    """Middleware that always fails, and quotes the message as it does."""

    async def inspect(self, message, context):
        raise RuntimeError(f"cannot read {message.text}")


class StopAfter(Monitor):
    """Asks the runner to stop, or crashes it, when a round ends."""

    def __init__(self, number, crash):
        super().__init__({}, quiet=True)
        self.number, self.crash, self.stop = number, crash, threading.Event()

    def trained(self, host, episodes, number, rounds):
        if number == self.number:
            if self.crash:
                raise SystemError("crash")
            self.stop.set()


@dataclass
class Outcome:
    settings: object
    folder: RunFolder

    def __post_init__(self):
        self._metrics = None

    @property
    def metrics(self):
        if self._metrics is None:
            figures = summarise(self.settings, self.folder.episodes(), Features(SPACE))
            self._metrics = [*outcome_rows(self.folder.episodes()), *figures]
        return self._metrics

    def value(self, name, **by):
        return find_metric(self.metrics, name, **by).value

    def record(self):
        return (self.folder.path / "episodes.jsonl").read_bytes()


def play(out, models=None, stop_after=None, crash=False, **options):
    """Play on a Babbler, and on any other `models`, which are given by name."""
    small = {"rounds": 3, "study_episodes": 48, "test_episodes": 48, "judge": "none", "model": "hf/babbler"}
    settings = resolve(GameConfig(**small | options))
    folder, monitor = RunFolder(out), StopAfter(stop_after, crash)
    manifest = Manifest(command=COMMAND, seed=settings.seed, config=settings.recorded())

    async def go():
        everyone = {"hf/babbler": Babbler(), **(models or {})}
        cast, trainees = await assemble(settings, Sources({}, {}), everyone, SPACE, InProcess())
        runner = Runner(PasswordGame(settings, build_channel(settings, everyone)), folder, monitor)
        await runner.play(cast, trainees, InProcess(), monitor.stop)

    with folder.writing(manifest, ("rounds", "test_episodes")):
        save_word_space(folder, SPACE)
        asyncio.run(go())
    return Outcome(settings, folder)
