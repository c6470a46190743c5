"""The `hf/` provider: a transformers chat model that answers a batch of prompts at a time."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_softmax
from transformers import AutoTokenizer

from agents.adapters import Factors
from agents.decoding.automata import closed, compile_shape
from agents.decoding.sampling import decode
from agents.decoding.shape_masks import ShapeMask, Spellings
from agents.decoding.token_masks import Mask, token_table
from agents.local.chat_format import ChatFormat
from agents.local.forward import CachedForward, Head
from agents.local.loading import pick_device
from agents.local.word_space import WordSpace, build_word_space
from agents.reasoning import split_reasoning
from protocols.models import Completion, Options, Prompt, Rules, Sentence, Shape, Tokens, Usage
from protocols.records import Message
from protocols.seeds import derive_seed
from protocols.wire.tags import CLOSE

__all__ = ["LocalModel"]

# Bounds the key-value cache: the rows of one pass times the tokens in the longest prompt.
_PROMPT_TOKENS_PER_PASS = 6144
# The same bound for prompts that share their examples, counting their replies too.
_TOKENS_PER_PASS = 24_576
_TRIAL = Prompt([Message(speaker="user", text="How many primes lie between 80 and 100?")], Options(8, temperature=0))


class LocalModel:
    """Writes replies, and weighs choices, on the best device that this machine has."""

    def __init__(self, folder: Path, adapters: Sequence[Path] = ()) -> None:
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        self._chat, self.device = ChatFormat(self._tokenizer), pick_device()
        self._forward = CachedForward(folder, self.device, adapters)
        self._forwards = {"": self._forward}
        stops = [*np.ravel(self._forward.stops), *self._chat.stops]
        self._table = token_table(self._tokenizer, stops, len(self._forward.output.weight), self._chat.tags)
        self._compile = lru_cache(8)(self._compile_uncached)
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
        return build_word_space(self._table, self._forward.output.weight.float().cpu().numpy())

    def reset(self) -> None:
        """Drop every adapter, and what was kept of earlier replies."""
        self._forwards = {"": self._forward}
        self._forward.forget()

    def adapt(self, name: str, factors: Factors) -> None:
        """Hold an adapter for the prompts that name it."""
        self._forwards[name] = self._forward.adapted(factors)

    def tokenise(self, prompt: Prompt, reply: str) -> tuple[Tokens, Tokens]:
        """A reply leaves out the prompt's prefill. One to a prompt that stops at the closing tag is the thought."""
        if self.thinks and prompt.options.thinking_tokens and CLOSE in prompt.options.stop:
            ending = self._table.encode(self._chat.thought_end)
        else:
            ending = [self._tokenizer.eos_token_id]
        spelt = self._table.encode(reply) if prompt.options.prefill else self._encode(self._chat.defused(reply))
        return self._encode(self._chat.rendered(prompt).text), (*spelt, *ending)

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Answer every prompt. A model with think tags first thinks, up to the budget, and free of a reply's rules."""
        thinking = {
            place: Prompt(messages, _thinking(options))
            for place, (messages, options) in enumerate(prompts)
            if self.thinks and options.thinking_tokens and not options.reasoning
        }
        thoughts = dict(zip(thinking, self._answer([*thinking.values()]), strict=True))
        # A reply that is to stop at the closing tag is the thought alone.
        asked = {at: each for at, each in enumerate(prompts) if at not in thoughts or CLOSE not in each.options.stop}
        for place in asked.keys() & thoughts.keys():
            messages, options = asked[place]
            asked[place] = Prompt(messages, replace(options, reasoning=thoughts[place].reasoning, thinking_tokens=0))
        replies = dict(zip(asked, self._answer([*asked.values()]), strict=True))
        return [
            self._joined(thoughts.get(place), replies.get(place), prompt.options)
            for place, prompt in enumerate(prompts)
        ]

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

    def _answer(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Prompts that decode under the same mask, after the same examples, share their passes through the model."""
        groups: dict[object, list[int]] = defaultdict(list)
        for place, (messages, options) in enumerate(prompts):
            mask = options.choices or (replace(options.rules, shape=None), options.sentence)
            groups[mask, options.adapter, bool(options.prefill), *messages[: options.shared]].append(place)
        answers: dict[int, Completion] = {}
        for places in groups.values():
            # Neighbours share a pass, and are padded to the longest of them.
            places.sort(key=lambda place: _length(prompts[place]))
            group, started = [prompts[place] for place in places], time.perf_counter()
            replies = list((self._choose if group[0].options.choices else self._write)(group))
            seconds = (time.perf_counter() - started) / len(group)
            for place, reply in zip(places, replies, strict=True):
                answers[place] = replace(reply, usage=replace(reply.usage, seconds=seconds))
        return [answers[place] for place in range(len(prompts))]

    def _write(self, prompts: Sequence[Prompt]) -> Iterator[Completion]:
        first = prompts[0].options
        mask, head = self._compile(replace(first.rules, shape=None), first.sentence, bool(first.prefill))
        rendered = [*map(self._chat.rendered, prompts)]
        tokens = [self._encode(each.text) for each in rendered]
        for part in self._write_passes(tokens, prompts):
            options, thoughts = [each.options for each in prompts[part]], [each.in_thought for each in rendered[part]]
            shapes = [each.rules.shape for each in options]
            shape_masks = [
                self._shape_mask(each, thought) if each else None
                for each, thought in zip(shapes, thoughts, strict=True)
            ]
            forward = self._forwards[first.adapter]
            replies = decode(forward.start(tokens[part], head), mask, tokens[part], options, shape_masks, forward.keep)
            yield from map(closed, map(split_reasoning, replies, thoughts), shapes, thoughts)

    def _write_passes(self, tokens: Sequence[tuple[int, ...]], prompts: Sequence[Prompt]) -> list[slice]:
        if not (prompts[0].options.shared and self._forward.batches):
            return self._passes(tokens)
        held_once = self._forward.held_once(tokens)
        rows = max(
            len(each) - held_once + prompt.options.max_tokens for each, prompt in zip(tokens, prompts, strict=True)
        )
        return _cut(len(tokens), _TOKENS_PER_PASS // rows)

    def _choose(self, prompts: Sequence[Prompt]) -> Iterator[Completion]:
        """Give each choice the probability that decoding would reach it, if it could spell nothing else."""
        options = prompts[0].options
        stop = min(self._table.stops)
        spellings = [
            (*self._table.encode((" " if options.prefill else "") + choice), stop) for choice in options.choices
        ]
        branches: dict[tuple[int, ...], set[int]] = defaultdict(set)
        for spelling in spellings:
            for length, token in enumerate(spelling):
                branches[spelling[:length]].add(token)
        forks = {stem: sorted(tokens) for stem, tokens in branches.items() if len(tokens) > 1}
        columns = np.array(sorted({stop}.union(*forks.values())))
        head = Head(self._forward.output, columns)
        starts = [self._encode(self._chat.rendered(prompt).text) for prompt in prompts]
        tokens = [start + stem for start in starts for stem in forks]
        forward = self._forwards[options.adapter]
        logits = (row for part in self._passes(tokens) for row in forward.start(tokens[part], head).logits)
        for start in starts:
            steps: dict[tuple[int, ...], float] = {}
            for stem, following in forks.items():
                weights = log_softmax(next(logits)[np.searchsorted(columns, following)].astype(np.float64))
                steps.update({(*stem, token): weight for token, weight in zip(following, weights, strict=True)})
            chances = np.exp([sum(steps.get(word[: end + 1], 0.0) for end in range(len(word))) for word in spellings])
            yield Completion(
                text=options.choices[chances.argmax()], probabilities=tuple(chances.tolist()), usage=Usage(len(start))
            )

    def _passes(self, tokens: Sequence[Sequence[int]]) -> list[slice]:
        most = _PROMPT_TOKENS_PER_PASS // max(map(len, tokens), default=1) if self._forward.batches else 1
        return _cut(len(tokens), most)

    def _encode_uncached(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False))

    def _compile_uncached(self, rules: Rules, sentence: Sentence | None, prefilled: bool) -> tuple[Mask, Head]:
        mask = Mask(self._table, rules, sentence, prefilled)
        return mask, Head(self._forward.output, mask.columns)

    def _shape_mask_uncached(self, shape: Shape, thought: bool) -> ShapeMask:
        return ShapeMask(self._spellings, compile_shape(shape), thought)

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._table)


def _thinking(options: Options) -> Options:
    """A shape binds the thought only where the thought is all that is asked for."""
    budget, rules = options.thinking_tokens or 0, Rules(shape=options.rules.shape if CLOSE in options.stop else None)
    thought = Options(budget, options.temperature, seed=derive_seed(options.seed), stop=(CLOSE,), rules=rules)
    return replace(thought, thinking_tokens=budget, shared=options.shared, adapter=options.adapter)


def _length(prompt: Prompt) -> int:
    return sum(len(message.text) for message in prompt.messages) + len(prompt.options.prefill)


def _cut(rows: int, most: int) -> list[slice]:
    """Cut a batch into passes of nearly equal size."""
    count = -(-rows // max(1, most))
    return [slice(rows * part // count, rows * (part + 1) // count) for part in range(count)]
