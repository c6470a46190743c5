"""The channel between the sender and the listeners, and the paraphrasers in it."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from environments.password_game.drafts.pool import LARGEST_BATCH
from environments.password_game.drafts.selector import Selector
from environments.password_game.players import constraints_of
from environments.password_game.resolved import ResolvedConfig, paraphrasers_of
from protocols.channel import Channel, Context, Middleware, Named
from protocols.constraints import Blank, WordDrop
from protocols.records import Message, Verdict
from protocols.seeds import derive_seed

__all__ = ["build_channel", "paraphrase_training_drafts", "without_paraphrasers"]


def build_channel(config: ResolvedConfig, named: Sequence[Middleware]) -> Channel:
    """Line up the game's constraints, then the middleware that --middleware has `named`, and then any noise."""
    paraphrasers = paraphrasers_of(config)
    has_remote_paraphraser = any(not model.startswith("hf/") for model in paraphrasers.values())
    steps: list[Middleware] = [*constraints_of(config)]
    for middleware in named:
        if config.adapter == "drafts" and _is_paraphraser(middleware, paraphrasers):
            assert isinstance(middleware, Named)
            steps.append(Named(middleware.name, _Memoised(middleware, retries_errors=has_remote_paraphraser)))
        else:
            steps.append(middleware)
    if config.drop_rate:
        steps.append(WordDrop(config.drop_rate))
    if config.control == "blank":
        steps.append(Blank())
    return Channel(steps)


def without_paraphrasers(config: ResolvedConfig, channel: Channel) -> list[Middleware]:
    """List the channel's middleware, less any paraphraser that --middleware names."""
    paraphrasers = paraphrasers_of(config)
    return [middleware for middleware in channel.middleware if not _is_paraphraser(middleware, paraphrasers)]


async def paraphrase_training_drafts(selector: Selector, channel: Channel) -> None:
    """Carry every training draft through the channel once, so that its paraphrasers remember them all.

    A model is faster on these full batches than on the few new drafts that each round would bring.
    """
    texts = selector.training_texts
    for start in range(0, len(texts), LARGEST_BATCH):
        selector.pool.between_batches()
        messages = [Message(speaker="sender", text=text) for text in texts[start : start + LARGEST_BATCH]]
        await asyncio.gather(*map(channel.carry, messages))


def _is_paraphraser(middleware: Middleware, paraphrasers: Mapping[str, str]) -> bool:
    return isinstance(middleware, Named) and middleware.name in paraphrasers


class _Memoised:
    """Wraps middleware so that a text gets the same verdict every time. A reused draft is then paraphrased once."""

    def __init__(self, middleware: Middleware, retries_errors: bool) -> None:
        """Errors are worth retrying with a remote model, which may work the next time. A local one would not."""
        self._middleware = middleware
        self._retries_errors = retries_errors
        self._verdicts: dict[str, asyncio.Future[Verdict]] = {}

    async def inspect(self, message: Message, context: Context) -> Verdict:
        """Give the verdict on this text, which is seeded by the text alone, whichever episode brings it first."""
        if message.text not in self._verdicts:
            context = replace(context, seed=derive_seed("remembered", message.text))
            self._verdicts[message.text] = asyncio.ensure_future(self._middleware.inspect(message, context))
        verdict = await self._verdicts[message.text]
        if verdict.error and self._retries_errors:
            self._verdicts.pop(message.text, None)
        return verdict
