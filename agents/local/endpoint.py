"""The endpoint of an `hf/` model: one loaded model, shared by every role that uses its weights."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, TypeVar

from agents.adapters import Factors
from agents.local.cores import FreeCores
from agents.local.files import ModelFiles
from agents.local.progress import TokenCounts
from agents.local.word_space import WordSpace
from agents.serving.memory import Claim, MemoryScheduler
from protocols.errors import Halted
from protocols.models import Completion, Prompt, Tokens
from protocols.runtime.imports import collector_paused
from protocols.usage import Account, Ledger

if TYPE_CHECKING:
    from agents.local.model import LocalModel

__all__ = ["Endpoint"]

T = TypeVar("T")

_HALTED = "the run is stopping"
# A full garbage collection walks all of torch and transformers. Loading a smaller model leaves too little to repay it.
_BYTES_WORTH_A_COLLECTION = 2**29


class Endpoint:
    """Serves all its callers in one batch, which a call joins when it comes. Call `start` first."""

    _model: "LocalModel"

    def __init__(
        self, files: ModelFiles, name: str = "", scheduler: MemoryScheduler | None = None, memory: int | None = None
    ) -> None:
        """With `scheduler`, the model is loaded only while it gives `name` room. `memory` is in bytes, for a device."""
        self._files = files
        self._name = name
        self._memory_scheduler = scheduler
        self._memory = memory
        self._ledger = Ledger(files.name)
        self._core_share = 1.0
        self._claim: Claim | None = None
        self._adapters: dict[str, Factors] = {}
        # One thread owns the model, so that the actor keeps taking requests while a batch is decoded.
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._step_is_queued = False
        self._halted = False
        self._counts = TokenCounts()
        self._free_cores = FreeCores()

    async def start(self, core_share: float = 1.0) -> str | None:
        """Begin a run, with nothing left of the one before. The first time, load the model and return its device."""
        is_first_run = self._claim is None
        self._core_share = core_share
        self._adapters = {}
        self._halted = False
        if is_first_run:
            self._claim = await self._on_thread(self._measure)
        device = await self._with_model(self._reset)
        self._ledger = Ledger(self._files.name)
        return device if is_first_run else None

    async def unload(self) -> None:
        """Make room for another model. The next call loads this one again."""
        await self._on_thread(self._unload)

    async def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Answer these prompts. No other call is waited for."""
        async with self._holding_memory():
            replies = await self._on_thread_once_loaded(lambda: self._submit(prompts))
            completions = await asyncio.gather(*map(asyncio.wrap_future, replies))
        for prompt, completion in zip(prompts, completions, strict=True):
            self._ledger.enter(prompt.options.role, completion)
        return completions

    async def halt(self) -> None:
        """Have every call raise Halted, from the end of this pass until the next `start`."""
        self._halted = True

    async def progress(self) -> TokenCounts:
        """The work of this run so far. It answers at once, also during a pass."""
        return self._counts

    async def adapt(self, name: str, factors: Factors) -> None:
        """Hold an adapter for the calls that name it, in place of any earlier one of that name."""
        await self._with_model(lambda: self._model.adapt(name, factors))
        self._adapters[name] = factors

    async def tokenise(self, exchanges: Sequence[tuple[Prompt, str]]) -> list[tuple[Tokens, Tokens]]:
        """The tokens of each prompt, and of a reply to it that ends as a sampled one would."""
        return await self._with_model(lambda: [self._model.tokenise(prompt, reply) for prompt, reply in exchanges])

    async def accounts(self) -> list[Account]:
        """What each role has used so far."""
        return self._ledger.accounts()

    async def thinks(self) -> bool:
        """Whether the model reasons between think tags before it replies."""
        return await self._with_model(lambda: self._model.thinks)

    async def word_space(self) -> WordSpace:
        """Derive the steering basis from the model."""
        return await self._with_model(lambda: self._model.word_space())

    async def _with_model(self, work: Callable[[], T]) -> T:
        """Wait until the model may be in memory, and then do work that needs it."""
        async with self._holding_memory():
            return await self._on_thread_once_loaded(work)

    @asynccontextmanager
    async def _holding_memory(self) -> AsyncIterator[None]:
        """Within the block, the model may be loaded, and is not asked to make room."""
        if not (self._memory_scheduler and self._claim):
            yield
            return
        await self._memory_scheduler.take(self._name, self._claim)
        try:
            yield
        finally:
            await self._memory_scheduler.give_back(self._name)

    async def _on_thread_once_loaded(self, work: Callable[[], T]) -> T:
        """Do work on the model's thread, and load the model first if it is not in memory."""

        def load_and_work() -> T:
            if self._halted:
                raise Halted(_HALTED)
            if not hasattr(self, "_model"):
                self._load()
            return work()

        return await self._on_thread(load_and_work)

    async def _on_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    @collector_paused()
    def _measure(self) -> Claim:
        """Work out how much memory the model will take, without loading it."""
        from agents.local.loading import claim_for, loading

        with loading(self._files, self._core_share) as files:
            return claim_for(files.folder, self._memory)

    def _submit(self, prompts: Sequence[Prompt]) -> list[Future[Completion]]:
        """Add prompts to the batch, and see that passes are being made."""
        replies = [self._model.submit(prompt) for prompt in prompts]
        if not self._step_is_queued:
            self._queue_step()
        return replies

    def _queue_step(self) -> None:
        self._step_is_queued = True
        self._thread.submit(self._step)

    def _step(self) -> None:
        """Make one pass, and queue the next behind whatever has been asked for meanwhile."""
        self._step_is_queued = False
        scheduler = self._model.scheduler
        if self._halted:
            scheduler.abandon(Halted(_HALTED))
        scheduler.step(within=self._on_free_cores())
        self._counts = self._counts.followed_by(scheduler.take_counts())
        if scheduler.busy:
            self._queue_step()

    @contextmanager
    def _on_free_cores(self) -> Iterator[None]:
        """Run the block on no more cores than were last seen to be free, and count them again meanwhile."""
        from agents.local.loading import use_cores

        use_cores(self._core_share, self._free_cores.count)
        with self._free_cores.watching():
            yield

    def _reset(self) -> str:
        """Drop the last run's adapters, calls and counts, and return the model's device."""
        from agents.local.loading import use_cores

        use_cores(self._core_share)
        self._model.drop_adapters()
        self._model.scheduler.abandon(Halted(_HALTED))
        self._model.scheduler.take_counts()
        self._counts = TokenCounts()
        return self._model.device

    @collector_paused()
    def _load(self) -> None:
        """Load the model, and give it the adapters that it had if it was unloaded."""
        from agents.local.loading import loading, release_free_blocks
        from agents.local.model import LocalModel

        with loading(self._files, self._core_share) as files:
            self._model = LocalModel(files.folder, files.adapters)
        if self._claim and self._claim.size >= _BYTES_WORTH_A_COLLECTION:
            gc.collect()
        release_free_blocks()  # Packing the weights leaves holes in the heap.
        for name, factors in self._adapters.items():
            self._model.adapt(name, factors)

    def _unload(self) -> None:
        from agents.local.loading import free_memory

        vars(self).pop("_model", None)
        free_memory()
