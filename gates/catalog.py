"""Turns a gate's name into what it needs, and that into a running gate."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import cast, get_args

from agents.catalog import ModelSpec, find_model
from agents.model_files import DEFAULT_MODEL, ModelFiles, digest
from gates.gate import Action, Detection, Detector, Gate
from gates.judge import Judge
from gates.own import OwnDetector
from gates.weights import default_checkpoint, fetch_checkpoint, trained_path
from protocols.blocking import run_blocking
from protocols.channel import Middleware
from protocols.errors import InputError
from protocols.models import Model
from protocols.paths import user_path
from protocols.plugins import build_plugin
from protocols.terminal import printable

__all__ = ["GateSpec", "LoadedDetector", "build_gate", "find_gate", "judge_of", "load_gate"]

_THRESHOLDS = {"rules": 0.5, "rules-basic": 0.5, "lexical": 0.5, "gliner": 0.4, "gliner2": 0.4, "judge": 0.5}
_NAME = re.compile(r"(?P<kind>[^:@]*)(?::(?P<argument>.+?))?(?:@(?P<threshold>[-+.\d]+))?")


@dataclass(frozen=True)
class GateSpec:
    """A gate whose weights are on this machine, and not yet loaded."""

    name: str
    kind: str
    """A built-in gate, or a user's `module:Class`."""
    threshold: float
    weights: Path | None = None
    model: ModelSpec | None = None

    @property
    def revision(self) -> str | None:
        """Identifies the weights."""
        return self.model.revision if self.model else digest(self.weights) if self.weights else None


def load_gate(name: str = "rules", action: Action = "mask") -> Gate:
    """Load a gate in this process. `name` is as for `--gate`."""
    if action not in get_args(Action):
        raise InputError(f"{action!r} is no action. Choose from {', '.join(get_args(Action))}.")
    spec = find_gate(name)
    if spec.model is None:
        detector = LoadedDetector(spec)
        run_blocking(detector.start())
        return Gate(name, detector, spec.threshold, action)
    from agents.standalone import Standalone

    model = Standalone(spec.model)
    if warning := model.roster.warning("this gate's input"):
        print(printable(warning), file=sys.stderr)
    return Gate(name, Judge(model), spec.threshold, action, _overlap(spec.model))


def judge_of(name: str, judge: str) -> str | None:
    """The model that a gate would call, if any. Nothing is downloaded."""
    kind, argument, _ = _read_name(name)
    return argument or judge if kind == "judge" else None


def _read_name(name: str) -> tuple[str, str | None, float]:
    parts = _NAME.fullmatch(name.strip())
    kind, argument, given = parts.groups() if parts else ("", None, None)
    if kind not in _THRESHOLDS and not argument:
        raise InputError(
            f"{name!r} is no gate. Choose from {', '.join(_THRESHOLDS)}, or name your own as module:Class."
        )
    if given and not (re.fullmatch(r"\d*\.?\d+", given) and 0 < float(given) <= 1):
        raise InputError(f"The threshold of {name!r} must be above 0 and at most 1.")
    return kind, argument, float(given or _THRESHOLDS.get(kind, 0.5))


def find_gate(name: str, judge: str = DEFAULT_MODEL) -> GateSpec:
    """Read `KIND[:WEIGHTS][@THRESHOLD]`, and download or train what it lacks."""
    kind, argument, threshold = _read_name(name)
    if kind == "judge":
        return GateSpec(name, kind, threshold, model=find_model(argument or judge))
    if kind not in _THRESHOLDS:
        build_plugin(f"{kind}:{argument}", "inspect")
        return GateSpec(name, f"{kind}:{argument}", threshold)
    return GateSpec(name, kind, threshold, _weights(kind, argument))


def _weights(kind: str, argument: str | None) -> Path | None:
    if kind.startswith("rules"):
        if argument:
            raise InputError(f"The {kind} gate has no weights. Leave out :{argument}.")
        return None
    if kind == "gliner2" and not find_spec("gliner2"):
        raise InputError("The gliner2 gate needs an extra. Install it: pip install -e '.[gliner2]'")
    if kind != "lexical":
        return (fetch_checkpoint(kind, argument) if argument else default_checkpoint(kind)).resolve()
    if argument and not user_path(argument).is_file():
        raise InputError(f"{argument} is no file. Train a gate: python -m gates.train lexical --out {argument}")
    if not argument and not trained_path(kind).exists():
        from gates.train import TrainConfig, train

        print("Training the lexical gate, once", file=sys.stderr)
        train(TrainConfig(gate="lexical"))
    return user_path(argument or trained_path(kind)).resolve()


def build_gate(spec: GateSpec, detectors: Mapping[str, Detector], models: Mapping[str, Model]) -> Gate:
    """Make a masking gate from a detector or a model that is already running, or else from one loaded here."""
    if spec.model:
        return Gate(spec.name, Judge(models[spec.model.name]), spec.threshold, overlap=_overlap(spec.model))
    return Gate(spec.name, detectors[spec.name] if spec.name in detectors else _detector(spec), spec.threshold)


def _overlap(model: ModelSpec) -> int | None:
    """One slow reply from a remote judge must not hold up the other texts."""
    return None if isinstance(model, ModelFiles) else 1


class LoadedDetector:
    """Holds the detector of any gate but the judge, and can be an actor. Call `start` first."""

    _detector: Detector

    def __init__(self, spec: GateSpec, threads: int | None = None) -> None:
        self._spec, self._threads = spec, threads

    async def start(self) -> None:
        """Load the weights."""
        self._detector = _detector(self._spec)
        if self._threads and "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(self._threads)

    async def detect(self, texts: Sequence[str]) -> list[Detection]:
        return await self._detector.detect(texts)


def _detector(spec: GateSpec) -> Detector:
    if spec.kind == "rules":
        from gates.rules import Rules

        return Rules()
    if spec.kind == "rules-basic":
        from gates.basic_rules import BasicRules

        return BasicRules()
    if spec.weights is None:
        return OwnDetector(cast(Middleware, build_plugin(spec.kind, "inspect")))
    if spec.kind == "lexical":
        from gates.lexical import Lexical

        return Lexical(spec.weights)
    from gates.span_models import Gliner, Gliner2

    try:
        return (Gliner if spec.kind == "gliner" else Gliner2)(spec.weights, spec.threshold)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot load {spec.weights}: {cause}. Name another checkpoint.") from error
