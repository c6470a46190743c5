"""Turns a `provider/name` into files on this machine, using the network only when they are not cached."""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from agents.adapters import base_of, is_adapter
from agents.serving.file_transfer import local_copy
from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.files.weights import DEFAULT_MODEL, MODEL_FILES, digest

__all__ = ["LARGER_MODEL", "ModelFiles", "fetch_model"]

LARGER_MODEL = "hf/HuggingFaceTB/SmolLM2-360M-Instruct"


@dataclass(frozen=True)
class ModelFiles:
    """A model that is ready to load."""

    name: str
    folder: Path
    revision: str
    """The hub's commit or, for a user's own folder, a digest of the files."""
    adapters: tuple[Path, ...] = ()
    """Folders of adapters that are merged into the model, in this order."""

    def on_this_node(self) -> "ModelFiles":
        """The same files, for an actor that may be on another node than the driver."""
        # The hub's cache names a folder for its commit, so a whole one of that name is the same on any node.
        cached = self.folder.parent.name == "snapshots" and not _missing_files(self.folder)
        folder = self.folder if cached else local_copy(self.folder, MODEL_FILES)
        adapters = tuple(local_copy(adapter, MODEL_FILES) for adapter in self.adapters)
        return replace(self, folder=folder, adapters=adapters)


def fetch_model(name: str, revision: str | None = None) -> ModelFiles:
    """Find the model, and download it if need be."""
    provider, _, rest = name.partition("/")
    if provider != "hf" or not rest:
        raise InputError(f"{name!r} is no local model. Write hf/OWNER/NAME or hf/FOLDER, as in {DEFAULT_MODEL}.")
    if (folder := user_path(rest)).is_dir():
        if is_adapter(folder):
            return _fetch_adapted(name, folder.resolve())
        _require_complete(name, folder)
        return ModelFiles(name, folder.resolve(), digest(folder))
    folder = _from_hub(name, rest, revision)
    _require_complete(name, folder)
    return ModelFiles(name, folder, folder.name)


def _fetch_adapted(name: str, folder: Path, seen: tuple[Path, ...] = ()) -> ModelFiles:
    """Find the base model of the adapter in `folder`. It may be an adapter too, and `seen` holds those on the way."""
    if folder in seen:
        raise InputError(f"The adapter in {folder} is its own base model. Restore its adapter_config.json.")
    base_name, revision = base_of(folder)
    base_folder = user_path(base_name.removeprefix("hf/"))
    if is_adapter(base_folder):
        base = _fetch_adapted(base_name, base_folder.resolve(), (*seen, folder))
    elif base_folder.is_dir() or (revision or "").startswith("sha256:"):
        base = fetch_model(base_name)  # A folder's revision is a digest, which the hub would not know.
    else:
        base = fetch_model(base_name, revision)
    if revision and "sha256:" in revision and revision != base.revision:
        raise InputError(f"{base_name} has changed since the adapter in {folder} was trained on it. Restore its files.")
    return ModelFiles(name, base.folder, f"{base.revision}+{digest(folder)}", (*base.adapters, folder))


def _from_hub(name: str, repository: str, revision: str | None) -> Path:
    """Return a repository's folder in the hub's cache, and download it unless it is there whole."""
    from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache
    from huggingface_hub.errors import GatedRepoError, HFValidationError

    try:
        cached = try_to_load_from_cache(repository, "config.json", revision=revision)
        if isinstance(cached, str) and not _missing_files(Path(cached).parent):
            return Path(cached).parent
        # One small file first, so that a wrong name fails before any progress bar is drawn. The rest comes from the
        # same commit, since a mirror's index can name one that it does not hold.
        commit = Path(hf_hub_download(repository, "config.json", revision=revision)).parent.name
        print(f"Downloading {repository}", file=sys.stderr)
        return Path(snapshot_download(repository, revision=commit, allow_patterns=MODEL_FILES, ignore_patterns="*/*"))
    except HFValidationError as error:
        raise InputError(f"{name} is neither a folder nor a model on Hugging Face. Check the spelling.") from error
    except GatedRepoError as error:
        raise InputError(f"{name} is gated. Accept its terms on Hugging Face, and set HF_TOKEN.") from error
    except Exception as error:
        raise InputError(
            f"Cannot find the model {name} in a folder, in the cache or on Hugging Face ({type(error).__name__}). "
            "Check the spelling and your connection."
        ) from error


def _missing_files(folder: Path) -> list[str]:
    """The files that a model needs and its folder lacks. Weights must be safetensors: other formats are pickles."""
    index = folder / "model.safetensors.index.json"
    try:
        weights = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except (OSError, ValueError, KeyError):
        weights = ["model.safetensors"]
    needed = ["config.json", "tokenizer.json", "tokenizer_config.json", *weights]
    return [file for file in needed if not (folder / file).is_file()]


def _require_complete(name: str, folder: Path) -> None:
    """Raise InputError unless the folder holds a whole model."""
    if adapters := sorted(filter(is_adapter, folder.glob("adapters/*"))):
        raise InputError(f"{name} is a run folder. Name one of its adapters, such as hf/{adapters[0]}.")
    if missing := _missing_files(folder):
        raise InputError(f"{name} lacks {', '.join(missing)}. Use a transformers chat model with safetensors weights.")
