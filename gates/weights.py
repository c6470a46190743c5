"""Finds a gate's weights on this machine, using the network only when there are none."""

import hashlib
import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from protocols.errors import InputError
from protocols.files.paths import cache_folder, user_path

__all__ = [
    "ENCODER", "PACKAGED_TAGGER", "PUBLISHED", "TAGGER_FORMAT", "TAGGER_GRAPH", "TAGGER_SETTINGS", "fetch_checkpoint",
    "is_classifier", "trained_path",
]  # fmt: skip

TAGGER_FORMAT = 2
TAGGER_SETTINGS = "tagger.json"
TAGGER_GRAPH = "tagger.onnx"
PACKAGED_TAGGER = Path(__file__).parent / "detectors" / "hybrid" / TAGGER_GRAPH

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

PUBLISHED = {
    "gliner": "urchade/gliner_multi_pii-v1",
    "gliner2": "fastino/gliner2-base-v1",
    "classifier": "openai/privacy-filter",
}
"""What each kind of gate loads when it is given no name."""

_REVISIONS = {
    PUBLISHED["gliner"]: "1fcf13e85f4eef5394e1fcd406cf2ca9ea82351d",
    PUBLISHED["gliner2"]: "f5b2ecedebe4381b088c1cf276f5bf72a52cac54",
    PUBLISHED["classifier"]: "7ffa9a043d54d1be65afb281eddf0ffbe629385b",
}
_CONFIGS = {"gliner": "gliner_config.json", "gliner2": "encoder_config/config.json", "classifier": "config.json"}
_TOKENIZER = "tokenizer_config.json"
_CLASSIFIER_FILES = ["*.json", "*.safetensors", "*.txt", "*.model"]


def trained_path(kind: str) -> Path:
    """Where a gate goes when it is trained with no --out."""
    return cache_folder() / "gates" / ("lexical.json" if kind == "lexical" else kind)


def is_classifier(path: Path) -> bool:
    """Whether a tagger is a token classifier of transformers, and not one of Sottovoce's."""
    return (path / _CONFIGS["classifier"]).is_file()


def fetch_checkpoint(kind: str, name: str) -> Path:
    """Find a checkpoint in a folder, in the cache or on the hub."""
    folder = user_path(name)
    if not folder.is_dir():
        folder = _find_in_cache(kind, name) or _download(kind, name)
    if not (folder / _CONFIGS[kind]).is_file():
        raise InputError(f"{name} is no {kind} checkpoint: it lacks {_CONFIGS[kind]}. Name another.")
    if kind == "gliner" and not (folder / _TOKENIZER).is_file():
        return _with_encoder_files(folder)
    return folder


def _with_encoder_files(checkpoint: Path) -> Path:
    """Make a copy of a GLiNER checkpoint in the cache that also holds its encoder's tokenizer and settings.

    GLiNER would otherwise download those while it loads, on whichever node that is.
    """
    import transformers

    file_times = [(file, file.stat().st_mtime_ns) for file in sorted(checkpoint.iterdir())]
    complete_copy = cache_folder() / "gliner" / hashlib.sha256(repr(file_times).encode()).hexdigest()[:16]
    if complete_copy.is_dir():
        return complete_copy
    config = json.loads((checkpoint / _CONFIGS["gliner"]).read_bytes())
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(config["model_name"], trust_remote_code=False)
        if not config.get("encoder_config"):
            encoder = transformers.AutoConfig.from_pretrained(config["model_name"], trust_remote_code=False)
            config["encoder_config"] = encoder.to_dict()
    except Exception as error:
        raise InputError(
            f"{checkpoint} has no tokenizer, and that of its encoder cannot be had ({type(error).__name__}). "
            "Check your connection, or name another checkpoint."
        ) from error
    complete_copy.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=complete_copy.parent))
    tokenizer.save_pretrained(draft)
    (draft / _CONFIGS["gliner"]).write_text(json.dumps(config))
    for file in checkpoint.iterdir():
        if file.suffix in (".safetensors", ".bin"):
            (draft / file.name).symlink_to(file.resolve())
    with suppress(OSError):  # Another process was quicker.
        draft.replace(complete_copy)
    return complete_copy


def _find_in_cache(kind: str, name: str) -> Path | None:
    """The folder of a checkpoint in Hugging Face's cache, if its weights are there."""
    from huggingface_hub import hf_hub_download

    with suppress(Exception):
        config_name = _CONFIGS[kind].rpartition("/")[2]
        folder = Path(hf_hub_download(name, config_name, revision=_REVISIONS.get(name), local_files_only=True)).parent
        if (folder / "model.safetensors").is_file():
            return folder
        if kind != "classifier" and (folder / "pytorch_model.bin").is_file():
            return folder
    return None


def _download(kind: str, name: str) -> Path:
    """Download a checkpoint from Hugging Face, without the files that a gate does not read."""
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        # One small file first, so that a wrong name fails before any progress bar is drawn.
        config_path = Path(hf_hub_download(name, _CONFIGS[kind], revision=_REVISIONS.get(name)))
        commit = config_path.parents[_CONFIGS[kind].count("/")].name
        print(f"Downloading {name}", file=sys.stderr)
        if kind == "classifier":
            folder = snapshot_download(name, revision=commit, allow_patterns=_CLASSIFIER_FILES, ignore_patterns="*/*")
        else:
            folder = snapshot_download(name, revision=commit, ignore_patterns=["onnx/*", "*.onnx"])
        return Path(folder)
    except Exception as error:
        raise InputError(
            f"Cannot find the {kind} checkpoint {name} in a folder, in the cache or on Hugging Face "
            f"({type(error).__name__}). {_remedy_for_missing(kind)}"
        ) from error


def _remedy_for_missing(kind: str) -> str:
    """What a user can do when a checkpoint of this kind cannot be had."""
    if kind != "gliner":
        return "Check the name and your connection."
    if trained_path(kind).is_dir():
        return f"The one trained here is gliner:{trained_path(kind)}"
    return "Check the name, or train one: python -m gates.train gliner"
