"""The files of a model, and what identifies them."""

import hashlib
from pathlib import Path

__all__ = ["DEFAULT_MODEL", "MODEL_FILES", "digest"]

DEFAULT_MODEL = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILES = ["*.json", "*.safetensors", "*.jinja", "merges.txt", "tokenizer.model"]


def digest(weights: Path) -> str:
    """Identify a file, or the model files in a folder, by their content."""
    if weights.is_file():
        paths = [weights]
    else:
        paths = sorted(path for pattern in MODEL_FILES for path in weights.glob(pattern))
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{total.hexdigest()[:16]}"
