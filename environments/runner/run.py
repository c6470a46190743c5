"""The life cycle of a run: find its folder, start its players, play what is not on record, and report."""

import sys
import threading
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agents.catalog import ModelSpec, find_model
from agents.cluster import ray_cluster
from agents.local.files import ModelFiles
from agents.serving.endpoint_pool import shared_pool
from agents.serving.endpoints import EndpointPlan, Endpoints
from agents.serving.hosts import Host, InProcess, RayHost
from environments.game import Game
from environments.learners import Run, reward_names
from environments.options import BatteryOptions, RunOptions
from environments.plan import RunPlan
from environments.players import Players
from environments.runner.batches import trains
from environments.runner.episodes import play_case, start_gates, start_players
from environments.runner.eval_actors import EvalActor, EvalPool
from environments.runner.interrupts import dropped_at, stop_requests
from environments.runner.loop import Runner
from environments.runner.planning import build_game, fetch_and_plan, find_folder
from environments.runner.progress import ProgressDisplay
from environments.runner.results import stopped_at, training_failure, write_results
from environments.runner.usage import limit_reached, metered
from protocols.errors import ActorLost, CostLimitReached, Halted, RunError
from protocols.report.results import Result
from protocols.run_folder import RunFolder
from protocols.runtime.blocking import run_blocking
from protocols.runtime.imports import collector_slowed
from protocols.runtime.terminal import printable

__all__ = ["run"]

# A sweep plays runs on several threads, and matplotlib can only draw for one at a time.
_REPORTING = threading.Lock()


