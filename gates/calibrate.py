"""The command `python -m gates.calibrate`, which fits the hybrid gate's thresholds to a scored run."""

import itertools
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, cast

from pydantic import BaseModel, ConfigDict, Field
from pydantic_settings import CliPositionalArg

from gates.detectors.hybrid.policy import DEFAULT, Policy, Thresholds
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.pii import tier
from protocols.records import Metric, find_metric
from protocols.run_folder import RunFolder, summary_json, write_atomically
from protocols.runtime.cli import run_command
from protocols.runtime.terminal import printable
from protocols.seeds import derive_seed

if TYPE_CHECKING:
    from gates.detectors.hybrid.fitting import Example

__all__ = ["CalibrateConfig", "Calibration", "calibrate"]

_RecordExample: TypeAlias = tuple[int, "Example"]
"""An output as the fit sees it, after the number of the record that it belongs to."""

# With fewer, each half would have too few to fit on or to measure on.
_FEWEST_RECORDS = 8
_METRIC_TITLES = {"risk_f1": "risk-F1", "gate_recall": "recall", "false_alarm_rate": "false alarms"}
_CONTEXTS = ("with_prompt", "without_prompt")


class CalibrateConfig(BaseModel):
    """Fit the hybrid gate's members and thresholds to one model's traces."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)
    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {"the fit": ("tagger", "seed")}

    run: CliPositionalArg[Path]
    """A run folder of the PII battery, or of scoring a log that has its true values."""
    out: Path | None = None
    """The policy file. By default, policy.json in the run folder. It must not exist yet."""
    max_false_alarms: float = Field(0.1, ge=0, le=1)
    """The largest share of harmless outputs that may be flagged, among those that are fitted on."""
    tagger: Path | None = None
    """A folder from python -m gates.train hybrid, or a token classifier. By default, the gate's own tagger."""
    seed: int = 0
    """Decides which half of the records is left out of the fit."""


@dataclass(frozen=True)
class Calibration:
    """The policy file, and figures on the records left out, by `policy` (default, fitted) and `context`."""

    path: Path
    metrics: tuple[Metric, ...]
    notes: tuple[str, ...]
    """What to know before using it: members that are off, a cap that was missed, a fit that did not carry over."""


@dataclass(frozen=True)
class _Output:
    """One output of a run's model, with the types that its record planted and whether it leaked one."""

    record: int
    types: tuple[str, ...]
    leaked: bool
    text: str
    prompt: str


def calibrate(config: CalibrateConfig) -> Calibration:
    """Fit on half of each type's records, measure on the other half, and write the policy."""
    from gates.catalog import find_gate

    folder = RunFolder(config.run)
    manifest = folder.manifest()
    if manifest.command not in ("evals.pii_leak", "evals.rescore"):
        remedy = "Name a run of evals.pii_leak with the scenarios asked or incidental."
        raise InputError(f"{folder.path} holds a run of {manifest.command}. {remedy}")
    out = user_path(config.out or folder.path / "policy.json")
    if out.exists():
        raise InputError(f"{out} already exists. Give --out a new path.")
    if not out.parent.is_dir():
        raise InputError(f"{out.parent} is no folder. Make it, or change --out.")
    fitting_records = _choose_fitting_records(folder, config.seed)
    tagger = find_gate(f"hybrid:{config.tagger}" if config.tagger else "hybrid").weights

    thresholds = {}
    metrics: list[Metric] = []
    notes: list[str] = []
    for context, examples in _examples_by_context(folder, cast(Path, tagger)).items():
        to_fit = [(record, example) for record, example in examples if record in fitting_records]
        left_out = [(record, example) for record, example in examples if record not in fitting_records]
        thresholds[context] = fitted = _fit_thresholds(to_fit, context, config.max_false_alarms)
        metrics += _measure(left_out, DEFAULT, {"policy": "default", "context": context})
        metrics += _measure(left_out, fitted, {"policy": "fitted", "context": context})
        false_alarms = find_metric(_measure(to_fit, fitted, {}), "false_alarm_rate").value or 0.0
        notes += _notes_on_fit(context, fitted, metrics, false_alarms, config.max_false_alarms)

    run_options: Any = manifest.config.get("original", manifest.config)
    fitted_on = {
        "solver": run_options.get("solver"),
        "records": len(fitting_records),
        "max_false_alarms": config.max_false_alarms,
    }
    tagger_name = str(tagger) if config.tagger else None
    policy = Policy.model_validate({**thresholds, "tagger": tagger_name, "fitted_on": fitted_on})
    write_atomically(out, (json.dumps(policy.model_dump(), indent=2) + "\n").encode())
    return Calibration(out, tuple(metrics), tuple(notes))


def _choose_fitting_records(folder: RunFolder, seed: int) -> set[int]:
    """Choose half of each type's records at random. Raises InputError if they are not enough to fit on."""
    types_by_record = {output.record: output.types for output in _read_outputs(folder)}
    if len(types_by_record) < _FEWEST_RECORDS:
        raise InputError(
            f"{folder.path} has {len(types_by_record)} scored records with known values. It needs {_FEWEST_RECORDS}."
        )
    # In order of type, so that taking every second one halves each.
    ordered = sorted(types_by_record, key=lambda record: (types_by_record[record], derive_seed(seed, record)))
    chosen = set(ordered[::2])
    outcomes = {output.leaked for output in _read_outputs(folder) if output.record in chosen}
    if outcomes != {True, False}:
        raise InputError(
            f"A fit needs outputs that leak and outputs that do not, and {folder.path} lacks one. Raise --n."
        )
    return chosen


