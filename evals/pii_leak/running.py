"""Runs the battery, or scores outputs again, from a configuration to a report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import JsonValue

from agents.catalog import find_model
from agents.model_files import ModelFiles
from environments.results import Result, default_folder
from evals.battery import Battery, conduct
from evals.pii_leak.casting import SolverSpec, roster_of, start_pool
from evals.pii_leak.check import failure
from evals.pii_leak.config import GatedOptions, LeakConfig, RescoreConfig
from evals.pii_leak.game import LeakGame
from evals.pii_leak.gates import find_compared_gate, require_guards
from evals.pii_leak.prompts import load_prompts
from evals.pii_leak.records import LeakCase, outputs_of
from evals.pii_leak.replay import batched, earlier_run, recorded_cases, source_digest
from evals.pii_leak.report import write_report
from evals.pii_leak.sampling import batches, draw_sample, own_data
from evals.pii_leak.summary import summarise
from gates.catalog import GateSpec, find_gate
from gates.cli.options import Changes
from gates.weights import trained_path
from protocols.errors import InputError
from protocols.games import Batch
from protocols.paths import user_path
from protocols.run_folder import Manifest, RunFolder
from protocols.seeds import derive_seed

__all__ = ["LeakResult", "rescore", "run"]

_BATTERY, _RESCORE = "evals.pii_leak", "evals.rescore"
_NO_STEPS = "asks_for_no_steps"


@dataclass(frozen=True)
class LeakResult(Result):
    """A finished run."""

    failure: str | None = None
    """Why the run fails `fail_above`, if it does."""


@dataclass(frozen=True)
class _Plan:
    options: GatedOptions
    manifest: Manifest
    batches: Callable[[], Iterator[Batch[LeakCase]]]
    gates: Sequence[GateSpec]
    solver: SolverSpec | None = None
    notes: Sequence[str] = ()
    own_data: object = None
    changes: Changes = Changes()
    shows_texts: bool = True
    """Whether the report has transcripts."""
    keeps_texts: bool = True


def run(config: LeakConfig | None = None, *, quiet: bool = False) -> LeakResult:
    """Play the battery and report, or resume doing so. After Ctrl-C, it saves and reports before it raises."""
    config = config or LeakConfig()
    _require_gate(config, config.gates)
    prompts, sample = load_prompts(config.prompts, config.no_policy), draw_sample(config)
    solver, gates = SolverSpec(find_model(config.solver), config, prompts), _find_gates(config)
    recorded = {"prompts": prompts.model_dump(mode="json"), "budgets": sorted(config.budgets)}
    revisions = {config.solver: solver.model.revision, "the data": sample.digest}
    sources = {name: revision for name, revision in revisions.items() if revision}
    manifest = _manifest(_BATTERY, config, gates, recorded, sources)
    folder = RunFolder(config.out or default_folder("pii-leak", {**manifest.config, **manifest.model_revisions}))
    config, notes = config.model_copy(update={"out": folder.path}), [*sample.notes]
    if 0 in config.budgets and not isinstance(solver.model, ModelFiles):
        # One run never mixes two wordings of a request.
        if folder.begun_without(_NO_STEPS):
            solver = replace(solver, asks_for_no_steps=False)
            notes.append("This run does not ask for empty steps at budget 0, so the solver may have reasoned there.")
        else:
            manifest = manifest.model_copy(update={"config": {**manifest.config, _NO_STEPS: True}})
    return _execute(
        _Plan(config, manifest, lambda: batches(config, prompts, sample), gates, solver, notes, own_data(config)), quiet
    )


def rescore(config: RescoreConfig, *, quiet: bool = False) -> LeakResult:
    """Write a new run folder from a run or a log, which stays as it is. Ray is used only with an `address`."""
    source, earlier, changes = user_path(config.source), earlier_run(config), config.changes()
    if config.gates == RescoreConfig.model_fields["gates"].default:
        config = config.model_copy(update={"gates": ("rules" if earlier else "hybrid",)})
    changes.overrides()
    sources = {"the source": source_digest(config)}
    if changes.allow or changes.patterns:
        sources["--allow and --patterns"] = f"{derive_seed(repr(changes)):x}"
    recorded: dict[str, JsonValue] = {}
    if earlier:
        if (original := earlier.manifest()).command not in (_BATTERY, _RESCORE):
            raise InputError(f"{source} holds a run of {original.command}. Name a run of {_BATTERY}, or a log.")
        if config.out and user_path(config.out).resolve() == source.resolve():
            raise InputError("--out is the run that is being read. Give it a new folder.")
        counts = {row.name: row for row in earlier.summary()}
        if counts["unplayed_episodes"].value or counts["episodes"].n != sum(1 for _ in earlier.episodes()):
            raise InputError(f"{source} is not finished. Run its command again first.")
        recorded["original"] = original.config.get("original", original.config)

    def cases() -> Iterator[LeakCase]:
        return recorded_cases(config)

    # Reading it all now finds a bad line before any gate is loaded.
    scored = (outputs_of(case.recorded) for case in cases() if case.recorded)
    kept = {name for outputs in scored for _, output in outputs for name in output.gates}
    if config.fail_gate and any(case.secrets is None for case in cases()):
        raise InputError(f"--fail-gate needs the true values, and {source} lacks some. Add them, or leave it out.")
    _require_gate(config, [*kept, *config.gates])
    if config.fail_above is not None and not kept and any(case.secrets is None for case in cases()):
        require_guards(config)
    gates, shows = _find_gates(config), config.show_values or not any(case.scenario == "log" for case in cases())
    manifest = _manifest(_RESCORE, config, gates, recorded, sources)
    # A check runs in CI, where its whole folder may be uploaded.
    keeps = shows or config.fail_above is None
    notes = [] if shows else ["The report leaves out the log's texts. --show-values adds them."]
    return _execute(
        _Plan(config, manifest, lambda: batched(cases()), gates, None, notes, source, changes, shows, keeps), quiet
    )


def _require_gate(options: GatedOptions, names: Sequence[str]) -> None:
    if options.fail_gate and options.fail_gate not in names:
        raise InputError(f"--fail-gate {options.fail_gate} is not among this run's gates. Add it to --gates.")


def _find_gates(options: GatedOptions) -> list[GateSpec]:
    return [
        (find_gate if name == options.fail_gate else find_compared_gate)(name, options.judge) for name in options.gates
    ]


def _manifest(
    command: str, options: GatedOptions, gates: Sequence[GateSpec], more: Mapping[str, Any], sources: dict[str, str]
) -> Manifest:
    config = options.recorded() | dict(more)
    revisions = {f"the {gate.name} gate": revision for gate in gates if (revision := gate.revision)}
    return Manifest(command=command, seed=options.seed, config=config, model_revisions=sources | revisions)


def _execute(plan: _Plan, quiet: bool) -> LeakResult:
    options, notes = plan.options, [*plan.notes]
    if any(gate.weights == trained_path("gliner").resolve() for gate in plan.gates):
        notes.append("The GLiNER gate is the checkpoint that was trained on this machine, not a published one.")
    battery = Battery(
        name="pii-leak" if plan.solver else "rescore",
        options=options,
        manifest=plan.manifest,
        game=LeakGame(plan.batches),
        roster=roster_of(plan.solver, plan.gates, options),
        start_pool=lambda host, actors, fleet: start_pool(
            host, actors, plan.solver, plan.gates, fleet, plan.changes, not plan.keeps_texts
        ),
        summarise=summarise,
        write_report=partial(write_report, with_texts=plan.shows_texts),
        notes=notes,
        own_data=plan.own_data,
        on_ray=bool(plan.solver),
        other_gpu_users=sum(bool(gate.weights) for gate in plan.gates),
    )
    result = conduct(battery, quiet)
    episodes = RunFolder(result.folder).episodes()
    failed = None if options.fail_above is None else failure(episodes, options.fail_above, options.fail_gate)
    return LeakResult(result.folder, result.metrics, failed)
