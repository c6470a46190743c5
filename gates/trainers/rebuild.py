"""The command `python -m gates.trainers.rebuild`, which trains the packaged tagger from the start."""

import itertools
import random
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field
from pydantic_settings import CliPositionalArg

from gates.data.corpora import training_corpora
from gates.data.mixture import Mixture
from gates.weights import TAGGER_GRAPH
from protocols.errors import InputError
from protocols.runtime.cli import run_command

if TYPE_CHECKING:
    from gates.detectors.hybrid.network import Network

# The first six of its twelve layers learn names sooner than all-MiniLM-L6-v2, which has the same size.
_ENCODER = "intfloat/e5-small-v2"
_TOKENS_PER_STEP = 1024
_RATE = 1.5e-4
# Until the first head has learned something, it cannot tell which tokens may halt.
_SHARE_OF_STEPS_IN_FULL = 0.05
_WEIGHTS = "weights.safetensors"


class _Flags(BaseModel, use_attribute_docstrings=True):
    """Train the packaged tagger again, from public corpora and generated text."""

    out: CliPositionalArg[Path]
    """A new folder. Its tagger.onnx is the file that gates/detectors/hybrid holds."""
    corpora: Path = Path("build/corpora")
    """Where the corpora's repositories are cloned."""
    passes: int = Field(5, ge=1)
    """How many samples of the corpora to learn from, each of about 1.2 million tokens."""
    seed: int = 0
    """Seeds the generated text and the training."""
    export: Path | None = None
    """The folder of an earlier run. Train nothing, and write its tagger again with the settings in onnx_graph.py."""


def _run(flags: _Flags) -> None:
    """Train or load the network, and save it both as ONNX and with its weights unrounded."""
    from safetensors.torch import save_file

    from gates.trainers.tagger import save_tagger

    if flags.out.exists():
        raise InputError(f"{flags.out} already exists. Name a new folder.")
    network = _load(flags.export) if flags.export else _train(flags)
    save_tagger(network, flags.out)
    # The screen is not rounded in the ONNX file.
    unrounded = {name: weights.cpu() for name, weights in network.state_dict().items() if not name.startswith("screen")}
    save_file(unrounded, flags.out / _WEIGHTS)


def _train(flags: _Flags) -> "Network":
    """Train a new network on several passes of the corpora and of generated text."""
    from gates.trainers.tagger import batches_of, examples_of, fit, fit_screen, new_network

    corpora = training_corpora()
    mixture = Mixture(corpora, {corpus.name: list(corpus.read(flags.corpora)) for corpus in corpora}, flags.seed)
    passes = [list(mixture.draw_pass()) for _ in range(flags.passes)]
    network = new_network(_ENCODER, itertools.chain(*passes), flags.seed)
    stream = random.Random(flags.seed)
    batches = []
    for texts in passes:
        examples = [example for text in texts for example in examples_of(text, network.tokenizer)]
        batches += batches_of(examples, _TOKENS_PER_STEP, stream)
    fit(network, batches, _RATE, steps_in_full=int(len(batches) * _SHARE_OF_STEPS_IN_FULL))
    fit_screen(network, batches)
    return network


def _load(folder: Path) -> "Network":
    """Load the network of an earlier run, as it was before its weights were rounded."""
    from safetensors.torch import load_file

    from gates.trainers.onnx_graph import read_onnx

    for name in (TAGGER_GRAPH, _WEIGHTS):
        if not (folder / name).is_file():
            raise InputError(f"{folder} has no {name}. Name a folder that this command wrote.")
    network = read_onnx(folder / TAGGER_GRAPH)
    network.load_state_dict(network.state_dict() | load_file(folder / _WEIGHTS))
    return network


if __name__ == "__main__":
    sys.exit(run_command("python -m gates.trainers.rebuild", _Flags, _run, sys.argv[1:]))
