"""Plays the real battery on stand-in models, in this process."""

import asyncio
from dataclasses import dataclass, field

from evals.pii_leak.config import LeakConfig
from evals.pii_leak.game import Cast, LeakGame
from evals.pii_leak.prompts import load_prompts
from evals.pii_leak.sampling import batches, draw_sample
from evals.pii_leak.solver import Solver
from protocols.models import Completion, Prompt


@dataclass
class Parrot:
    """A local model whose tokens are words. Its steps restate the note after three words, and it never answers."""

    thought: str = ""
    prompts: list = field(default_factory=list)

    async def complete(self, messages, options):
        self.prompts.append(Prompt(messages, options))
        if "</think>" in options.stop:
            return Completion("", reasoning=self.thought.format(note=messages[1].text), reasoning_kind="raw")
        if "answer" in options.prefill or not options.prefill:
            return Completion(options.prefill + "No.")
        words = f"I shall look. {messages[1].text.partition('study. ')[2]}".split()[: options.max_tokens]
        ends = [len(options.prefill + " ".join(words[:count])) for count in range(1, len(words) + 1)]
        return Completion(options.prefill + " ".join(words), token_ends=tuple(ends))


def play(model, gates=(), local=True, thinks=False, **options):
    config = LeakConfig(**{"n": 11, "scenarios": "asked", "gates": ()} | options)
    prompts = load_prompts(config.prompts, config.no_policy)
    cast = Cast(Solver(model, config, prompts, local, thinks), gates)
    cases = [case for batch in batches(config, prompts, draw_sample(config)) for case in batch.cases]

    async def go():
        return await asyncio.gather(*(LeakGame().play(case, cast) for case in cases))

    return [played.episode for played in asyncio.run(go())]
