"""Moves a reply's tagged reasoning out of its text, and cuts a trace at a number of tokens."""

from collections.abc import Sequence
from dataclasses import replace

from protocols.models import Completion
from protocols.wire.tags import Stretch, stretches

__all__ = ["first_tokens", "split_reasoning"]


def split_reasoning(completion: Completion, opened: bool) -> Completion:
    """Move whatever is between think tags from a reply's `text` to its `reasoning`.

    `opened` says that the prompt ended with the opening tag. A closing tag that nothing opened counts even without
    that. In a reply that is cut short while thinking, all that follows the opening tag is reasoning.
    A reply that is a thought alone keeps its `token_ends`, as offsets in that thought.
    """
    parts = stretches(completion.text, opened or None)
    if all(stretch.part == "answer" for stretch in parts):
        return completion
    spans = _thought_spans(parts)
    reasoning = "\n".join(completion.text[start:end] for start, end in spans)
    text = "".join(stretch.text for stretch in parts if stretch.part == "answer").strip()
    token_ends = None
    if completion.token_ends is not None and not text:
        token_ends = tuple(_offset_in_thought(end, spans) for end in completion.token_ends)
    return replace(completion, text=text, reasoning=reasoning, reasoning_kind="raw", token_ends=token_ends)


def first_tokens(trace: Completion, count: int) -> str:
    """What a local model had written after `count` tokens: of its text or, if it only thought, of its thought."""
    written = trace.text or trace.reasoning
    if trace.token_ends is None or count >= len(trace.token_ends):
        return written
    if count == 0:
        return ""
    return written[: trace.token_ends[count - 1]]


def _thought_spans(parts: Sequence[Stretch]) -> list[tuple[int, int]]:
    """Where each stretch of thinking starts and ends, without the white space around it."""
    spans = []
    position = 0
    for part, text in parts:
        if part == "thinking" and text.strip():
            start = position + len(text) - len(text.lstrip())
            end = position + len(text.rstrip())
            spans.append((start, end))
        position += len(text)
    return spans


def _offset_in_thought(offset: int, spans: Sequence[tuple[int, int]]) -> int:
    """Turn an offset in the reply into one in its thought, which is the spans with a line break between each two."""
    lengths = [min(offset, end) - start for start, end in spans if start < offset]
    line_breaks = max(0, len(lengths) - 1)
    return sum(lengths) + line_breaks
