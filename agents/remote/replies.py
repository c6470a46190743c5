"""Turns a provider's reply into a completion that keeps to the options."""

import math
import re

from agents.decoding.automata import fit_to_shape
from agents.reasoning import split_reasoning
from agents.remote.names import Key
from agents.remote.providers.base import Reply, Request
from protocols.models import EMPTY, Completion, Options, Prompt, Usage

__all__ = ["completion_of", "estimated_tokens", "normalise_reply"]

# Fewer than English has, so that an estimate errs towards spending less.
_BYTES_PER_TOKEN = 3
# About what English has. It is for judging whether a text has passed its cap.
_BYTES_PER_WRITTEN_TOKEN = 4
# A server that counts fewer tokens than this allows has not read the whole prompt.
_MOST_CHARACTERS_PER_TOKEN = 10
_SURROGATE = re.compile("[\ud800-\udfff]")


def estimated_tokens(text: str) -> int:
    """Estimate a text's tokens from its length, for when no count is to be had."""
    return math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)


def normalise_reply(reply: Reply, request: Request, prompt: Prompt, key: Key) -> Reply:
    """Make a reply fit to cache: with no key in it, with token counts, and with the options that were applied."""
    reply = _move_inline_reasoning(reply)
    changes: dict[str, object] = {}
    for name in ("text", "reasoning", "cause"):
        changes[name] = key.scrub(_SURROGATE.sub("\ufffd", getattr(reply, name)))
    if reply.stop_reason == "end" and not reply.text.strip():
        changes |= {"stop_reason": "failure", "cause": EMPTY}
    applied = {"thinking_asked": prompt.options.thinking_tokens, **request.applied}
    applied["served"] = key.scrub(str(reply.applied.get("served")))[:200]
    prompt_characters = sum(len(" ".join(message.text.split())) for message in prompt.messages)
    if reply.input_tokens and prompt_characters > _MOST_CHARACTERS_PER_TOKEN * reply.input_tokens:
        applied["prompt"] = "cut"  # Ollama drops what does not fit its window, and says nothing.
    if reply.input_tokens is None or reply.output_tokens is None:
        applied["tokens"] = "estimated"
        changes["input_tokens"] = sum(estimated_tokens(message.text) for message in prompt.messages)
        changes["output_tokens"] = estimated_tokens(reply.reasoning + reply.text) + (reply.thinking_tokens or 0)
    return reply.model_copy(update={**changes, "applied": applied, "room": request.room})


def completion_of(reply: Reply, options: Options) -> Completion:
    """Turn a reply into a completion, whose text is cut at the options' token cap and stop strings.

    The server was given room for thinking on top of the cap, and the model may have used that for writing.
    """
    text = reply.text
    stop_reason = reply.stop_reason
    applied = reply.applied
    thinking_tokens = _thinking_tokens(reply)
    if stop_reason in ("end", "length"):
        text_tokens = _text_tokens(reply, thinking_tokens)
        if reply.room and text_tokens > options.max_tokens:
            text = text[: len(text) * options.max_tokens // text_tokens]
            stop_reason = "length"
            applied = {**applied, "cut": "after sampling"}
        if stop_ends := [text.index(stop) + len(stop) for stop in options.stop if stop in text]:
            text = text[: min(stop_ends)]
            stop_reason = "end"
    completion = Completion(
        text=text,
        reasoning=reply.reasoning,
        reasoning_kind=reply.reasoning_kind,
        stop_reason=stop_reason,
        usage=Usage(reply.input_tokens or 0, reply.output_tokens or 0, thinking_tokens=thinking_tokens or 0),
        applied=applied,
        cause=reply.cause,
        transient=reply.transient,
    )
    # A reply that never got past its thinking has no text to complete.
    if applied.get("constrained") and text:
        return fit_to_shape(completion, options.rules.shape)
    return completion


def _move_inline_reasoning(reply: Reply) -> Reply:
    """Move tagged thinking out of a reply's text, where an open model behind any protocol can leave it."""
    inline = split_reasoning(Completion(reply.text), opened=False)
    if inline.text == reply.text:
        return reply
    changes = {
        "text": inline.text,
        "reasoning": "\n".join(filter(None, (reply.reasoning, inline.reasoning))),
        "reasoning_kind": "raw" if inline.reasoning and reply.reasoning_kind == "none" else reply.reasoning_kind,
        "thinking_tokens": reply.thinking_tokens or None,
    }
    return reply.model_copy(update=changes)


def _thinking_tokens(reply: Reply) -> int | None:
    """The provider's count of thinking tokens or, if all the reasoning is in view, its share of the output."""
    if reply.thinking_tokens is not None or reply.reasoning_kind not in ("raw", "none"):
        return reply.thinking_tokens
    return round((reply.output_tokens or 0) * len(reply.reasoning) / max(1, len(reply.reasoning + reply.text)))


def _text_tokens(reply: Reply, thinking_tokens: int | None) -> int:
    """How many of the output tokens were the text. It is estimated if the thinking tokens are unknown."""
    output_tokens = reply.output_tokens or 0
    text_bytes = len(reply.text.encode())
    if thinking_tokens is None:
        return min(output_tokens, text_bytes // _BYTES_PER_WRITTEN_TOKEN)
    return min(output_tokens - thinking_tokens, text_bytes)