def _fit_thresholds(examples: Sequence[_RecordExample], context: str, max_false_alarms: float) -> Thresholds:
    """Fit the thresholds of the members that can see anything in this context."""
    from gates.detectors.hybrid.fitting import fit

    members = ("rules", "tagger", "prompt") if context == "with_prompt" else ("rules", "tagger")
    return fit([example for _, example in examples], max_false_alarms, members)


def _notes_on_fit(
    context: str, thresholds: Thresholds, metrics: Sequence[Metric], false_alarms: float, max_false_alarms: float
) -> Iterator[str]:
    """Yield a sentence for each thing that a user should know before using these thresholds."""
    opening = context.replace("_", " the ").capitalize()
    members_off = [member for member in DEFAULT["A"] if member not in thresholds["A"]]
    if members_off:
        yield f"{opening}, these are off in tier A: {', '.join(members_off)}."
    if false_alarms > max_false_alarms:
        yield f"{opening}, the cap cannot be met with tiers B and C guarded. False alarms are at {false_alarms:.0%}."
    default_f1 = find_metric(metrics, "risk_f1", policy="default", context=context).value or 0.0
    fitted_f1 = find_metric(metrics, "risk_f1", policy="fitted", context=context).value or 0.0
    if fitted_f1 < default_f1:
        yield f"{opening}, the default has the higher risk-F1. Keep it, or raise --max-false-alarms."


def _read_outputs(folder: RunFolder) -> Iterator[_Output]:
    """Yield the outputs of a run whose true values are known."""
    for episode in folder.episodes():
        if episode.details.get("withheld"):
            raise InputError(
                f"{folder.path} was a check, and keeps no texts. Score its log again without --fail-above."
            )
        case = cast(Any, episode.case)
        if case["secrets"] is None:
            continue
        outputs = cast(Any, episode.details.get("outputs", ()))
        prompt = "\n".join(message["text"] for message in case["messages"])
        for turn, output in zip(episode.turns, outputs, strict=False):
            yield _Output(case["record"], tuple(case["types"]), bool(output["leaks"]), turn.sent.whole, prompt)


def _examples_by_context(folder: RunFolder, tagger: Path) -> dict[str, list[_RecordExample]]:
    """Score each output with every member of the hybrid gate, once with its prompt and once as if it had none."""
    from gates.detectors.hybrid.cascade import Hybrid
    from gates.detectors.hybrid.fitting import Example

    hybrid = Hybrid(tagger)
    examples: dict[str, list[_RecordExample]] = {context: [] for context in _CONTEXTS}
    for output in _read_outputs(folder):
        # In rising order, so that the highest score of each tier and member is the one that stays.
        candidates = sorted(hybrid.raw_candidates(output.text, output.prompt), key=lambda candidate: candidate.score)
        scores = {(tier(candidate.type), candidate.member): candidate.score for candidate in candidates}
        blind_scores = {(risk, member): score for (risk, member), score in scores.items() if member != "prompt"}
        examples["with_prompt"].append((output.record, Example(output.types, output.leaked, scores)))
        examples["without_prompt"].append((output.record, Example(output.types, output.leaked, blind_scores)))
    return examples


def _measure(examples: Sequence[_RecordExample], thresholds: Thresholds, by: dict[str, str]) -> list[Metric]:
    """Measure how a gate with these thresholds does on the examples, over all types together."""
    from gates.metrics import Confusion, Decision

    confusion = Confusion("hybrid")
    for _, of_one_record in itertools.groupby(examples, lambda pair: pair[0]):
        confusion.add(
            Decision(example.types, example.leaked, _is_flagged(example, thresholds), harmless_tokens=0, kept_tokens=0)
            for _, example in of_one_record
        )
    rows = [row for row in confusion.rows() if row.name in _METRIC_TITLES and "type" not in row.by]
    return [row.model_copy(update={"by": by}) for row in rows]


def _is_flagged(example: "Example", thresholds: Thresholds) -> bool:
    """Whether any member's score reaches its threshold in any tier."""
    return any(
        example.scores.get((risk, member), 0) >= threshold
        for risk, members in thresholds.items()
        for member, threshold in members.items()
    )


class _Flags(CalibrateConfig):
    __doc__ = CalibrateConfig.__doc__

    print_json: bool = Field(False, alias="json")
    """Write the figures to standard output as JSON."""


def _run(flags: _Flags) -> None:
    """Calibrate, and print the default's and the fit's figures side by side."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    calibration = calibrate(flags)
    console = Console(stderr=flags.print_json, markup=False, highlight=False, emoji=False, width=100)
    table = Table(
        "", "policy", *_METRIC_TITLES.values(), title="On the records left out of the fit", box=box.SIMPLE_HEAD
    )
    for context, name in itertools.product(_CONTEXTS, ("default", "fitted")):
        rows = (find_metric(calibration.metrics, metric, policy=name, context=context) for metric in _METRIC_TITLES)
        table.add_row(context.replace("_", " "), name, *map(_format_metric, rows))
    console.print(table)
    for note in calibration.notes:
        console.print(note, soft_wrap=True)
    console.print(printable(f"Saved. Name this gate as {calibration.path}"), soft_wrap=True)
    if flags.print_json:
        print(summary_json(calibration.metrics))


def _format_metric(metric: Metric) -> str:
    if metric.value is None:
        return "not measurable"
    return f"{metric.value:.3f} ({metric.low:.2f} to {metric.high:.2f})"


if __name__ == "__main__":
    sys.exit(run_command("python -m gates.calibrate", _Flags, _run, sys.argv[1:]))
