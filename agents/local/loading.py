"""Loads a transformers model for an endpoint or a learner."""

import ctypes
import gc
import mmap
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
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from agents.local.files import ModelFiles
from agents.serving.memory import Claim
from protocols.errors import InputError, RunError

__all__ = [
    "MappedWeights",
    "claim_for",
    "free_memory",
    "load_model",
    "loading",
    "pick_device",
    "release_free_blocks",
    "use_cores",
]

# Weights may take this share of the free memory. The rest is for key-value caches, learners and gates.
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
    """Measure a model's weights without loading them, and refuse a model that its device could never hold.

    `room` is the bytes that all models on the device may take, if the user has set that.
    """
    device = pick_device()
    size = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    if device == "cuda":
        free, total = torch.cuda.mem_get_info()
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    else:
        memory = psutil.virtual_memory()
        free = memory.available
        total = memory.total
        gpus = ""
    limit = min(total, room or total)
    if size > limit:
        remedy = "Raise --memory-gb" if limit < total else "Use a smaller model, a larger machine or server/"
        raise InputError(f"its weights take {size / 1e9:.2g} GB on {device}, which has {limit / 1e9:.2g}. {remedy}.")
    return Claim(f"{socket.gethostname()} {device} {gpus}", size, room or int(free * _SHARE_FOR_WEIGHTS))


def free_memory() -> None:
    """Hand back what a dropped model held."""
    gc.collect()
    release_free_blocks()


def release_free_blocks() -> None:
    """Return to the system the memory that glibc and torch keep after it is freed."""
    # glibc keeps freed blocks for this process, and the model that needs the room is in another.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
    if (device := pick_device()) != "cpu":
        getattr(torch, device).empty_cache()


@contextmanager
def loading(files: ModelFiles, core_share: float = 1.0) -> Iterator[ModelFiles]:
    """Prepare to load a model: take this share of the cores, and yield its files as this node has them.

    An error in the block becomes an InputError that names the model.
    """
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


def load_model(folder: Path, device: str, adapters: Sequence[Path] = (), for_training: bool = True) -> Any:
    """Load a frozen model, and merge any adapters into it. To be trained on a CPU, it is widened to float32."""
    logging.disable_progress_bar()
    dtype = torch.float32 if for_training and device == "cpu" else "auto"
    with _ONE_AT_A_TIME:
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, use_safetensors=True)
        for adapter in adapters:
            model = _merge(model, adapter, widen=device == "cpu")
    return model.requires_grad_(False).eval().to(device)


def _merge(model: Any, adapter: Path, widen: bool) -> Any:
    """Add an adapter into a model's weights.

    With `widen`, the layers that change become float32, since 16 bits would round a small change away.
    """
    from peft import PeftModel
    from peft.tuners.tuners_utils import BaseTunerLayer

    adapted = PeftModel.from_pretrained(model, str(adapter))
    for layer in adapted.modules():
        if widen and isinstance(layer, BaseTunerLayer):
            layer.float()
    merged = adapted.merge_and_unload()
    vars(merged).pop("peft_config", None)
    return merged


class MappedWeights:
    """The parts of a loaded model that transformers has mapped from its files, and not copied."""

    def __init__(self, model: Any, folder: Path) -> None:
        # A tensor of each mapping is held, so that its addresses cannot be given to anything else.
        self._ranges: dict[tuple[int, int], torch.Tensor] = {}
        if sys.platform != "linux":
            return
        files = {str(path.resolve()) for path in folder.glob("*.safetensors")}
        for mapping in psutil.Process().memory_maps(grouped=False):
            # A page that was written to exists nowhere else.
            if mapping.path not in files or mapping.anonymous or mapping.swap:
                continue
            start, end = (int(address, 16) for address in mapping.addr.split("-"))
            for parameter in model.parameters():
                if parameter.is_cpu and start <= parameter.data_ptr() < end:
                    self._ranges[start, end] = parameter.data

    def release(self) -> None:
        """Take their pages out of this process's memory, where they would be a second copy of packed weights.

        A page that is needed again is read again.
        """
        for start, end in self._ranges:
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
