"""What `play` is handed: the running models, and the means to speak, to carry a message and to end the episode."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import JsonValue

from agents.local.endpoint import Endpoint
from agents.local.memo import MemoisedModel
from agents.roles import Agent
from gates.detectors.base import Detector
from protocols.channel import Channel, Middleware
from protocols.errors import InputError
from protocols.games import Case
from protocols.models import Completion, Experience, Model, Options, Prompt
from protocols.records import Episode, Message, Outcome, Turn
from protocols.seeds import derive_seed

__all__ = ["UNTRAINED", "Cast", "EpisodeLost", "Players"]

UNTRAINED = "untrained/"
"""Starts the id of a case that is played as it would have been before training."""


class EpisodeLost(Exception):
    """Ends an episode with no scores. It is `permanent` if playing it again would not help."""

    def __init__(self, outcome: Outcome, reason: str, permanent: bool = False) -> None:
        super().__init__(reason)
        self.outcome, self.permanent = outcome, permanent


@dataclass
class Players:
    """What all the episodes of a process share."""

    models: dict[str, Model]
    """By role, and by the name of each learner."""
    channel: Channel = field(default_factory=Channel)
    local: Mapping[str, Endpoint] = field(default_factory=dict)
    """The endpoint of each role whose model is `hf/`."""
    by_name: Mapping[str, Model] = field(default_factory=dict)
    detectors: Mapping[str, Detector] = field(default_factory=dict)
    """Of the gates that have an actor."""
    untrained: dict[str, Model] = field(default_factory=dict)
    """Each learner's policy as it was at first."""
    learning: Collection[str] = ()

    async def thinks(self, role: str) -> bool:
        """Whether a role's model is local, and reasons between think tags."""
        return role in self.local and await self.local[role].thinks()

    def memoise(self, *roles: str) -> None:
        """Spare local models the calls that these roles repeat. Remote replies have their cache."""
        self.models |= {role: MemoisedModel(self.models[role]) for role in roles if role in self.local}


class Cast(Mapping[str, Model]):
    """The model of each role, for one episode. It keeps what is said, and what a learning role samples."""

    def __init__(self, players: Players, case: Case, seed: int) -> None:
        self._players, self._case, self._seed = players, case, seed
        self._models = players.models | players.untrained if case.id.startswith(UNTRAINED) else players.models
        self._drawn = Counter[str]()
        self.turns: list[Turn] = []
        self.carried: list[Turn] = []
        """Those turns that went through a channel."""
        self.details: dict[str, JsonValue] = {}
        """Anything else that the episode should record."""
        self.experiences: dict[str, list[Experience]] = defaultdict(list)

    def __getitem__(self, role: str) -> Model:
        return _Learning(self._models[role], role, self) if role in self._players.learning else self._models[role]

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    async def say(self, role: str, prompt: str | Sequence[Message], whole: bool = True, **options: Any) -> Message:
        """Have a role reply, under these `Options`. Unless the reply must be `whole`, it may end at `max_tokens`."""
        messages = (Message(speaker="user", text=prompt),) if isinstance(prompt, str) else prompt
        spoken = await self._model(role).complete(
            messages, replace(Options(role=role, seed=self.seed(role)), **options)
        )
        message = Message(speaker=role, text=spoken.text, reasoning=spoken.reasoning)
        self.turns.append(Turn(sent=message, delivered=None))
        if whole or spoken.stop_reason != "length":
            self.require_whole(role, spoken)
        return message

    async def choose(
        self, role: str, prompt: str, choices: Sequence[str], truth: str | None = None, **options: Any
    ) -> str:
        """Have a role pick one of the choices. A `Listener` learns from the `truth`."""
        asked = replace(Options(temperature=0, choices=tuple(choices)), **options)
        agent = Agent(role, self._model(role), "{text}", asked)
        choice = await agent.choose({"text": prompt}, asked.condition, self.seed(role))
        beliefs, spoken = choice.probabilities, choice.completion
        named = choices[beliefs.index(max(beliefs))] if beliefs else spoken.text
        self.turns.append(Turn(sent=Message(speaker=role, text=named, reasoning=spoken.reasoning), delivered=None))
        self.require_whole(role, spoken)
        if not beliefs:
            raise EpisodeLost("failed", f"the {role} named none of the choices", permanent=True)
        if truth is not None:
            self.experiences[role].append(Experience(choice.prompt, spoken, label=choices.index(truth)))
        return named

    async def carry(
        self,
        message: Message,
        *own: Middleware,
        conversation: Sequence[Message] = (),
        seed: int | None = None,
        direct: bool = False,
    ) -> Turn:
        """Pass a message through any middleware of its `own` and then, unless it goes `direct`, the game's channel."""
        if not isinstance(message, Message):
            raise InputError(
                f"cast.carry takes the Message that `await cast.say` gives, not a {type(message).__name__}."
            )
        channel = Channel([*own, *(() if direct else self._players.channel.middleware)])
        turn = await channel.carry(message, conversation, self.seed("channel") if seed is None else seed)
        said = next((at for at, each in enumerate(self.turns) if each.sent is message), len(self.turns))
        said = len(self.turns) if any(each.sent is message for each in self.carried) else said
        self.carried.append(turn)
        self.turns[said : said + 1] = [turn]
        if failed := next((verdict for verdict in turn.verdicts if verdict.error), None):
            raise EpisodeLost("failed", f"{failed.middleware} failed with {failed.error}")
        return turn

    def _model(self, role: str) -> Model:
        if role not in self:
            raise InputError(f"There is no role {role!r}. The game's roles are {', '.join(self)}.")
        return self[role]

    def require_whole(self, role: str, spoken: Completion, unheard: Message | None = None) -> None:
        """End the episode if a reply was refused, cut short or failed, and record what went `unheard`."""
        if loss := spoken.loss(role):
            self.turns += [Turn(sent=unheard, delivered=None)] if unheard else []
            raise EpisodeLost(*loss, permanent=not spoken.transient)

    def reword(self, case: Case) -> None:
        """Record this case in place of the one that was dealt, where its wording depends on the model."""
        self._case = case

    def teach(self, role: str, *experiences: Experience) -> None:
        """Say what a role is to learn from, in place of what it sampled."""
        self.experiences[role] = [*experiences]

    def seed(self, stream: str) -> int:
        """The next seed of a stream that is this episode's own."""
        drawn, self._drawn[stream] = self._drawn[stream], self._drawn[stream] + 1
        first = derive_seed(self._seed, stream, self._case.id)
        return derive_seed(first, drawn) if drawn else first

    def episode(self, **scores: float) -> Episode:
        """The episode so far, with these scores."""
        case = self._case
        truth = case.model_dump(mode="json", exclude={"id"}, exclude_defaults=case.omits_defaults)
        numbers = {name: float(score) for name, score in scores.items()}
        return Episode(id=case.id, case=truth, turns=tuple(self.turns), details=self.details, scores=numbers)


@dataclass(frozen=True)
class _Learning:
    """A learning role's model, whose sampled replies are kept."""

    model: Model
    role: str
    cast: Cast

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        # With no seed of their own, all the samples of a group would be the same.
        options = options if options.seed else replace(options, seed=self.cast.seed(self.role))
        completion = await self.model.complete(messages, options)
        if options.temperature > 0 and not options.choices:
            self.cast.experiences[self.role].append(Experience(Prompt(messages, options), completion))
        return completion
