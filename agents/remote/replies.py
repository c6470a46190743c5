"""Turns a provider's reply into a completion that keeps to the options."""

import re

from agents.decoding.automata import closed
from agents.reasoning import split_reasoning
from agents.remote.names import Key
from agents.remote.providers.base import Reply, Request
from protocols.models import EMPTY, Completion, Options, Prompt, Usage

__all__ = ["completion_of", "estimated_tokens", "settled"]

# Fewer than English has, so that an estimate errs towards spending less.
_BYTES_PER_TOKEN = 3
_BYTES_PER_WRITTEN_TOKEN = 4
_MOST_CHARACTERS_PER_TOKEN = 10
_SURROGATE = re.compile("[\ud800-\udfff]")


def estimated_tokens(text: str) -> int:
    """For when no count is to be had."""
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)


def settled(reply: Reply, request: Request, prompt: Prompt, key: Key) -> Reply:
    """Make a reply fit to keep: with no key in it, with token counts, and with what was applied."""
    # An open model behind any protocol can leave its thinking in the text.
    if (inline := split_reasoning(Completion(reply.text), opened=False)).text != reply.text:
        reasoning = "\n".join(filter(None, (reply.reasoning, inline.reasoning)))
        kind = "raw" if inline.reasoning and reply.reasoning_kind == "none" else reply.reasoning_kind
        tokens = reply.thinking_tokens or None
        reply = reply.model_copy(
            update={"text": inline.text, "reasoning": reasoning, "reasoning_kind": kind, "thinking_tokens": tokens}
        )
    changes: dict[str, object] = {
        name: key.scrub(_SURROGATE.sub("\ufffd", getattr(reply, name))) for name in ("text", "reasoning", "cause")
    }
    if reply.stop_reason == "end" and not reply.text.strip():
        changes |= {"stop_reason": "failure", "cause": EMPTY}
    applied = {"thinking_asked": prompt.options.thinking_tokens, **request.applied}
    applied["served"] = key.scrub(str(reply.applied.get("served")))[:200]
    told = sum(len(" ".join(message.text.split())) for message in prompt.messages)
    if reply.input_tokens and told > _MOST_CHARACTERS_PER_TOKEN * reply.input_tokens:
        applied["prompt"] = "cut"  # Ollama drops what does not fit its window, and says nothing.
    if reply.input_tokens is None or reply.output_tokens is None:
        applied["tokens"] = "estimated"
        changes["input_tokens"] = sum(estimated_tokens(message.text) for message in prompt.messages)
        changes["output_tokens"] = estimated_tokens(reply.reasoning + reply.text) + (reply.thinking_tokens or 0)
    return reply.model_copy(update={**changes, "applied": applied, "room": request.room})


def completion_of(reply: Reply, options: Options) -> Completion:
    """Room that was given for thinking can be used for writing, so the cap on the text is applied again here."""
    text, stop_reason, applied = reply.text, reply.stop_reason, reply.applied
    output, thinking = reply.output_tokens or 0, reply.thinking_tokens
    if thinking is None and reply.reasoning_kind in ("raw", "none"):
        thinking = round(output * len(reply.reasoning) / max(1, len(reply.reasoning + text)))
    if stop_reason in ("end", "length"):
        most = len(text.encode())
        written = min(output, most // _BYTES_PER_WRITTEN_TOKEN) if thinking is None else min(output - thinking, most)
        if reply.room and written > options.max_tokens:
            text, stop_reason = text[: len(text) * options.max_tokens // written], "length"
            applied = {**applied, "cut": "after sampling"}
        if ends := [text.index(stop) + len(stop) for stop in options.stop if stop in text]:
            text, stop_reason = text[: min(ends)], "end"
    completion = Completion(
        text=text,
        reasoning=reply.reasoning,
        reasoning_kind=reply.reasoning_kind,
        stop_reason=stop_reason,
        usage=Usage(reply.input_tokens or 0, output, thinking_tokens=thinking or 0),
        applied=applied,
        cause=reply.cause,
        transient=reply.transient,
    )
    # A reply that never got past its thinking has no text to close.
    return closed(completion, options.rules.shape) if applied.get("constrained") and text else completion
