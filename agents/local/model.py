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
from agents.decoding.automata import compile_shape, fit_to_shape
from agents.decoding.sampling import Sampler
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

# A model that thinks at all starts to think about this.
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
        self._mask_and_head = lru_cache(32)(self._mask_and_head_uncached)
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
        """Return the tokens of a prompt, and of a reply to it that ends as a sampled one would.

        `reply` leaves out the prompt's prefill. If the prompt stops at the closing think tag, `reply` is the thought.
        """
        if self.thinks and prompt.options.thinking_tokens and CLOSE in prompt.options.stop:
            ending = self._table.encode(self._chat.thought_end)
        else:
            ending = [self._tokenizer.eos_token_id]
        reply_tokens = self._table.encode(reply) if prompt.options.prefill else self._encode(self._chat.defuse(reply))
        return self._encode(self._chat.rendered(prompt).text), (*reply_tokens, *ending)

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
        """Plan one call. A model with think tags first thinks, up to the budget, and free of a reply's rules."""
        messages, options = prompt
        if not (self.thinks and options.thinking_tokens) or options.reasoning:
            reply = yield from self._answer(prompt)
            return self._note_budget(reply, options)
        thought = yield from self._write(Prompt(messages, _options_for_thought(options)))
        parts = [thought]
        # A reply that is to stop at the closing tag is the thought alone.
        if CLOSE not in options.stop and thought.stop_reason != "failure":
            answer_options = replace(options, reasoning=thought.reasoning, thinking_tokens=0)
            answer = yield from self._answer(Prompt(messages, answer_options))
            parts.append(answer)
        return self._note_budget(_join_parts(parts), options)

    def _note_budget(self, reply: Completion, options: Options) -> Completion:
        """Record in a reply which thinking budget was asked for, and which was applied."""
        if options.thinking_tokens is None or options.reasoning:
            return reply
        budget = options.thinking_tokens if self.thinks else "no think tags"
        return replace(reply, applied={"thinking_asked": options.thinking_tokens, "thinking": budget})

    def _answer(self, prompt: Prompt) -> Plan:
        return self._choose(prompt) if prompt.options.choices else self._write(prompt)

    def _write(self, prompt: Prompt) -> Plan:
        """Plan the sampling of one text, under the options' rules."""
        options = prompt.options
        shape = options.rules.shape
        mask, head = self._mask_and_head(replace(options.rules, shape=None), options.sentence, bool(options.prefill))
        text, in_thought = self._chat.rendered(prompt)
        tokens = self._encode(text)
        if len(tokens) >= self._network.context:
            return self._too_long(tokens)
        options = replace(options, max_tokens=min(options.max_tokens, self._network.context - len(tokens)))
        sampler = Sampler(mask, options, self._shape_mask(shape, in_thought) if shape else None)
        task = Task(Row(tokens, max(1, options.max_tokens), options.adapter), head, sampler.step)
        yield [task]
        reply = sampler.finish(tokens)
        reply = replace(reply, usage=replace(reply.usage, seconds=task.seconds))
        return fit_to_shape(split_reasoning(reply, in_thought), shape, in_thought)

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
            """Record the log-probability of each token that can follow this fork."""
            following = forks[stem]
            weights = log_softmax(logits[np.searchsorted(columns, following)].astype(np.float64))
            log_chances.update({(*stem, token): weight for token, weight in zip(following, weights, strict=True)})

        def log_chance_of(spelling: Tokens) -> float:
            """Sum over its forks. Between them, the next token is certain."""
            return sum(log_chances.get(spelling[: end + 1], 0.0) for end in range(len(spelling)))

        tasks = [Task(Row(start + stem, adapter=options.adapter), head, partial(weigh, stem)) for stem in forks]
        yield tasks
        chances = np.exp([log_chance_of(spelling) for spelling in spellings])
        return Completion(
            text=options.choices[chances.argmax()],
            probabilities=tuple(chances.tolist()),
            usage=Usage(len(start), seconds=sum(task.seconds for task in tasks)),
            prompt_ids=start if options.adapter else None,
            choice_ids=tuple(spellings) if options.adapter else None,
        )

    def _too_long(self, prompt: Tokens) -> Completion:
        """The failed reply to a prompt that leaves no room in the model's context."""
        cause = f"its prompt of {len(prompt):,} tokens fills the model's context of {self._network.context:,}"
        return Completion("", stop_reason="failure", cause=cause)

    def _encode_uncached(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False))

    def _mask_and_head_uncached(self, rules: Rules, sentence: Sentence | None, prefilled: bool) -> tuple[Mask, Head]:
        mask = Mask(self._table, rules, sentence, prefilled)
        return mask, self._network.output.head(mask.columns)

    def _shape_mask_uncached(self, shape: Shape, thought: bool) -> ShapeMask:
        return ShapeMask(self._spellings, compile_shape(shape), thought)

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._table)


def _options_for_thought(options: Options) -> Options:
    """The options under which a call's thought is sampled. A shape binds it only if it is all that is asked for."""
    budget = options.thinking_tokens or 0
    shape = options.rules.shape if CLOSE in options.stop else None
    return Options(
        max_tokens=budget,
        temperature=options.temperature,
        seed=derive_seed(options.seed),
        stop=(CLOSE,),
        rules=Rules(shape=shape),
        thinking_tokens=budget,
        adapter=options.adapter,
    )


def _join_parts(parts: Sequence[Completion]) -> Completion:
    """Make one completion of a thought, and of the answer after it if there is one."""
    usage = Usage(
        input_tokens=sum(part.usage.input_tokens for part in parts),
        output_tokens=sum(part.usage.output_tokens for part in parts),
        seconds=sum(part.usage.seconds or 0.0 for part in parts),
        thinking_tokens=parts[0].usage.output_tokens,
    )
    reasoning = "\n".join(part.reasoning for part in parts if part.reasoning)
    return replace(parts[-1], reasoning=reasoning, reasoning_kind="raw", usage=usage)


def _forks(spellings: Sequence[Tokens]) -> dict[Tokens, list[int]]:
    """The beginnings after which these spellings part, each with the tokens that can follow it."""
    following: dict[Tokens, set[int]] = defaultdict(set)
    for spelling in spellings:
        for length, token in enumerate(spelling):
            following[spelling[:length]].add(token)
    return {stem: sorted(tokens) for stem, tokens in following.items() if len(tokens) > 1}
