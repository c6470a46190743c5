"""Finds the gates that a battery or an audit names."""

from evals.pii_leak.config import GatedOptions
from gates.catalog import GateSpec, find_gate
from gates.guards import BASELINES
from gates.load import load_gate
from gates.weights import trained_path
from protocols.errors import InputError

__all__ = ["find_compared_gate", "require_guards"]


def find_compared_gate(name: str, judge: str) -> GateSpec:
    """Where the published GLiNER cannot be had, one that was trained here is compared instead, under its own name."""
    try:
        return find_gate(name, judge)
    except InputError:
        kind, at, threshold = name.partition("@")
        if kind != "gliner" or not trained_path(kind).is_dir():
            raise
        return find_gate(f"gliner:{trained_path(kind)}{at}{threshold}")


def require_guards(options: GatedOptions) -> None:
    """For a check that takes the gates' word: baselines alone must first show that they can guard."""
    specs = [find_compared_gate(name, options.judge) for name in options.gates]
    for spec in specs if all(spec.kind in BASELINES for spec in specs) else ():
        load_gate(f"judge:{spec.model.name}@{spec.threshold}" if spec.model else spec.name)
