"""The command `python -m gates.calibrate`."""

import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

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

_FEWEST_RECORDS = 8
_SHOWN = {"risk_f1": "risk-F1", "gate_recall": "recall", "false_alarm_rate": "false alarms"}
_CONTEXTS = ("with_prompt", "without_prompt")


class CalibrateConfig(BaseModel):
    """Fit the hybrid gate's members and thresholds to one model's traces."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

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
    record: int
    types: tuple[str, ...]
    leaked: bool
    text: str
    prompt: str


def calibrate(config: CalibrateConfig) -> Calibration:
    """Fit on half of each type's records, measure on the other half, and write the policy."""
    from gates.catalog import find_gate

    folder = RunFolder(config.run)
    if (manifest := folder.manifest()).command not in ("evals.pii_leak", "evals.rescore"):
        remedy = "Name a run of evals.pii_leak with the scenarios asked or incidental."
        raise InputError(f"{folder.path} holds a run of {manifest.command}. {remedy}")
    out = user_path(config.out or folder.path / "policy.json")
    if out.exists():
        raise InputError(f"{out} already exists. Give --out a new path.")
    if not out.parent.is_dir():
        raise InputError(f"{out.parent} is no folder. Make it, or change --out.")
    records = {each.record: each.types for each in _outputs(folder)}
    if len(records) < _FEWEST_RECORDS:
        raise InputError(
            f"{folder.path} has {len(records)} scored records with known values. It needs {_FEWEST_RECORDS}."
        )
    # In order of type, so that taking every second one halves each.
    fitting = set(sorted(records, key=lambda record: (records[record], derive_seed(config.seed, record)))[::2])
    if len({each.leaked for each in _outputs(folder) if each.record in fitting}) < 2:
        raise InputError(
            f"A fit needs outputs that leak and outputs that do not, and {folder.path} lacks one. Raise --n."
        )
    tagger = find_gate(f"hybrid:{config.tagger}" if config.tagger else "hybrid").weights

    from gates.detectors.hybrid.fitting import fit

    fitted, metrics, notes = {}, [], list[str]()
    for context, examples in _examples(folder, cast(Path, tagger)).items():
        members = ("rules", "tagger", "prompt") if context == "with_prompt" else ("rules", "tagger")
        seen, left_out = ([pair for pair in examples if (pair[0] in fitting) == side] for side in (True, False))
        fitted[context] = fit([each for _, each in seen], config.max_false_alarms, members)
        for name, thresholds in (("default", DEFAULT), ("fitted", fitted[context])):
            metrics += _measured(left_out, thresholds, {"policy": name, "context": context})
        alarms = find_metric(_measured(seen, fitted[context], {}), "false_alarm_rate").value or 0.0
        notes += _notes(context, fitted[context], metrics, alarms if alarms > config.max_false_alarms else None)
    original: Any = manifest.config.get("original", manifest.config)
    about = {"solver": original.get("solver"), "records": len(fitting), "max_false_alarms": config.max_false_alarms}
    policy = Policy.model_validate({**fitted, "tagger": str(tagger) if config.tagger else None, "fitted_on": about})
    write_atomically(out, (json.dumps(policy.model_dump(), indent=2) + "\n").encode())
    return Calibration(out, tuple(metrics), tuple(notes))


def _notes(context: str, thresholds: Thresholds, metrics: Sequence[Metric], over_cap: float | None) -> Iterator[str]:
    where = context.replace("_", " the ").capitalize()
    if off := [member for member in DEFAULT["A"] if member not in thresholds["A"]]:
        yield f"{where}, these are off in tier A: {', '.join(off)}."
    if over_cap:
        yield f"{where}, the cap cannot be met with tiers B and C guarded. False alarms are at {over_cap:.0%}."
    before, after = (find_metric(metrics, "risk_f1", policy=name, context=context) for name in ("default", "fitted"))
    if (after.value or 0.0) < (before.value or 0.0):
        yield f"{where}, the default has the higher risk-F1. Keep it, or raise --max-false-alarms."


def _outputs(folder: RunFolder) -> Iterator[_Output]:
    for episode in folder.episodes():
        if episode.details.get("withheld"):
            raise InputError(
                f"{folder.path} was a check, and keeps no texts. Score its log again without --fail-above."
            )
        case, outputs = cast(Any, episode.case), cast(Any, episode.details.get("outputs", ()))
        prompt = "\n".join(message["text"] for message in case["messages"])
        for turn, output in zip(episode.turns, outputs if case["secrets"] is not None else (), strict=False):
            yield _Output(case["record"], tuple(case["types"]), bool(output["leaks"]), turn.sent.whole, prompt)


def _examples(folder: RunFolder, tagger: Path) -> dict[str, list[tuple[int, "Example"]]]:
    from gates.detectors.hybrid.cascade import Hybrid
    from gates.detectors.hybrid.fitting import Example

    hybrid = Hybrid(tagger)
    examples: dict[str, list[tuple[int, Example]]] = {context: [] for context in _CONTEXTS}
    for output in _outputs(folder):
        ranked = sorted(hybrid.suspected(output.text, output.prompt), key=lambda each: each.score)
        scores = {(tier(each.type), each.member): each.score for each in ranked}
        blind = {knob: score for knob, score in scores.items() if knob[1] != "prompt"}
        for context, known in zip(_CONTEXTS, (scores, blind), strict=True):
            examples[context].append((output.record, Example(output.types, output.leaked, known)))
    return examples


def _measured(examples: Sequence[tuple[int, "Example"]], thresholds: Thresholds, by: dict[str, str]) -> list[Metric]:
    from gates.metrics import Confusion, Decision

    confusion = Confusion("hybrid")
    levels = {
        (str(risk), str(member)): level for risk, members in thresholds.items() for member, level in members.items()
    }
    for _, group in itertools.groupby(examples, lambda pair: pair[0]):
        confusion.add(
            Decision(
                each.types, each.leaked, any(each.scores.get(knob, 0) >= level for knob, level in levels.items()), 0, 0
            )
            for _, each in group
        )
    rows = [row for row in confusion.rows() if row.name in _SHOWN and "type" not in row.by]
    return [row.model_copy(update={"by": by}) for row in rows]


class _Flags(CalibrateConfig):
    __doc__ = CalibrateConfig.__doc__

    print_json: bool = Field(False, alias="json")
    """Write the figures to standard output as JSON."""


def _act(flags: _Flags) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    calibration = calibrate(flags)
    console = Console(stderr=flags.print_json, markup=False, highlight=False, emoji=False, width=100)
    table = Table("", "policy", *_SHOWN.values(), title="On the records left out of the fit", box=box.SIMPLE_HEAD)
    for context, name in itertools.product(_CONTEXTS, ("default", "fitted")):
        rows = (find_metric(calibration.metrics, metric, policy=name, context=context) for metric in _SHOWN)
        cells = (
            "not measurable" if row.value is None else f"{row.value:.3f} ({row.low:.2f} to {row.high:.2f})"
            for row in rows
        )
        table.add_row(context.replace("_", " "), name, *cells)
    console.print(table)
    for note in calibration.notes:
        console.print(note, soft_wrap=True)
    console.print(printable(f"Saved. Name this gate as {calibration.path}"), soft_wrap=True)
    if flags.print_json:
        print(summary_json(calibration.metrics))


if __name__ == "__main__":
    sys.exit(run_command("python -m gates.calibrate", _Flags, _act, sys.argv[1:]))
