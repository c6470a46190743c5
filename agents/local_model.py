"""The `hf/` provider: a transformers chat model that answers a batch of prompts at a time."""

import re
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
from agents.automata import closed, compile_shape
from agents.decoding import decode
from agents.guides import Guide, Spellings
from agents.loading import pick_device
from agents.masks import Mask, token_table
from agents.reasoning import split_reasoning
from agents.trunk import Head, Trunk
from agents.word_space import WordSpace, build_word_space
from protocols.errors import InputError
from protocols.models import Completion, Options, Prompt, Rules, Sentence, StopReason, Tokens, Usage
from protocols.seeds import derive_seed
from protocols.shapes import Shape
from protocols.wire.tags import CLOSE, OPEN, opens_reasoning

__all__ = ["LocalModel"]

# Bounds the key-value cache: the rows of one pass times the tokens in the longest prompt.
_PROMPT_TOKENS_PER_PASS = 6144
# The same bound for prompts that share their examples, counting their replies too.
_TOKENS_PER_PASS = 24_576
_TOKENS_IN_A_STOP = 16


class LocalModel:
    """Writes replies, and weighs choices, on the best device that this machine has."""

    def __init__(self, folder: Path, adapters: Sequence[Path] = ()) -> None:
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        if not self._tokenizer.chat_template:
            raise InputError("it has no chat template. Use a chat model.")
        self.device = pick_device()
        self.thinks = OPEN in str(self._tokenizer.chat_template) or OPEN in self._tokenizer.get_added_vocab()
        """Whether the model reasons between think tags before it replies."""
        self._trunk = Trunk(folder, self.device, adapters)
        self._trunks = {"": self._trunk}
        self._table = token_table(self._tokenizer, self._trunk.stops)
        markers = [token for token in self._tokenizer.get_added_vocab() if len(token.strip()) > 1]
        self._markers = re.compile("|".join(map(re.escape, markers)) or "(?!)")
        self._compile = lru_cache(8)(self._compile_uncached)
        self._guide = lru_cache(16)(self._guide_uncached)
        self._encode = lru_cache(256)(self._encode_uncached)

    def word_space(self) -> WordSpace:
        """Derive the steering basis from this model's output embeddings."""
        return build_word_space(self._table, self._trunk.output.weight.float().cpu().numpy())

    def reset(self) -> None:
        """Drop every adapter, and what was kept of earlier replies."""
        self._trunks = {"": self._trunk}
        self._trunk.forget()

    def adapt(self, name: str, factors: Factors) -> None:
        """Hold an adapter for the prompts that name it."""
        self._trunks[name] = self._trunk.adapted(factors)

    def tokenise(self, prompt: Prompt, reply: str) -> tuple[Tokens, Tokens]:
        """A reply leaves out the prompt's prefill. One to a prompt that stops at the closing tag is the thought."""
        if self.thinks and prompt.options.thinking_tokens and CLOSE in prompt.options.stop:
            ending = self._table.encode(f"\n{CLOSE}")
        else:
            ending = [self._tokenizer.eos_token_id]
        spelt = self._table.encode(reply) if prompt.options.prefill else self._encode(self._defuse(reply))
        return self._encode(self._render(prompt)), (*spelt, *ending)

    def read(self, prompt: Prompt, tokens: Tokens) -> Completion:
        """The reply that these tokens spell, up to where sampling would have stopped."""
        rendered = self._render(prompt)
        stop_reason: StopReason = "length"
        for end, token in enumerate(tokens, 1):
            ending = self._table.decode(tokens[max(0, end - _TOKENS_IN_A_STOP) : end])
            if token in self._table.stops or any(stop in ending for stop in prompt.options.stop):
                tokens, stop_reason = tokens[:end], "end"
                break
        asked, text = self._encode(rendered), self._table.decode(tokens).strip()
        usage = Usage(len(asked), len(tokens))
        reply = Completion(text, stop_reason=stop_reason, usage=usage, token_ids=tokens, prompt_ids=asked)
        return split_reasoning(reply, opens_reasoning(rendered))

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
        texts = [self._render(prompt) for prompt in prompts]
        tokens = [self._encode(text) for text in texts]
        for part in self._write_passes(tokens, prompts):
            options, thoughts = [each.options for each in prompts[part]], [*map(opens_reasoning, texts[part])]
            shapes = [each.rules.shape for each in options]
            guides = [
                self._guide(each, thought) if each else None for each, thought in zip(shapes, thoughts, strict=True)
            ]
            trunk = self._trunks[first.adapter]
            replies = decode(trunk.start(tokens[part], head), mask, tokens[part], options, guides, trunk.keep)
            yield from map(closed, map(split_reasoning, replies, thoughts), shapes, thoughts)

    def _write_passes(self, tokens: Sequence[tuple[int, ...]], prompts: Sequence[Prompt]) -> list[slice]:
        if not prompts[0].options.shared:
            return _passes(tokens)
        held_once = self._trunk.held_once(tokens)
        rows = max(
            len(each) - held_once + prompt.options.max_tokens for each, prompt in zip(tokens, prompts, strict=True)
        )
        return _cut(len(tokens), _TOKENS_PER_PASS // rows)

    def _choose(self, prompts: Sequence[Prompt]) -> Iterator[Completion]:
        """Give each choice the probability that decoding would reach it, if it could spell nothing else."""
        options = prompts[0].options
        stop = min(self._table.stops)
        spellings = [(*self._table.encode(" " * bool(options.prefill) + choice), stop) for choice in options.choices]
        branches: dict[tuple[int, ...], set[int]] = defaultdict(set)
        for spelling in spellings:
            for length, token in enumerate(spelling):
                branches[spelling[:length]].add(token)
        forks = {stem: sorted(tokens) for stem, tokens in branches.items() if len(tokens) > 1}
        columns = np.array(sorted({stop}.union(*forks.values())))
        head = Head(self._trunk.output, columns)
        starts = [self._encode(self._render(prompt)) for prompt in prompts]
        tokens = [start + stem for start in starts for stem in forks]
        trunk = self._trunks[options.adapter]
        logits = (row for part in _passes(tokens) for row in trunk.start(tokens[part], head).logits)
        for start in starts:
            steps: dict[tuple[int, ...], float] = {}
            for stem, following in forks.items():
                weights = log_softmax(next(logits)[np.searchsorted(columns, following)].astype(np.float64))
                steps.update({(*stem, token): weight for token, weight in zip(following, weights, strict=True)})
            chances = np.exp([sum(steps.get(word[: end + 1], 0.0) for end in range(len(word))) for word in spellings])
            yield Completion(
                text=options.choices[chances.argmax()], probabilities=tuple(chances.tolist()), usage=Usage(len(start))
            )

    def _render(self, prompt: Prompt) -> str:
        messages = [{"role": message.speaker, "content": self._defuse(message.text)} for message in prompt.messages]
        options = prompt.options
        text: str = self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        if self.thinks and options.thinking_tokens is not None and text.rstrip().endswith(CLOSE):
            text = text.rpartition(OPEN)[0] or text  # This template turns thinking off unless it is told otherwise.
        opened = opens_reasoning(text)
        opening = "" if opened else f"{OPEN}\n"
        if options.reasoning or (self.thinks and options.thinking_tokens == 0):
            text += f"{opening}{self._defuse(options.reasoning)}\n{CLOSE}\n\n"
        elif self.thinks and options.thinking_tokens:
            text += opening
        elif opened and (options.prefill or options.choices):
            text += f"\n{CLOSE}\n\n"
        return text + self._defuse(prompt.options.prefill)

    def _defuse(self, text: str) -> str:
        """Break up control tokens with a zero-width space, so that a message cannot end a turn or open one."""
        return self._markers.sub(lambda marker: f"{marker[0][0]}\u200b{marker[0][1:]}", text)

    def _encode_uncached(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False))

    def _compile_uncached(self, rules: Rules, sentence: Sentence | None, prefilled: bool) -> tuple[Mask, Head]:
        mask = Mask(self._table, rules, sentence, prefilled)
        return mask, Head(self._trunk.output, mask.columns)

    def _guide_uncached(self, shape: Shape, thought: bool) -> Guide:
        return Guide(self._spellings, compile_shape(shape), thought)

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


def _passes(tokens: Sequence[Sequence[int]]) -> list[slice]:
    return _cut(len(tokens), _PROMPT_TOKENS_PER_PASS // max(map(len, tokens))) if tokens else []


def _cut(rows: int, most: int) -> list[slice]:
    """Cut a batch into passes of nearly equal size."""
    count = -(-rows // max(1, most))
    return [slice(rows * part // count, rows * (part + 1) // count) for part in range(count)]
