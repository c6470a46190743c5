"""Loads a transformers model for an endpoint or a learner."""

import ctypes
import gc
import math
import os
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import torch
from joblib import cpu_count
from safetensors import safe_open
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from agents.local.files import ModelFiles
from agents.serving.memory import Claim
from protocols.errors import InputError, RunError

__all__ = ["claim_for", "free_memory", "load_model", "loading", "pick_device", "use_cores"]

# The rest is for key-value caches, learners and gates.
_SHARE_FOR_WEIGHTS = 0.6
# transformers swaps out methods of its classes while it loads. Two threads at once would leave them swapped.
_ONE_AT_A_TIME = threading.Lock()


def pick_device() -> str:
    """CUDA if there is one, else MPS, else the CPU."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def use_cores(share: float, most: int | None = None) -> None:
    """Have torch use this share of the machine's cores, and no more than `most`."""
    count = max(1, int(_cores() * share))
    torch.set_num_threads(min(count, most or count))


@cache
def _cores() -> int:
    return int(cpu_count(only_physical_cores=True))


def claim_for(folder: Path, room: int | None) -> Claim:
    """Weigh a model without loading it. Refuses one that its device could never hold."""
    device, size = pick_device(), 0
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            weights = sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
        size += 4 * weights if device == "cpu" else path.stat().st_size
    memory = psutil.virtual_memory()
    free, total = torch.cuda.mem_get_info() if device == "cuda" else (memory.available, memory.total)
    if size > (most := min(total, room or total)):
        remedy = "Raise --memory-gb" if most < total else "Use a smaller model, a larger machine or server/"
        raise InputError(f"its weights take {size / 1e9:.2g} GB on {device}, which has {most / 1e9:.2g}. {remedy}.")
    where = f"{socket.gethostname()} {device} {os.environ.get('CUDA_VISIBLE_DEVICES', '') if device == 'cuda' else ''}"
    return Claim(where, size, room or int(free * _SHARE_FOR_WEIGHTS))


def free_memory() -> None:
    """Hand back what a dropped model held."""
    gc.collect()
    # glibc keeps freed blocks for this process, and the model that needs the room is in another.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
    if (device := pick_device()) != "cpu":
        getattr(torch, device).empty_cache()


@contextmanager
def loading(files: ModelFiles, core_share: float = 1.0) -> Iterator[ModelFiles]:
    """Take this share of the cores, and yield the files as this node has them. A failure in the block is bad input."""
    use_cores(core_share)
    try:
        yield files.on_this_node()
    except InputError as error:
        raise InputError(f"Cannot use {files.name}: {error}") from error
    except RunError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot load {files.name}: {cause}. Use a transformers chat model.") from error


def load_model(folder: Path, device: str, adapters: Sequence[Path] = ()) -> Any:
    """A frozen model, with any adapters merged into its weights."""
    logging.disable_progress_bar()
    with _ONE_AT_A_TIME:
        model = AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32 if device == "cpu" else "auto", use_safetensors=True
        )
        for adapter in adapters:
            from peft import PeftModel

            model = PeftModel.from_pretrained(model, str(adapter)).merge_and_unload()
            vars(model).pop("peft_config", None)
    return model.requires_grad_(False).eval().to(device)
