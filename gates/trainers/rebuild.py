"""The command `python -m gates.trainers.rebuild`."""

import itertools
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, Field
from pydantic_settings import CliPositionalArg

from gates.data.augmentation import varied, with_doubts
from gates.data.corpora import Corpus, training_corpora
from gates.data.prose import Writer
from gates.data.source_code import source_lines
from gates.data.text import Labelled
from gates.weights import ENCODER
from protocols.errors import InputError
from protocols.runtime.cli import run_command

__all__ = ["held_out"]

_PASSAGES, _CODE_LINES = 8000, 2400
_TOKENS_PER_STEP, _RATE = 768, 1.5e-4
_HALTING_RATE = 8e-5


class _Flags(BaseModel, use_attribute_docstrings=True):
    """Train the packaged tagger again, from public corpora and generated text."""

    out: CliPositionalArg[Path]
    """A new folder. Its tagger.onnx is the file that gates/detectors/hybrid holds."""
    corpora: Path = Path("build/corpora")
    """Where the corpora's repositories are cloned."""
    passes: int = Field(3, ge=1)
    """How often the corpora are gone through with every token in every layer. One more pass teaches tokens to halt."""
    seed: int = 0
    """Seeds the generated text and the training."""


def held_out(place: int) -> bool:
    """Whether a corpus's text at this place is kept from training, for choosing thresholds. Neighbours go together."""
    return place // 40 % 14 == 7


def _pass(corpora: Mapping[str, tuple[Corpus, Sequence[Labelled]]], writer: Writer) -> Iterator[Labelled]:
    stream = writer.stream
    for corpus, texts in corpora.values():
        for place, text in enumerate(texts):
            quiet = not any(span.type in ("name", "company") for span in text.spans)
            if not held_out(place) and stream.random() < corpus.share * (corpus.quiet_share if quiet else 1):
                yield with_doubts(varied(text, stream, writer.name))
    yield from (varied(writer.passage(), stream) for _ in range(_PASSAGES))
    yield from source_lines(_CODE_LINES, stream)


def _act(flags: _Flags) -> None:
    from gates.trainers.tagger import batches_of, examples_of, fit, fit_screen, save_tagger, untrained

    if flags.out.exists():
        raise InputError(f"{flags.out} already exists. Name a new folder.")
    corpora = {each.name: (each, [*each.read(flags.corpora)]) for each in training_corpora()}
    writer, stream = Writer(flags.seed), random.Random(flags.seed)
    passes = [[*_pass(corpora, writer)] for _ in range(flags.passes + 1)]
    network = untrained(ENCODER, itertools.chain(*passes), flags.seed)
    *plain, halting = (
        batches_of([each for text in texts for each in examples_of(text, network.tokenizer)], _TOKENS_PER_STEP, stream)
        for texts in passes
    )
    fit(network, [*itertools.chain(*plain)], _RATE, halting=False)
    fit(network, halting, _HALTING_RATE)
    fit_screen(network, halting * 2)
    save_tagger(network, flags.out)


if __name__ == "__main__":
    sys.exit(run_command("python -m gates.trainers.rebuild", _Flags, _act, sys.argv[1:]))
