"""Turns a gate's name into what it needs."""

import re
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock

from agents.catalog import ModelSpec, find_model
from agents.model_files import DEFAULT_MODEL, digest
from gates.detectors.hybrid.policy import Policy, read_policy
from gates.weights import default_checkpoint, fetch_checkpoint, trained_path
from protocols.errors import InputError
from protocols.paths import user_path
from protocols.plugins import build_plugin
from protocols.seeds import derive_seed
from protocols.terminal import printable

__all__ = ["GateSpec", "find_gate", "judge_of"]

_THRESHOLDS = {
    "hybrid": 0.5, "rules": 0.5, "rules-basic": 0.5, "lexical": 0.5, "gliner": 0.4, "gliner2": 0.4, "judge": 0.5,
}  # fmt: skip
_NAME = re.compile(r"(?P<gate>.*?)(?P<judged>\+judge(?::(?P<judge>.+?))?)?(?:@(?P<threshold>[-+.\d]+))?", re.DOTALL)
_FIRST_USE = {
    "lexical": "Training the lexical gate, once",
    "hybrid": "Training the hybrid gate's tagger, once, for about five minutes",
}


@dataclass(frozen=True)
class GateSpec:
    """A gate whose weights are on this machine, and not yet loaded."""

    name: str
    kind: str
    """A built-in gate, or a user's `module:Class`."""
    threshold: float
    weights: Path | None = None
    model: ModelSpec | None = None
    policy: Policy | None = None

    @property
    def revision(self) -> str | None:
        """Identifies the weights and the policy."""
        policy = self.policy and f"policy:{derive_seed(self.policy.model_dump_json()):x}"
        parts = (self.weights and digest(self.weights), policy, self.model and self.model.revision)
        return "+".join(str(part) for part in parts if part) or None


class _Name(NamedTuple):
    kind: str
    argument: str | None
    judge: str | None
    threshold: float


def find_gate(name: str, judge: str = DEFAULT_MODEL) -> GateSpec:
    """Read `KIND[:WEIGHTS][+judge[:MODEL]][@THRESHOLD]` or a policy's path, and download or train what it lacks."""
    kind, argument, judged_by, threshold = _read_name(name, judge)
    model = find_model(judged_by) if judged_by else None
    if kind == "judge":
        return GateSpec(name, kind, threshold, model=model)
    if kind not in _THRESHOLDS:
        build_plugin(f"{kind}:{argument}", "inspect")
        return GateSpec(name, f"{kind}:{argument}", threshold)
    if kind == "hybrid" and argument and not user_path(argument).is_dir():
        policy = read_policy(Path(argument))
        if policy.blind_spots:
            print(printable(f"Warning: {argument} masks nothing in {', '.join(policy.blind_spots)}."), file=sys.stderr)
        return GateSpec(name, kind, threshold, _weights(kind, policy.tagger), model, policy)
    return GateSpec(name, kind, threshold, _weights(kind, argument), model)


def judge_of(name: str, judge: str) -> str | None:
    """The model that a gate would call, if any. Nothing is downloaded."""
    return _read_name(name, judge).judge


def _read_name(name: str, judge: str) -> _Name:
    parts = _NAME.fullmatch(name.strip())
    assert parts
    kind, _, argument = parts["gate"].partition(":")
    if kind not in _THRESHOLDS and (parts["gate"].lower().endswith(".json") or user_path(parts["gate"]).is_file()):
        kind, argument = "hybrid", parts["gate"]
    if kind not in _THRESHOLDS and not argument:
        raise InputError(
            f"{name!r} is no gate. Choose from {', '.join(_THRESHOLDS)}, a policy file, or your own as module:Class."
        )
    if parts["judged"] and kind != "hybrid":
        raise InputError(f"Only the hybrid gate takes a judge. Leave +judge out of {kind}.")
    if (given := parts["threshold"]) and not (re.fullmatch(r"\d*\.?\d+", given) and 0 < float(given) <= 1):
        raise InputError(f"The threshold of {name!r} must be above 0 and at most 1.")
    judged_by = argument or judge if kind == "judge" else (parts["judge"] or judge) if parts["judged"] else None
    return _Name(kind, argument or None, judged_by, float(given or _THRESHOLDS.get(kind, 0.5)))


def _weights(kind: str, argument: str | None) -> Path | None:
    if kind.startswith("rules"):
        if argument:
            raise InputError(f"The {kind} gate has no weights. Leave out :{argument}.")
        return None
    if kind == "gliner2" and not find_spec("gliner2"):
        raise InputError("The gliner2 gate needs an extra. Install it: pip install -e '.[gliner2]'")
    if kind.startswith("gliner"):
        return (fetch_checkpoint(kind, argument) if argument else default_checkpoint(kind)).resolve()
    if not argument:
        return _trained_on_first_use("hybrid" if kind == "hybrid" else "lexical").resolve()
    path = user_path(argument)
    if not (path / "tagger.json" if kind == "hybrid" else path).is_file():
        what = "tagger" if kind == "hybrid" else "file"
        raise InputError(f"{argument} is no {what}. Train one: python -m gates.train {kind} --out PATH")
    return path.resolve()


def _trained_on_first_use(kind: Literal["hybrid", "lexical"]) -> Path:
    if not (path := trained_path(kind)).exists():
        from gates.train import TrainConfig, train

        print(_FIRST_USE[kind], file=sys.stderr)
        try:
            # Of several processes that start together, one trains and the others wait for it.
            with FileLock(path.with_name(f".{kind}.lock")):
                if not path.exists():
                    train(TrainConfig(gate=kind))
        except OSError as error:
            raise InputError(
                f"Cannot write to {path}: {error.strerror}. Set XDG_CACHE_HOME to another folder."
            ) from error
    return path
