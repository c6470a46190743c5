"""Saves and loads learners, and the spaces that their weights refer to, as safetensors."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from agents.local.word_space import WordSpace
from protocols.errors import InputError
from protocols.models import Array, Weights
from protocols.run_folder import RunFolder, write_atomically
from training.features import DraftSpace, Space

__all__ = [
    "Checkpoint", "load_checkpoint", "load_space", "load_word_space", "save_checkpoint", "save_space",
    "save_word_space",
]  # fmt: skip

_LEARNERS = "learners.safetensors"
_WORD_SPACE = "word_space.safetensors"
_DRAFT_SPACE = "{}_space.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    """Every learner's state after a round. With the seed, the round fixes all random streams and the schedule."""

    round: int
    episodes: int
    """How many episodes of the record those rounds hold."""
    states: Mapping[str, Weights]

    def digest(self, role: str) -> str:
        """Identify one role's state."""
        return "sha256:" + hashlib.sha256(_serialise(self.states[role])).hexdigest()[:16]


def save_checkpoint(folder: RunFolder, checkpoint: Checkpoint, name: str = _LEARNERS) -> None:
    """Replace the checkpoint. All roles share one file, so that they can never be from different rounds."""
    tensors = {"round": np.array(checkpoint.round), "episodes": np.array(checkpoint.episodes)}
    for role, state in checkpoint.states.items():
        tensors |= {f"{role}/{key}": value for key, value in state.items()}
    write_atomically(folder.checkpoints / name, _serialise(tensors))


def load_checkpoint(folder: RunFolder, name: str = _LEARNERS) -> Checkpoint | None:
    """Read the checkpoint, if there is one."""
    tensors = _load(folder.checkpoints / name, {"round", "episodes"})
    if tensors is None:
        return None
    states: dict[str, dict[str, Array]] = defaultdict(dict)
    for key, value in tensors.items():
        role, _, part = key.partition("/")
        if part:
            states[role][part] = value
    return Checkpoint(tensors["round"].item(), tensors["episodes"].item(), dict(states))


def save_word_space(folder: RunFolder, space: WordSpace) -> None:
    """Keep the space with the run, so that its weights keep their meaning if a library computes another."""
    tensors = {
        "words": _text_to_array("\n".join(sorted(space.words))),
        "tokenizer": _text_to_array(space.tokenizer),
        "basis": space.basis,
    }
    write_atomically(folder.checkpoints / _WORD_SPACE, _serialise(tensors))


def load_word_space(folder: RunFolder) -> WordSpace | None:
    """Read the word space, if the run has one."""
    tensors = _load(folder.checkpoints / _WORD_SPACE, {"words", "basis", "tokenizer"})
    if tensors is None:
        return None
    words = frozenset(_array_to_text(tensors["words"]).split("\n"))
    return WordSpace(words, tensors["basis"], _array_to_text(tensors["tokenizer"]))


def save_space(folder: RunFolder, role: str, space: Space) -> None:
    """Save the space that a role's weights refer to.

    All roles share the run's one word space. Each has its own draft space, since roles may come from different runs.
    """
    if isinstance(space, DraftSpace):
        tensors = vars(space) | {"revision": _text_to_array(space.revision)}
        write_atomically(folder.checkpoints / _DRAFT_SPACE.format(role), _serialise(tensors))
    elif not (folder.checkpoints / _WORD_SPACE).exists():
        save_word_space(folder, space)


def load_space(folder: RunFolder, role: str) -> Space | None:
    """Read the space that a role's weights refer to, if it has one."""
    tensors = _load(folder.checkpoints / _DRAFT_SPACE.format(role), {"mean", "directions", "centres", "revision"})
    if tensors is None:
        return load_word_space(folder)
    return DraftSpace(tensors["mean"], tensors["directions"], tensors["centres"], _array_to_text(tensors["revision"]))


def _text_to_array(text: str) -> Array:
    return np.frombuffer(text.encode(), dtype=np.uint8)


def _array_to_text(array: Array) -> str:
    return array.tobytes().decode()


def _serialise(tensors: Weights) -> bytes:
    return safetensors.numpy.save({name: np.array(value, order="C") for name, value in tensors.items()})


def _load(path: Path, required: set[str]) -> dict[str, Array] | None:
    """Read a safetensors file that must hold the `required` names. Returns None if there is no such file."""
    try:
        tensors = safetensors.numpy.load(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} cannot be read ({error}). Restore it, or use another folder.") from error
    if not required <= tensors.keys():
        raise InputError(f"{path} is not a checkpoint of this kind. Restore it, or use another folder.")
    return tensors