def run(game: type, config: RunOptions | None = None, *, quiet: bool = False) -> Result:
    """Train, evaluate and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    rules = build_game(game, config)
    plan, manifest = fetch_and_plan(rules)
    folder = find_folder(rules, manifest)
    rules.folder = folder
    models = {role: find_model(name) for role, name in plan.models.items()}
    endpoint_plan = _plan_endpoints(rules, models)
    watched = rules.watched or {name: name for name in reward_names(rules.learners())}
    display = ProgressDisplay(watched, quiet, rules.arm)

    with folder.writing(manifest, rules.extendable), collector_slowed():
        runner = Runner(rules, folder, display, endpoint_plan.window(), bool(endpoint_plan.remote))
        if not runner.finished:
            _UnfinishedRun(rules, plan, models, endpoint_plan, folder, display, runner).play()
        with _REPORTING:
            result = write_results(rules, models, folder, runner)
    if runner.out_of_money:
        raise limit_reached(folder)
    if not runner.finished:
        remedy = f"See {folder.report}, or run the same command to resume."
        raise KeyboardInterrupt(f"{stopped_at(runner)}, and saved. {remedy}")
    return replace(result, failure=training_failure(rules, runner) or rules.failure())


def _plan_endpoints(game: Game[Any, Any], models: dict[str, ModelSpec]) -> EndpointPlan:
    """Plan one endpoint for each model. It is shared by the roles that call it, and named for them."""
    # A role whose learner is a `Listener` is played by a small classifier, which never calls the role's model.
    listeners = {name for name, learner in game.learners().items() if not learner.rewarded}
    callers: dict[ModelSpec, list[str]] = defaultdict(list)
    for key, model in models.items():
        roles = callers[model]
        role = key.partition(":")[0]
        if key not in listeners and role not in roles:
            roles.append(role)
    return EndpointPlan(dict(callers), game.config, batchwise=trains(game))


@dataclass(frozen=True)
class _UnfinishedRun:
    """A run that has cases left. It starts Ray, the endpoints and the learners, and has the runner play on them."""

    game: Game[Any, Any]
    plan: RunPlan
    models: dict[str, ModelSpec]
    endpoint_plan: EndpointPlan
    folder: RunFolder
    display: ProgressDisplay
    runner: Runner

    def play(self) -> None:
        """Play until the run ends or is stopped. Raises if it is stopped before there is anything to report."""
        plan = self.plan
        address = self.game.config.address
        self.endpoint_plan.check(self.folder, bool(plan.private or plan.own_data), joining=bool(address))
        if plan.own_data and (warning := self.endpoint_plan.warning(plan.own_data)):
            print(printable(warning), file=sys.stderr)
        for line in (f"Run folder: {self.folder.path}", *self.game.notes):
            self.display.say(line)

        if plan.needs_ray or address:
            with ray_cluster(address) as cluster, stop_requests() as stop:
                self.display.announce(cluster)
                self._play_on_ray(stop)
        else:
            with stop_requests() as stop:
                run_blocking(self._play_on(InProcess(), stop))

        if self.runner.changed and self.runner.recorded:
            return
        if self.runner.out_of_money:
            raise limit_reached(self.folder)
        if self.runner.changed:  # Later cases were saved, but the record cannot begin until the first has ended.
            raise KeyboardInterrupt("Stopped, and saved. Run the same command to resume.")
        raise KeyboardInterrupt("Stopped before any episode was played. Run the same command to resume.")

    def _play_on_ray(self, stop: threading.Event) -> None:
        """Play on Ray actors, and start them again if one dies.

        If the run gets no further than the last time that one died, it is the work that kills them, and the run stops.
        """
        furthest = None
        while True:
            try:
                with RayHost(self.folder.path.resolve().name) as host:
                    return run_blocking(self._play_on(host, stop))
            except ActorLost as lost:
                # If the actor's node is going down, its endpoints will die next. So end all that a sweep shares.
                if pool := shared_pool():
                    run_blocking(pool.keep_only(models=()))
                reached = (self.runner.round, self.runner.evaluated)
                if furthest and reached <= furthest:
                    raise RunError(
                        f"{lost}, and the same work has failed before, perhaps for lack of memory. "
                        "Run the same command to resume."
                    ) from lost
                furthest = reached
                self.display.say(f"{lost}. Starting the actors again.")
                self.runner.rewind()

    async def _play_on(self, host: Host, stop: threading.Event) -> None:
        """Play on this host. A halt, by the user or at the cost limit, is no error."""
        try:
            await self._start_and_play(host, stop)
        except Halted as halt:
            self.runner.out_of_money = isinstance(halt, CostLimitReached)

    async def _start_and_play(self, host: Host, stop: threading.Event) -> None:
        """Start the endpoints and the gates, and play on eval actors if the game has them, or else in this process."""
        game = self.game
        gates = self.plan.gate_specs
        adapted_roles = {learner.role_for(name) for name, learner in game.learners().items() if learner.adapts}
        other_gpu_users = len(adapted_roles) + sum(bool(gate.weights) for gate in gates)
        # The window is how many cases are under way at once, and a GPU takes more.
        self.runner.window = self.endpoint_plan.window(on_gpu=any(host.gpus() or ()))
        # These import their libraries while the models load.
        actors = [host.spawn(EvalActor, f"eval:{number}") for number in range(_count_eval_actors(game, host))]
        shares = self.plan.core_shares
        async with metered(
            self.endpoint_plan, host, self.folder, self.display, stop, shares, other_gpu_users
        ) as endpoints:
            async with dropped_at(stop):
                detectors = await start_gates(gates, host, endpoints)
            names = {role: model.name for role, model in self.models.items()}
            make_players = partial(start_players, names, endpoints, detectors, self.plan.middleware)
            if not actors:
                await self._play_here(make_players(game), endpoints, host, stop)
                return
            pool = EvalPool(actors, endpoints.cases_per_call)
            # The eval actors' processes then yield the CPU to a remote endpoint's, which must keep its requests going.
            low_priority = bool(endpoints.remote) and not isinstance(host, InProcess)
            async with dropped_at(stop):
                await pool.start(game, make_players, low_priority)
            await self.runner.play(pool.play, {}, host, stop)

    async def _play_here(self, players: Players, endpoints: Endpoints, host: Host, stop: threading.Event) -> None:
        """Start any learners, set the game up, and play its episodes in this process."""
        try:
            # A stop cancels local work at once. Remote calls are paid for, and so are left to finish.
            async with nullcontext() if endpoints.remote else dropped_at(stop):
                started = await self._start_learners(players, endpoints, host, stop)
                await self.game.setup(players)
            if not started.resuming:
                await self.game.warm_start(started)
        except Halted:
            self.folder.keep()  # It may hold a warm start, and a new folder with no episode would be emptied.
            raise
        if not stop.is_set():
            await self.runner.play(partial(play_case, self.game, players), started.trainees, host, stop)

    async def _start_learners(self, players: Players, endpoints: Endpoints, host: Host, stop: threading.Event) -> Run:
        """Start each learner, and have its policy play under its name."""
        started = Run(
            seed=self.game.config.seed,
            folder=self.folder,
            host=host,
            display=self.display,
            stop=stop,
            players=players,
            files={role: model for role, model in self.models.items() if isinstance(model, ModelFiles)},
            gpu_share=endpoints.gpu_share,
            resuming=self.runner.resuming,
        )
        learners = self.game.learners()
        for name, learner in learners.items():
            trainee, policy, untrained = await learner.start(name, started)
            started.trainees[name] = trainee
            players.models[name] = policy
            players.untrained[name] = untrained
            players.learner_roles[name] = learner.role_for(name)
            if learner.saved:
                await trainee.restore(learner.saved.state)
        players.learning = {name for name, learner in learners.items() if learner.learns_from_rewards}
        return started


def _count_eval_actors(game: Game[Any, Any], host: Host) -> int:
    """Return how many eval actors play the game.

    There are none for a game that learns, or for one from a script or a notebook, which no actor could import.
    """
    if not isinstance(game.config, BatteryOptions) or game.learners() or type(game).__module__ == "__main__":
        return 0
    return 1 if isinstance(host, InProcess) else game.config.eval_actors
