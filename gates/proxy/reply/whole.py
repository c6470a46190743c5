"""Changes the texts of a reply that come whole: all of one that is not streamed, and some of one that is."""

import itertools
import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from gates.proxy.call import Call
from gates.proxy.json_tokens import to_json
from gates.proxy.refusals import unreadable
from gates.proxy.reply.filters import Filter, PassingFilter, TaggedAnswerFilter, WholeTextFilter
from gates.proxy.request.attachments import is_attachment
from protocols.wire.pieces import MODEL_PARTS, Json, Path, Piece, pieces, put
from protocols.wire.tags import stretches

__all__ = ["ReplyEditor"]

_JSON_ARGUMENTS = ("arguments", "partial_json", "function_call_arguments", "mcp_call_arguments")
# The events that hold a whole item or block, and its key in each.
_ITEM_KEYS = {
    "response.output_item.done": "item",
    "content_block_start": "content_block",
    "content_block_delta": "delta",
}


class ReplyEditor:
    """Changes the pieces of one reply in place, as the call's mode has it.

    Reasoning is masked. The answer is restored if the request was masked, and otherwise it is masked too.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        # Responses repeats each text whole after its deltas, up to four times.
        self._changed_texts: dict[tuple[str, str], str] = {}
        """What each text became, by its part and the text."""
        self._thoughts: dict[Path, tuple[str, str]] = {}
        """The reasoning of each block, as the model wrote it and as the caller got it."""

    def change_body(self, body: Json) -> None:
        """Change a reply that was not streamed, in place. Raises Refusal."""
        joined_paths = self._change_runs_of_text(body) if self._call.protocol == "messages" else []
        self.change(body, [piece for piece in pieces(body) if piece.path not in joined_paths], joined_paths)
        self._call.encrypt_id(body)
        self._call.save()

    def change(self, body: Json, to_change: Sequence[Piece], done_paths: Sequence[Path]) -> None:
        """Change these pieces of a reply or an event, and whatever else is not in `done_paths`. Raises Refusal."""
        compactions = []
        for path, item in _items_of(body):
            self._call.handle_item(item)
            if item.get("type") in ("compaction", "compaction_delta"):
                compactions.append(path)
        handled = [*done_paths, *compactions]
        others = []
        # A signature comes after what it signs.
        for piece in sorted(to_change, key=lambda piece: piece.form == "signature"):
            if any(piece.path[: len(path)] == path for path in compactions):
                continue
            if piece.form == "unreadable" or (piece.form == "unknown" and is_attachment(piece.value)):
                if not self._call.passes_attachments:
                    raise unreadable(piece.path, piece.value)
                handled.append(piece.path)
            elif piece.form == "signature" or (piece.part in MODEL_PARTS and piece.form == "content"):
                put(body, piece.path, self._new_value(piece))
                handled.append(piece.path)
            else:
                others.append(piece)
        self._call.change_rest(body, others, handled)

    def filter_for(self, piece: Piece, name: Path, opened: bool = False) -> Filter:
        """Make the filter for the text that a piece starts, or is the whole of.

        `name` is the text's path, or its channel in a stream. With `opened`, an answer starts inside reasoning.
        """
        if piece.form == "signature":
            if name[-1] != "signature":
                return PassingFilter()
            return WholeTextFilter(partial(self._signature_for, name), is_to_be_json=False)
        if piece.part == "tool_call":
            is_command = "shell_call_command" in name or name[-1] == "command"
            change = partial(self._call.screen_arguments, language="shell" if is_command else None)
            return WholeTextFilter(change, is_to_be_json=any(step in _JSON_ARGUMENTS for step in name))
        if piece.part == "answer":
            return TaggedAnswerFilter(self._call.text_filter, opened or self._call.config.opened_reasoning)
        return self._call.text_filter("other" if piece.part == "other" else "thinking")

    def record_change(self, piece: Piece, name: Path, original: str, changed: str) -> None:
        """Remember what became of a text that has ended, for its repeats and for its signature."""
        self._changed_texts[piece.part, original] = changed
        if (piece.part, piece.form) == ("thinking", "content"):
            self._thoughts[name[:-1]] = (original, changed)

    def _change_runs_of_text(self, body: Json) -> list[Path]:
        """Filter each run of Anthropic's text blocks as one text, and return the paths of those texts.

        Citations cut a sentence into blocks, and so may cut a value or a mask.
        """
        paths: list[Path] = []
        blocks = enumerate(body.get("content") or ())
        for is_text, group in itertools.groupby(blocks, lambda pair: pair[1].get("type") == "text"):
            run = list(group)
            if is_text and len(run) > 1:
                run_filter = TaggedAnswerFilter(self._call.text_filter, self._call.config.opened_reasoning)
                for index, block in run:
                    block["text"] = run_filter.feed(block["text"], last=index == run[-1][0])
                    paths.append(("content", index, "text"))
        return paths

    def _new_value(self, piece: Piece) -> Any:
        """Return a piece's text or data as the caller is to get it. A text that came before gets the same again."""
        is_text = isinstance(piece.value, str)
        text = piece.value if is_text else to_json(piece.value)
        if piece.form == "signature":
            return self._signature_for(piece.path, text)
        changed = self._changed_texts.get((piece.part, text))
        if changed is None and not is_text:
            changed = self._call.screen_json(text, piece.part)
        elif changed is None:
            opened = piece.part == "answer" and any(first.part == "thinking" for first in stretches(text)[:1])
            changed = self.filter_for(piece, piece.path, opened).feed(text, last=True)
        self.record_change(piece, piece.path, text, changed)
        return changed if is_text else json.loads(changed)

    def _signature_for(self, name: Path, signature: str) -> str:
        """Return the signature that the caller gets for a thought.

        The upstream accepts a thought again only as it wrote it. If it was masked, its original and the real signature
        are therefore encrypted together, and that stands in the signature's place.
        """
        original, changed = self._thoughts.get(name[:-1], ("", ""))
        if original == changed or name[-1] != "signature":
            return signature
        return self._call.thought_cipher.encrypt([signature, original])


def _items_of(body: Json) -> Iterator[tuple[Path, Json]]:
    """Yield the whole items and blocks of a reply or an event, with their paths."""
    key = _ITEM_KEYS.get(str(body.get("type")), "")
    if isinstance(body.get(key), dict):
        yield (key,), body[key]
    responses: list[tuple[Path, Json]] = [((), body)]
    if isinstance(body.get("response"), dict):
        responses.append((("response",), body["response"]))
    for path, response in responses:
        for name in ("content", "output"):
            items = response.get(name)
            if not isinstance(items, list):
                continue
            for index, item in enumerate(items):
                if isinstance(item, dict):
                    yield (*path, name, index), item
