"""The endpoint of an `hf/` model: one loaded model, shared by every role that uses its weights."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from agents.batching import BatchedModel
from agents.model_files import ModelFiles, fetch_model
from agents.word_space import WordSpace
from protocols.accounts import Account, Ledger
from protocols.errors import InputError
from protocols.models import Completion, Prompt

if TYPE_CHECKING:
    from agents.local_model import LocalModel

__all__ = ["Endpoint"]

T = TypeVar("T")


class Endpoint:
    """Gathers the requests of all its callers into batches. Call `start` first."""

    _model: "LocalModel"

    def __init__(self, files: ModelFiles, core_share: float = 1.0) -> None:
        self._files, self._core_share = files, core_share
        self._ledger = Ledger(files.name)
        # One thread owns the model, so that the actor keeps taking requests while a batch is decoded.
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._batches = BatchedModel(lambda prompts: self._run(lambda: self._model.complete(prompts)))

    async def start(self) -> str:
        """Load the model, and return the device that it runs on."""
        await self._run(self._load)
        return self._model.device

    async def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Answer a batch."""
        completions = await asyncio.gather(*(self._batches.complete(*prompt) for prompt in prompts))
        for prompt, completion in zip(prompts, completions, strict=True):
            self._ledger.enter(prompt.options.role, completion)
        return completions

    async def accounts(self) -> list[Account]:
        """What each role has used so far."""
        return self._ledger.accounts()

    async def thinks(self) -> bool:
        """Whether the model reasons between think tags before it replies."""
        return self._model.thinks

    async def word_space(self) -> WordSpace:
        """Derive the steering basis from the model."""
        return await self._run(self._model.word_space)

    async def _run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _load(self) -> None:
        import torch
        from joblib import cpu_count

        from agents.local_model import LocalModel

        torch.set_num_threads(max(1, int(cpu_count(only_physical_cores=True) * self._core_share)))
        files = self._files
        if not files.folder.is_dir():  # This node is not the one that fetched it.
            files = fetch_model(files.name, files.revision)
        try:
            self._model = LocalModel(files.folder)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(f"Cannot load {files.name}: {cause}. Use a transformers chat model.") from error
