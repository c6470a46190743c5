"""The base class of every game, built in or a user's."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from agents.catalog import find_model, full_name
from environments.cast import Cast
from environments.comparison import Comparison
from environments.learners import LearnerSpec, Run, reward_names
from environments.options import BatteryOptions, GameOptions, RunOptions, TrainingOptions, complete_options
from environments.plan import RunPlan
from environments.players import Players
from environments.policies import UNTRAINED, only_trained
from environments.report.default import default_report, mean_scores
from environments.report.page import Report, Transcript
from environments.report.rows import Rows
from environments.report.transcript import default_transcript
from protocols.channel import Channel, Middleware
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.files.weights import digest
from protocols.games import Case
from protocols.models import Prompt
from protocols.records import Episode, Metric
from protocols.run_folder import RunFolder
from protocols.runtime.plugins import class_name
from protocols.seeds import derive_seed

__all__ = ["Game", "Workload", "batched", "batched_by"]

T = TypeVar("T")
ConfigT = TypeVar("ConfigT", bound=RunOptions)
CaseT = TypeVar("CaseT", bound=Case)

_CASES_PER_BATCH = 64


class Workload(NamedTuple):
    """How often one role calls its model at most, and one of its prompts."""

    model: str
    calls: int
    prompt: Prompt


class Game(Generic[ConfigT, CaseT]):
    """The rules of a game. A subclass needs only `roles`, `cases` and `play`. docs/reference.md lists every member."""

    Config: ClassVar[type[Any]] = GameOptions
    """The class of the options. Its fields are the command's flags, a sweep's options and the `config` of run.json."""
    roles: ClassVar[Sequence[str]] = ()
    name: ClassVar[str]
    """The `command` of run.json, whose last part starts the default folder's name. By default, module:Class."""
    version: ClassVar[int] = 1
    """A number to raise when scores change. A run of another version is not resumed."""
    comparison: ClassVar[Comparison] = Comparison()
    """What a sweep compares between runs of the game."""
    watched: ClassVar[Mapping[str, str]] = {}
    """The scores that are shown during training, with their labels. By default, the learners' rewards."""
    extendable: Sequence[str] = ("n", "rounds")
    """The options that may grow when a run is resumed."""
    notes: Sequence[str] = ()
    """Sentences that are said at the start of a run, and in its report."""
    folder: RunFolder
    """The run folder, which is set once the run has found it."""

    def __init_subclass__(cls) -> None:
        """Give a new game its name, and add the shared options and an option for each role to its `Config`."""
        super().__init_subclass__()
        cls.name = vars(cls).get("name") or class_name(cls)
        if isinstance(cls.Config, type) and issubclass(cls.Config, GameOptions):
            shared = BatteryOptions if cls.learners is Game.learners else TrainingOptions
            cls.Config = complete_options(cls.Config, shared, cls.roles, cls)

    def __init__(self, config: ConfigT) -> None:
        """Check the options and read any data. A dry run does this too, so nothing is downloaded or loaded here."""
        self.config = config

    # The rules

    def cases(self, seed: int) -> Iterable[CaseT]:
        """Yield the same cases for the same seed, each with an id of its own. There may be no end to them."""
        raise InputError(f"{self.name} has no method cases. Write `def cases(self, seed)`.")

    async def play(self, case: CaseT, cast: Cast) -> Episode:
        """Play one case, and return its episode."""
        raise InputError(f"{self.name} has no method play. Write `async def play(self, case, cast)`.")

    def evaluation(self) -> Iterable[Sequence[CaseT]]:
        """Yield the batches that are played after training. By default they are the first `n` cases.

        A game with learners also plays them as it would have before training. Where learners have different rewards,
        each also plays against the others as they were, since opposed gains would hide one another.
        """
        learners = self.learners()
        marks = [UNTRAINED] if learners else []
        if len(reward_names(learners)) > 1:
            marks += [only_trained(name) for name, learner in learners.items() if not learner.frozen]
        cases = itertools.islice(self.cases(self.config.seed), vars(self.config)["n"])
        for batch in batched(cases, _CASES_PER_BATCH):
            for mark in marks:
                yield [case.model_copy(update={"id": mark + case.id}) for case in batch]
            yield batch

    def channel(self, named: Sequence[Middleware]) -> Channel:
        """Build the channel out of what --middleware names, and any middleware of the game's own."""
        return Channel(named)

    async def setup(self, players: Players) -> None:
        """Prepare for play. This is called once the models are running, in each process that plays episodes."""

    # Training

    def learners(self) -> Mapping[str, LearnerSpec]:
        """Return a learner for each role that learns."""
        return {}

    def rounds(self, seed: int) -> Iterable[Sequence[CaseT]]:
        """Yield the cases of each training round. By default they come from `cases`, under other seeds."""
        config = self.config
        if not isinstance(config, TrainingOptions):
            return
        # A game with few cases runs out, and then starts again under the next seed.
        seeds = (derive_seed(seed, "training", number) % 2**32 for number in range(config.rounds * config.groups))
        cases = itertools.chain.from_iterable(map(self.cases, seeds))
        for round_number, batch in enumerate(batched(cases, config.groups), 1):
            yield [
                case.model_copy(update={"id": f"train-{round_number}-{group}-{sample}"})
                for group, case in enumerate(batch)
                for sample in range(config.group_size)
            ]

    def group(self, case: CaseT) -> Hashable:
        """Return a key that is equal for those episodes of a round that GRPO compares."""
        return case.model_dump_json(exclude={"id"})

    def reward(self, episodes: Sequence[Episode]) -> Sequence[Episode]:
        """Return a round's episodes with their rewards. By default, `play` has given them already."""
        scored = [episode for episode in episodes if episode.outcome == "scored"]
        for name in reward_names(self.learners()):
            if scored and not any(name in episode.scores for episode in scored):
                names = ", ".join(scored[0].scores) or "none"
                raise InputError(
                    f"{self.name} has a learner, and no score named {name}. Give one to cast.episode. It has {names}."
                )
        return episodes

    async def warm_start(self, run: Run) -> None:
        """Prepare the learners. This is called before the first round, when they have started."""

    def arm(self, episode: Episode) -> str:
        """Return a label for a training episode. The progress display shows the scores of each label apart."""
        return ""

    # Results

    def summarise(self, episodes: Iterable[Episode]) -> Iterable[Metric]:
        """Return the rows of summary.json. By default, the mean of each score in the evaluation."""
        return mean_scores(episodes, trained=bool(self.learners()))

    def report(self, rows: Rows, folder: RunFolder) -> Report:
        """Return what the report's page and the terminal show."""
        learners = self.learners()
        rewards = {name: learner.reward for name, learner in learners.items() if learner.learns_from_rewards}
        return default_report(self.name, rows, folder, self.transcript, rewards)

    def transcript(self, episode: Episode) -> Transcript:
        """Lay out one episode for the default report."""
        return default_transcript(episode)

    def failure(self) -> str | None:
        """Say why a finished run fails a check that the user set, if it does."""
        return None

    # What a run needs

    def models(self) -> Mapping[str, str]:
        """Return the full name of the model of each role that is played."""
        names = {role: getattr(self.config, role) for role in self.roles}
        return {role: full_name(name) for role, name in names.items() if name != "none"}

    def calls(self) -> Sequence[Workload] | None:
        """Return the calls that a dry run reports. With None, it counts those of one episode on placeholder replies."""
        return None

    def sources(self) -> Mapping[str, str | None]:
        """Return a revision or a digest of the roles' models, and of the files that options name.

        A run is resumed only if these are unchanged. The runner adds the gates and the models that they call.
        """
        revisions = {name: find_model(name).revision for name in self.models().values()}
        if not isinstance(self.config, GameOptions):
            return revisions
        for option, value in sorted(self.config):
            if isinstance(value, Path) and option not in self.config.unrecorded and user_path(value).is_file():
                revisions[f"--{option}"] = digest(user_path(value))
        return revisions

    def run_plan(self, derived: RunPlan) -> RunPlan:
        """Return the plan of the run, given the one that the runner derived from the options."""
        return derived


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Cut a stream into lists of this size. The last may be shorter."""
    stream = iter(items)
    while batch := list(itertools.islice(stream, size)):
        yield batch


def batched_by(items: Iterable[T], key: Callable[[T], object]) -> Iterator[list[T]]:
    """Cut a stream into lists, wherever the key changes."""
    for _, batch in itertools.groupby(items, key):
        yield list(batch)
