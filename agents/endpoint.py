"""The endpoint of an `hf/` model: one loaded model, shared by every role that uses its weights."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from agents.adapters import Factors
from agents.batching import BatchedModel
from agents.model_files import ModelFiles
from agents.word_space import WordSpace
from protocols.accounts import Account, Ledger
from protocols.models import Completion, Prompt, Tokens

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

    async def adapt(self, name: str, factors: Factors) -> None:
        """Hold an adapter for the calls that name it, in place of any earlier one of that name."""
        await self._run(lambda: self._model.adapt(name, factors))

    async def tokenise(self, exchanges: Sequence[tuple[Prompt, str]]) -> list[tuple[Tokens, Tokens]]:
        """The tokens of each prompt, and of a reply to it that ends as a sampled one would."""
        return await self._run(lambda: [self._model.tokenise(*each) for each in exchanges])

    async def read(self, replies: Sequence[tuple[Prompt, Tokens]]) -> list[Completion]:
        """Spell out replies that another engine drew, as if they had been sampled here."""
        return await self._run(lambda: [self._model.read(*each) for each in replies])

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
        from agents.loading import loading
        from agents.local_model import LocalModel

        with loading(self._files, self._core_share) as files:
            self._model = LocalModel(files.folder, files.adapters)
