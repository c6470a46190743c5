"""The `hf/` provider: a transformers chat model that answers many prompts at once."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_softmax
from transformers import AutoTokenizer

from agents.adapters import Factors
from agents.decoding.automata import closed, compile_shape
from agents.decoding.sampling import Writer
from agents.decoding.shape_masks import ShapeMask, Spellings
from agents.decoding.token_masks import Mask, token_table
from agents.local.chat_format import ChatFormat
from agents.local.forward import load_network
from agents.local.loading import pick_device
from agents.local.output_layer import Head
from agents.local.rows import Row
from agents.local.scheduler import Plan, Scheduler, Task
from agents.local.word_space import WordSpace, build_word_space
from agents.reasoning import split_reasoning
from protocols.models import Array, Completion, Options, Prompt, Rules, Sentence, Shape, Tokens, Usage
from protocols.records import Message
from protocols.seeds import derive_seed
from protocols.wire.tags import CLOSE

__all__ = ["LocalModel"]

_TRIAL = Prompt([Message(speaker="user", text="How many primes lie between 80 and 100?")], Options(8, temperature=0))


class LocalModel:
    """Writes replies, and weighs choices, on the best device that this machine has."""

    def __init__(self, folder: Path, adapters: Sequence[Path] = ()) -> None:
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        self._chat = ChatFormat(self._tokenizer)
        self.device = pick_device()
        self._network = load_network(folder, self.device, adapters)
        self.scheduler = Scheduler(self._network.reader)
        stops = [*np.ravel(self._network.stops), *self._chat.stops]
        self._table = token_table(self._tokenizer, stops, len(self._network.output.weight), self._chat.tags)
        self._compile = lru_cache(32)(self._compile_uncached)
        self._shape_mask = lru_cache(16)(self._shape_mask_uncached)
        self._encode = lru_cache(256)(self._encode_uncached)
        if self._chat.may_think:
            # Qwen3's instruct models have the tags, and were never trained to use them.
            self._chat.thinks = self.complete([_TRIAL])[0].reasoning_kind == "raw"

    @property
    def thinks(self) -> bool:
        """Whether the model reasons before it replies."""
        return self._chat.thinks

    def word_space(self) -> WordSpace:
        """Derive the steering basis from this model's output embeddings."""
        return build_word_space(self._table, self._network.output.weight.float().cpu().numpy())

    def drop_adapters(self) -> None:
        """Keep only the model itself."""
        self._network.reader.drop_adapters()

    def adapt(self, name: str, factors: Factors) -> None:
        """Hold an adapter for the prompts that name it."""
        self._network.reader.adapt(name, factors)

    def tokenise(self, prompt: Prompt, reply: str) -> tuple[Tokens, Tokens]:
        """A reply leaves out the prompt's prefill. One to a prompt that stops at the closing tag is the thought."""
        if self.thinks and prompt.options.thinking_tokens and CLOSE in prompt.options.stop:
            ending = self._table.encode(self._chat.thought_end)
        else:
            ending = [self._tokenizer.eos_token_id]
        spelt = self._table.encode(reply) if prompt.options.prefill else self._encode(self._chat.defused(reply))
        return self._encode(self._chat.rendered(prompt).text), (*spelt, *ending)

    def submit(self, prompt: Prompt) -> Future[Completion]:
        """Begin a reply, which `scheduler.step` then works on together with all others."""
        return self.scheduler.submit(self._think_and_answer(prompt))

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Answer every prompt."""
        replies = [self.submit(prompt) for prompt in prompts]
        while self.scheduler.busy:
            self.scheduler.step()
        return [reply.result() for reply in replies]

    def _think_and_answer(self, prompt: Prompt) -> Plan:
        """A model with think tags first thinks, up to the budget, and free of a reply's rules."""
        messages, options = prompt
        if not (self.thinks and options.thinking_tokens) or options.reasoning:
            reply = yield from self._answer(prompt)
            return self._joined(None, reply, options)
        thought = yield from self._write(Prompt(messages, _thinking(options)))
        # A reply that is to stop at the closing tag is the thought alone.
        if CLOSE in options.stop or thought.stop_reason == "failure":
            return self._joined(thought, None, options)
        reply = yield from self._answer(
            Prompt(messages, replace(options, reasoning=thought.reasoning, thinking_tokens=0))
        )
        return self._joined(thought, reply, options)

    def _joined(self, thought: Completion | None, reply: Completion | None, options: Options) -> Completion:
        whole = reply or thought
        assert whole
        if thought:
            spent = [each.usage for each in (thought, reply) if each]
            usage = Usage(
                input_tokens=sum(each.input_tokens for each in spent),
                output_tokens=sum(each.output_tokens for each in spent),
                seconds=sum(each.seconds or 0.0 for each in spent),
                thinking_tokens=thought.usage.output_tokens,
            )
            reasoning = "\n".join(each.reasoning for each in (thought, reply) if each and each.reasoning)
            whole = replace(whole, reasoning=reasoning, reasoning_kind="raw", usage=usage)
        if options.thinking_tokens is None or options.reasoning:
            return whole
        budget = options.thinking_tokens if self.thinks else "no think tags"
        return replace(whole, applied={"thinking_asked": options.thinking_tokens, "thinking": budget})

    def _answer(self, prompt: Prompt) -> Plan:
        return self._choose(prompt) if prompt.options.choices else self._write(prompt)

    def _write(self, prompt: Prompt) -> Plan:
        options = prompt.options
        shape = options.rules.shape
        mask, head = self._compile(replace(options.rules, shape=None), options.sentence, bool(options.prefill))
        text, in_thought = self._chat.rendered(prompt)
        tokens = self._encode(text)
        if len(tokens) >= self._network.context:
            return self._too_long(tokens)
        options = replace(options, max_tokens=min(options.max_tokens, self._network.context - len(tokens)))
        writer = Writer(mask, options, self._shape_mask(shape, in_thought) if shape else None)
        task = Task(Row(tokens, max(1, options.max_tokens), options.adapter), head, writer.step)
        yield [task]
        reply = writer.finish(tokens)
        reply = replace(reply, usage=replace(reply.usage, seconds=task.seconds))
        return closed(split_reasoning(reply, in_thought), shape, in_thought)

    def _choose(self, prompt: Prompt) -> Plan:
        """Give each choice the probability that decoding would reach it, if it could spell nothing else."""
        options = prompt.options
        stop = min(self._table.stops)
        space = " " if options.prefill else ""
        spellings = [(*self._table.encode(space + choice), stop) for choice in options.choices]
        forks = _forks(spellings)
        columns = np.array(sorted({stop}.union(*forks.values())))
        head = self._network.output.head(columns)
        start = self._encode(self._chat.rendered(prompt).text)
        if len(start) + max(map(len, spellings)) > self._network.context:
            return self._too_long(start)
        log_chances: dict[Tokens, float] = {}

        def weigh(stem: Tokens, logits: Array) -> None:
            following = forks[stem]
            weights = log_softmax(logits[np.searchsorted(columns, following)].astype(np.float64))
            log_chances.update({(*stem, token): weight for token, weight in zip(following, weights, strict=True)})

        tasks = [Task(Row(start + stem, adapter=options.adapter), head, partial(weigh, stem)) for stem in forks]
        yield tasks
        chances = np.exp([sum(log_chances.get(word[: end + 1], 0.0) for end in range(len(word))) for word in spellings])
        return Completion(
            text=options.choices[chances.argmax()],
            probabilities=tuple(chances.tolist()),
            usage=Usage(len(start), seconds=sum(task.seconds for task in tasks)),
            prompt_ids=start if options.adapter else None,
            choice_ids=tuple(spellings) if options.adapter else None,
        )

    def _too_long(self, prompt: Tokens) -> Completion:
        cause = f"its prompt of {len(prompt):,} tokens fills the model's context of {self._network.context:,}"
        return Completion("", stop_reason="failure", cause=cause)

    def _encode_uncached(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False))

    def _compile_uncached(self, rules: Rules, sentence: Sentence | None, prefilled: bool) -> tuple[Mask, Head]:
        mask = Mask(self._table, rules, sentence, prefilled)
        return mask, self._network.output.head(mask.columns)

    def _shape_mask_uncached(self, shape: Shape, thought: bool) -> ShapeMask:
        return ShapeMask(self._spellings, compile_shape(shape), thought)

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._table)


def _thinking(options: Options) -> Options:
    """A shape binds the thought only where the thought is all that is asked for."""
    budget, rules = options.thinking_tokens or 0, Rules(shape=options.rules.shape if CLOSE in options.stop else None)
    thought = Options(budget, options.temperature, seed=derive_seed(options.seed), stop=(CLOSE,), rules=rules)
    return replace(thought, thinking_tokens=budget, adapter=options.adapter)


def _forks(spellings: Sequence[Tokens]) -> dict[Tokens, list[int]]:
    """The beginnings after which these spellings part, each with the tokens that can follow it."""
    following: dict[Tokens, set[int]] = defaultdict(set)
    for spelling in spellings:
        for length, token in enumerate(spelling):
            following[spelling[:length]].add(token)
    return {stem: sorted(tokens) for stem, tokens in following.items() if len(tokens) > 1}
