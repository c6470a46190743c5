"""Loads a transformers model for an endpoint or a learner."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from joblib import cpu_count
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from agents.model_files import ModelFiles, fetch_model
from protocols.errors import InputError

__all__ = ["load_model", "loading", "pick_device"]


def pick_device() -> str:
    """CUDA if there is one, else MPS, else the CPU."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


@contextmanager
def loading(files: ModelFiles, core_share: float = 1.0) -> Iterator[ModelFiles]:
    """Take this share of the cores, and yield the files as this node has them. A failure in the block is bad input."""
    torch.set_num_threads(max(1, int(cpu_count(only_physical_cores=True) * core_share)))
    if not files.folder.is_dir():  # This node is not the one that fetched it.
        files = fetch_model(files.name, files.revision)
    try:
        yield files
    except InputError as error:
        raise InputError(f"Cannot use {files.name}: {error}") from error
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot load {files.name}: {cause}. Use a transformers chat model.") from error


def load_model(folder: Path, device: str, adapters: Sequence[Path] = ()) -> Any:
    """A frozen model, with any adapters merged into its weights."""
    logging.disable_progress_bar()
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32 if device == "cpu" else "auto", use_safetensors=True
    )
    for adapter in adapters:
        from peft import PeftModel

        model = PeftModel.from_pretrained(model, str(adapter)).merge_and_unload()
        vars(model).pop("peft_config", None)
    return model.requires_grad_(False).eval().to(device)
