"""The command `python -m environments.download`."""

import sys

from pydantic import BaseModel

from agents.local.encoder import ENCODER, fetch_encoder
from agents.local.files import LARGER_MODEL, fetch_model
from gates.catalog import find_gate
from gates.train import TrainConfig, train
from gates.weights import trained_path
from protocols.errors import InputError
from protocols.files.weights import DEFAULT_MODEL
from protocols.runtime.cli import run_command

__all__: list[str] = []


class _Flags(BaseModel):
    """Download and train all that the defaults and the examples use, for work offline."""


def _fetch(_: _Flags) -> None:
    """Download the default models and gates, train those gates that cannot be downloaded, and say where each is."""
    for model in (DEFAULT_MODEL, LARGER_MODEL):
        print(f"{model} is in {fetch_model(model).folder}")
    print(f"{ENCODER} is in {fetch_encoder()}")
    lexical = find_gate("lexical")  # Looking a gate up fetches its weights. This one's are trained on the spot.
    print(f"The lexical gate is in {lexical.weights}")
    try:
        print(f"The gliner gate is in {find_gate('gliner').weights}")
    except InputError:
        checkpoint = trained_path("gliner")
        if not checkpoint.is_dir():
            print("No published GLiNER can be downloaded. Training one, for 10 to 20 minutes.", file=sys.stderr)
            train(TrainConfig(gate="gliner"))
        print(f"The PII battery will use gliner:{checkpoint} in place of the published GLiNER")


if __name__ == "__main__":
    sys.exit(run_command("python -m environments.download", _Flags, _fetch, sys.argv[1:]))
