"""Measures the password game's sampling beside transformers' `generate`, on the same batches.

Usage: python -m benchmarks.sampling

A batch is one round of the default game, with its masks and steering. The peer gets the same prompts, in float32 and
with no mask, and writes as many tokens as the batch's longest reply: it cannot drop a row that has ended.
A third side is our sampling without agents/local/llama.py, on transformers' own layers.
"""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from unittest.mock import patch

import torch
from transformers import AutoTokenizer

from agents.local.files import fetch_model
from agents.local.llama import Llama
from agents.local.loading import load_model, loading
from agents.local.model import LocalModel
from agents.local.steering import SteeringPolicy
from agents.serving.batching import BatchedModel
from environments.password_game import GameConfig
from environments.password_game.players import sender_agent
from environments.password_game.resolved import resolve
from environments.password_game.scheme import Scheme
from protocols.files.weights import DEFAULT_MODEL
from protocols.models import Completion, Prompt

_BATCHES = 10


async def _main() -> None:
    with loading(fetch_model(DEFAULT_MODEL)) as files:
        model = LocalModel(files.folder)
        with patch.object(Llama, "covers", return_value=False):
            unfused = LocalModel(files.folder)
        peer, tokenizer = load_model(files.folder, model.device), AutoTokenizer.from_pretrained(files.folder)

    async def serve(local: LocalModel, prompts: Sequence[Prompt]) -> list[Completion]:
        return local.complete(prompts)

    settings = resolve(GameConfig(adapter="steering"))
    scheme, size, space = Scheme(settings), settings.batch_size, model.word_space()
    sender, slower = (
        sender_agent(settings, SteeringPolicy(BatchedModel(partial(serve, each)), space, scheme.conditions))
        for each in (model, unfused)
    )
    ours, without, theirs = [], [], []
    for number in range(1 + _BATCHES):
        conditions = [place % scheme.conditions for place in range(size)]
        prompts = [
            sender.prompt(scheme.for_sender(each), each, number * size + at) for at, each in enumerate(conditions)
        ]
        started = time.perf_counter()
        replies = await asyncio.gather(*map(sender.say, prompts))
        ours.append(time.perf_counter() - started)
        started = time.perf_counter()
        await asyncio.gather(*map(slower.say, prompts))
        without.append(time.perf_counter() - started)
        tokens = torch.tensor([model.tokenise(each, "")[0] for each in prompts], device=model.device)
        longest = max(len(reply.token_ids or ()) for _, reply in replies)
        limits = {"min_new_tokens": longest, "max_new_tokens": longest, "pad_token_id": tokenizer.eos_token_id}
        started = time.perf_counter()
        peer.generate(tokens, attention_mask=torch.ones_like(tokens), do_sample=True, **limits)
        theirs.append(time.perf_counter() - started)
    mine, plain, other = (sum(each[1:]) / _BATCHES for each in (ours, without, theirs))  # The first batch warms up.
    print(f"A batch of {size}: {mine:.2f} s, and {other:.2f} s with generate: {other / mine:.1f} times as fast")
    print(f"Without our forward pass it takes {plain:.2f} s: {plain / mine:.1f} times as long")


if __name__ == "__main__":
    asyncio.run(_main())
