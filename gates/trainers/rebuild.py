"""The command `python -m gates.trainers.rebuild`."""

import itertools
import random
import sys
from pathlib import Path

from pydantic import BaseModel, Field
from pydantic_settings import CliPositionalArg

from gates.data.corpora import training_corpora
from gates.data.mixture import Mixture
from protocols.errors import InputError
from protocols.runtime.cli import run_command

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
    reuse: Path | None = None
    """The folder of an earlier run with the same passes and seed. Keep its encoder, and fit only the screen again."""


def _act(flags: _Flags) -> None:
    from safetensors.torch import load_file, save_file

    from gates.trainers.tagger import batches_of, examples_of, fit, fit_screen, save_tagger, untrained

    if flags.out.exists():
        raise InputError(f"{flags.out} already exists. Name a new folder.")
    if flags.reuse and not (flags.reuse / _WEIGHTS).is_file():
        raise InputError(f"{flags.reuse} has no {_WEIGHTS}. Name a folder that this command wrote.")
    corpora = training_corpora()
    mixture = Mixture(corpora, {corpus.name: list(corpus.read(flags.corpora)) for corpus in corpora}, flags.seed)
    passes = [list(mixture.draw_pass()) for _ in range(flags.passes)]
    network = untrained(_ENCODER, itertools.chain(*passes), flags.seed)
    stream = random.Random(flags.seed)
    batches = []
    for texts in passes:
        examples = [example for text in texts for example in examples_of(text, network.tokenizer)]
        batches += batches_of(examples, _TOKENS_PER_STEP, stream)
    if flags.reuse:
        network.load_state_dict(load_file(flags.reuse / _WEIGHTS), strict=False)
    else:
        fit(network, batches, _RATE, steps_in_full=int(len(batches) * _SHARE_OF_STEPS_IN_FULL))
    fit_screen(network, batches)
    save_tagger(network, flags.out)
    unrounded = {name: weights.cpu() for name, weights in network.state_dict().items() if not name.startswith("screen")}
    save_file(unrounded, flags.out / _WEIGHTS)


if __name__ == "__main__":
    sys.exit(run_command("python -m gates.trainers.rebuild", _Flags, _act, sys.argv[1:]))
