"""The pool of drafts: the plain sentences that a model has written, from which the senders pick."""

import asyncio
import json
import math
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from environments.password_game.players import RolePrompts
from environments.password_game.resolved import ResolvedConfig
from protocols.errors import InputError, RunError
from protocols.models import Completion, Model
from protocols.run_folder import write_atomically
from protocols.seeds import derive_seed

__all__ = ["LARGEST_BATCH", "DraftPool", "drafts_needed", "held_out_drafts"]

LARGEST_BATCH = 256
"""The most drafts that are written, weighed or carried at once. A run can be stopped between two batches."""
_SMALLEST_BATCH = 32
# A model is given up on once less than this share of its last so many replies were usable and new.
_LEAST_NEW_SHARE = 0.05
_RECENT_REPLIES = 512
# Some drafts stand for nothing, and others for a password that is not needed again.
_DRAFTS_PER_TEST_SENTENCE = 1.3
_WHOLE_SENTENCE = re.compile(r"[^.!?\n]+[.!?]")


def drafts_needed(config: ResolvedConfig, test_sentences: int) -> int:
    """Estimate, generously, how many drafts a run asks its model for. A dry run shows this."""
    batch_size = _batch_size(config)
    fresh_drafts = max(held_out_drafts(config.drafts), _DRAFTS_PER_TEST_SENTENCE * test_sentences)
    batches = math.ceil((config.drafts + fresh_drafts) / batch_size) + 1
    return batch_size * batches


def held_out_drafts(training_drafts: int) -> int:
    """How many drafts, after those for training, are used to estimate the sender's likelihoods.

    It does not depend on the number of test episodes, since that may grow when a run is extended.
    """
    return 3 * training_drafts // 4


def _batch_size(config: ResolvedConfig) -> int:
    """The most drafts that a run asks for at once."""
    return min(LARGEST_BATCH, max(_SMALLEST_BATCH, config.drafts // 4))


class DraftPool:
    """Has a model write plain sentences, and keeps them in `texts`, in a fixed order and without repeats."""

    def __init__(
        self, config: ResolvedConfig, model: Model, words: frozenset[str] | None, seed: int, path: Path | None = None
    ) -> None:
        """A local model keeps to its common `words`, unless there is a --vocabulary.

        With a `path`, the drafts are saved there after each batch, and read from there when a run is resumed.
        """
        self._messages, options = RolePrompts(config).sender[0]
        rules = replace(options.rules, vocabulary=options.rules.vocabulary or words)
        self._options = replace(options, condition=None, rules=rules)  # So the request holds no secret.
        self._model = model
        self._seed = seed
        self._path = path
        self._batch_size = _batch_size(config) if path else _SMALLEST_BATCH
        # The reader of a note of several sentences cuts it at its full stops.
        self._needs_whole_sentences = config.sentences > 1
        self._wanted = 0
        self._batch_in_progress: asyncio.Future[None] | None = None
        self._background_writing: asyncio.Future[None] | None = None
        self._recently_new: deque[bool] = deque(maxlen=_RECENT_REPLIES)
        self._requests_made, self.texts = _read_saved(path)
        self.between_batches: Callable[[], None] = lambda: None
        """Called before each batch. It may raise, to stop the work."""

    async def fill(self, total: int) -> None:
        """Have the model write until there are this many drafts. Callers at the same time wait for the same batch."""
        self._wanted = max(self._wanted, total)
        while len(self.texts) < total:
            self.between_batches()
            batch = self._batch_in_progress
            # A batch that failed stays in place, so that every caller gets its error.
            if batch is None or (batch.done() and not batch.exception()):
                batch = asyncio.ensure_future(self._write_batch())
                self._batch_in_progress = batch
            await batch

    def fill_in_background(self, total: int) -> None:
        """Keep the model writing while other work goes on. If that fails, the next call of `fill` says why."""
        self._background_writing = asyncio.ensure_future(self.fill(total))
        # Asking for the exception keeps asyncio from logging it as never retrieved.
        self._background_writing.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _write_batch(self) -> None:
        """Ask the model for one batch, and add those replies that are usable and new."""
        count_before = len(self.texts)
        size = min(self._batch_size, max(_SMALLEST_BATCH, self._wanted - count_before))
        numbers = range(self._requests_made, self._requests_made + size)
        requests = [replace(self._options, seed=derive_seed(self._seed, "draft", number)) for number in numbers]
        replies = await asyncio.gather(*(self._model.complete(self._messages, options) for options in requests))
        usable_texts = [reply.text for reply in replies if self._is_usable(reply)]
        self.texts = list(dict.fromkeys(self.texts + usable_texts))
        self._requests_made = numbers.stop
        if self._path:
            write_atomically(self._path, json.dumps({"tried": self._requests_made, "texts": self.texts}).encode())
        new_count = len(self.texts) - count_before
        self._recently_new.extend([True] * new_count + [False] * (size - new_count))
        self._require_progress(replies)

    def _require_progress(self, last_replies: Sequence[Completion]) -> None:
        """Stop the run if hardly any recent reply was a new draft. The last batch shows why."""
        new_count = sum(self._recently_new)
        if len(self._recently_new) < _RECENT_REPLIES or new_count >= _LEAST_NEW_SHARE * _RECENT_REPLIES:
            return
        unusable = [reply for reply in last_replies if not self._is_usable(reply)]
        if 2 * len(unusable) <= len(last_replies):
            reason = "the model repeats itself"
        elif loss := unusable[0].loss("model"):
            _, reason = loss
        else:
            reason = "they are not single sentences that end in a full stop"
        raise RunError(
            f"Only {new_count} of the last {_RECENT_REPLIES} drafts were whole and new: {reason}. Allow longer or "
            "freer sentences, or pass --adapter steering."
        )

    def _is_usable(self, reply: Completion) -> bool:
        """Whether a reply has text, was not refused or cut short, and is one whole sentence if it has to be."""
        if not reply.text.strip() or reply.loss("model"):
            return False
        return not self._needs_whole_sentences or bool(_WHOLE_SENTENCE.fullmatch(reply.text))


def _read_saved(path: Path | None) -> tuple[int, list[str]]:
    """Read how many requests an earlier start of the run made, and the drafts that they gave."""
    if path is None or not path.exists():
        return 0, []
    try:
        saved = json.loads(path.read_bytes())
        return saved["tried"], saved["texts"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Restore it, or use another folder.") from error
