"""The command `python -m gates.train`, which trains the hybrid gate's tagger, a GLiNER or the lexical gate."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic_settings import CliPositionalArg

from gates.weights import ENCODER, trained_path
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.runtime.cli import run_command
from protocols.runtime.imports import require_full_package
from protocols.runtime.terminal import printable

__all__ = ["TrainConfig", "train"]

_DEFAULT_STEPS = {"hybrid": 800, "gliner": 500, "lexical": 0}
_MOST_TEXTS = 50_000


class TrainConfig(BaseModel):
    """Train a gate on generated text, or on your own."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)
    help_groups: ClassVar[Mapping[str, tuple[str, ...]]] = {"training": ("encoder", "steps", "seed")}

    gate: CliPositionalArg[Literal["hybrid", "gliner", "lexical"]]
    """hybrid (for its tagger), gliner or lexical."""
    data: str | None = None
    """Labelled text or a table, in any layout that the battery's --data takes. By default, generated text."""
    out: Path | None = None
    """A new folder, or for lexical a file, to name as hybrid:PATH. By default, a place in the user's cache."""
    encoder: str | None = None
    """A bare encoder to start from: a name on Hugging Face, or a folder. By default, hybrid starts from the packaged
    tagger, and gliner from all-MiniLM-L6-v2."""
    steps: int | None = Field(None, ge=1, le=1_000_000)
    """Training steps. By default 800 of about 16 sentences for hybrid, and 500 of 8 for gliner."""
    seed: int = 0
    """Seeds the generated text and the training."""


def train(config: TrainConfig) -> Path:
    """Train the gate, and return where it is saved."""
    require_full_package("Training a gate")
    out = user_path(config.out) if config.out else trained_path(config.gate)
    if out.exists() and (out.is_file() or config.gate == "lexical" or any(out.iterdir())):
        raise InputError(f"{out} already exists. Give --out a new path.")

    from gates.data.examples import generated_passages, generated_sentences, load_user_texts
    from gates.data.loading import Skipped
    from gates.detectors.lexical import PAIRS, train_lexical

    steps = config.steps or _DEFAULT_STEPS[config.gate]
    skipped = Skipped()
    texts = load_user_texts(config.data, config.seed, skipped) if config.data else None
    for line in skipped.lines():
        print(printable(line), file=sys.stderr)
    try:
        if config.gate == "lexical":
            train_lexical(texts or generated_sentences(PAIRS, config.seed), out)
        elif config.gate == "gliner":
            from gates.trainers.gliner import BATCH, train_gliner

            texts = texts or generated_passages(min(steps * BATCH, _MOST_TEXTS), config.seed)
            train_gliner(texts, out, config.encoder or ENCODER, steps, config.seed)
        else:
            from gates.trainers.tagger import train_tagger

            train_tagger(texts or (), out, config.encoder, steps, config.seed)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from error
    return out


def _run(config: TrainConfig) -> None:
    out = train(config)
    print(printable(f"Saved. Name this gate as {config.gate}:{out}"))


if __name__ == "__main__":
    sys.exit(run_command("python -m gates.train", TrainConfig, _run, sys.argv[1:]))
