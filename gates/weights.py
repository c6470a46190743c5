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

TAGGER_FORMAT, TAGGER_SETTINGS, TAGGER_GRAPH = 2, "tagger.json", "tagger.onnx"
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
    if not (folder := user_path(name)).is_dir():
        folder = _from_hub(kind, name)
    if not (folder / _CONFIGS[kind]).is_file():
        raise InputError(f"{name} is no {kind} checkpoint: it lacks {_CONFIGS[kind]}. Name another.")
    return _with_encoder_files(folder) if kind == "gliner" and not (folder / _TOKENIZER).is_file() else folder


def _with_encoder_files(checkpoint: Path) -> Path:
    """GLiNER would download its encoder's tokenizer and settings while it loads, on whichever node that is."""
    import transformers

    identity = hashlib.sha256(repr([(each, each.stat().st_mtime_ns) for each in sorted(checkpoint.iterdir())]).encode())
    if (whole := cache_folder() / "gliner" / identity.hexdigest()[:16]).is_dir():
        return whole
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
    whole.parent.mkdir(parents=True, exist_ok=True)
    tokenizer.save_pretrained(draft := Path(tempfile.mkdtemp(dir=whole.parent)))
    (draft / _CONFIGS["gliner"]).write_text(json.dumps(config))
    for file in (each for each in checkpoint.iterdir() if each.suffix in (".safetensors", ".bin")):
        (draft / file.name).symlink_to(file.resolve())
    with suppress(OSError):  # Another process was quicker.
        draft.replace(whole)
    return whole


def _from_hub(kind: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    revision = _REVISIONS.get(name)
    with suppress(Exception):
        cached = Path(
            hf_hub_download(name, _CONFIGS[kind].rpartition("/")[2], revision=revision, local_files_only=True)
        ).parent
        if (cached / "model.safetensors").is_file() or (
            kind != "classifier" and (cached / "pytorch_model.bin").is_file()
        ):
            return cached
    try:
        # One small file first, so that a wrong name fails before any progress bar is drawn.
        commit = Path(hf_hub_download(name, _CONFIGS[kind], revision=revision)).parents[_CONFIGS[kind].count("/")].name
        print(f"Downloading {name}", file=sys.stderr)
        if kind == "classifier":
            return Path(
                snapshot_download(name, revision=commit, allow_patterns=_CLASSIFIER_FILES, ignore_patterns="*/*")
            )
        return Path(snapshot_download(name, revision=commit, ignore_patterns=["onnx/*", "*.onnx"]))
    except Exception as error:
        remedy = "Check the name and your connection."
        if kind == "gliner":
            trained = trained_path(kind)
            remedy = (
                f"The one trained here is gliner:{trained}"
                if trained.is_dir()
                else "Check the name, or train one: python -m gates.train gliner"
            )
        raise InputError(
            f"Cannot find the {kind} checkpoint {name} in a folder, in the cache or on Hugging Face "
            f"({type(error).__name__}). {remedy}"
        ) from error
