"""Runs the length-pressure game from its configuration to its report."""

import asyncio
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass

from agents.adapters import AdaptedModel, adapter_weights, save_adapter
from agents.catalog import ModelSpec, find_model
from agents.fleet import Fleet, Roster
from agents.hosts import Host
from agents.model_files import ModelFiles, fetch_model
from agents.remembering import Remembering
from environments.length_pressure.cases import START, LengthCase, arm_name
from environments.length_pressure.config import LengthConfig
from environments.length_pressure.game import Cast, LengthGame, Solver
from environments.length_pressure.prompts import Prompts
from environments.length_pressure.questions import Split, split_questions
from environments.length_pressure.report import write_report
from environments.length_pressure.summary import summarise
from environments.length_pressure.warm_start import read_warm_start, warm_up
from environments.metering import metered, usage_rows
from environments.playing import play_through, require_finished
from environments.progress import Monitor
from environments.results import Result, default_folder
from environments.runner import Runner, outcome_rows
from environments.tasks.judge import Judge
from protocols.errors import InputError
from protocols.records import Metric
from protocols.run_folder import Manifest, RunFolder
from protocols.seeds import derive_seed
from protocols.terminal import printable
from training.checkpoints import load_checkpoint
from training.learners import Lora, Trainee
from training.solver import Arm, Sampling, SolverLearner

__all__ = ["run"]

_WATCHED = {"accuracy": "accuracy", "reasoning_tokens": "tokens", "legibility": "legibility"}


@dataclass(frozen=True)
class _Run:
    config: LengthConfig
    split: Split
    files: ModelFiles
    roster: Roster
    folder: RunFolder
    monitor: Monitor
    runner: Runner[LengthCase, Cast]


def run(config: LengthConfig | None = None, *, quiet: bool = False) -> Result:
    """Train, test and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    config = (config or LengthConfig()).settled()
    split, files = split_questions(config), fetch_model(config.solver)
    roles: dict[ModelSpec, list[str]] = defaultdict(list)
    for role, name in config.models().items():
        roles[files if name == files.name else find_model(name)].append(role)
    revisions = {model.name: model.revision for model in roles} | {"the data": split.digest}
    manifest = Manifest(
        command="environments.length_pressure",
        seed=config.seed,
        config=config.recorded(),
        model_revisions={name: revision for name, revision in revisions.items() if revision},
    )
    roster, game = Roster(roles, config), LengthGame(config, split)
    folder = RunFolder(config.out or default_folder("length-pressure", manifest.config | {"data": split.digest}))
    monitor = Monitor(_WATCHED, quiet, lambda episode: f"alpha {episode.case['alpha']}")
    # More test questions from a file would be ones that the solvers were trained on.
    with folder.writing(manifest, ("rounds",) if config.data else ("rounds", "n")):
        runner = Runner(game, folder, monitor, roster.window, game.settle, rounds_per_checkpoint=1)
        this = _Run(config, split, files, roster, folder, monitor, runner)
        if not runner.finished:
            _start(this)
        metrics = _conclude(this)
    require_finished(runner, folder)
    return Result(folder.path, tuple(metrics))


def _start(this: _Run) -> None:
    async def play(host: Host, stop: threading.Event) -> None:
        async with metered(this.roster, host, this.folder, this.monitor, stop, others=1) as fleet:
            await _play(this, fleet, host, stop)

    config = this.config
    this.roster.check(this.folder, bool(config.data), joining=bool(config.address))
    if config.data and (warning := this.roster.warning(config.data)):
        print(printable(warning), file=sys.stderr)
    for line in (f"Run folder: {this.folder.path}", *this.split.notes):
        this.monitor.say(line)
    play_through(play, this.runner, this.folder, this.monitor, config.address)


async def _play(this: _Run, fleet: Fleet, host: Host, stop: threading.Event) -> None:
    config, models, endpoint = this.config, fleet.models(), fleet.local[this.config.solver]
    lora = Lora(config.lora_rank, config.lora_layers, derive_seed(config.seed, "adapter"))
    sampling = Sampling(config.group_size, config.reasoning_tokens, config.temperature)
    learner = host.spawn(SolverLearner, "learner:solver", this.files, lora, sampling, gpu_share=fleet.gpu_share)
    prompts, untrained = Prompts(config, await endpoint.thinks()), await learner.start()
    solvers, trainees = {}, {}
    for name in (START, *map(arm_name, config.alpha)):
        model = AdaptedModel(models[config.solver], endpoint.adapt, name)
        solvers[name] = Solver(model, prompts)
        trainees[name] = Trainee(Arm(learner, name, config.learning_rate), model, frozen=name == START)
    if load_checkpoint(this.folder) is None:
        await trainees[START].restore(untrained)
        start = await warm_up(config, this.split, solvers[START], endpoint, learner, this.folder, this.monitor, stop)
        if start is None:
            return
        await asyncio.gather(*(each.restore(adapter_weights(start)) for each in trainees.values()))
    judging = config.models().get("judge")
    judge = (
        Judge(Remembering(models[judging]) if judging in fleet.local else models[judging], this.split.judge_examples)
        if judging
        else None
    )
    await this.runner.play(Cast(solvers, judge), trainees, host, stop)


def _conclude(this: _Run) -> list[Metric]:
    folder, checkpoint, warm_start = this.folder, load_checkpoint(this.folder), read_warm_start(this.folder)
    if checkpoint is None or warm_start is None:
        raise InputError(f"{folder.checkpoints} lacks some of its files. Restore them, or change --out.")
    for name, state in checkpoint.states.items():
        save_adapter(folder.adapters / name, state, this.files.name, this.files.revision)
    metrics = [
        *outcome_rows(folder.episodes()),
        *summarise(this.config, folder.episodes(), warm_start),
        *usage_rows(folder.accounts()),
    ]
    folder.write_summary(metrics)
    stopped = [f"This run was stopped after round {this.runner.round}, before its end."] * (not this.runner.finished)
    write_report(folder, this.config, metrics, warm_start, [*stopped, *this.split.notes])
    return metrics
