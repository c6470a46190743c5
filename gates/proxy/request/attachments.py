"""Deals with the images, sounds and files of a request, which the gate cannot read."""

import re
from typing import Any

from gates.proxy.config import AttachmentPolicy
from gates.proxy.json_tokens import to_json
from gates.proxy.refusals import Protocol, Refusal
from gates.proxy.request.fields import BLOCK, TYPES
from protocols.wire.pieces import Json

__all__ = ["Attachments", "is_attachment"]

_NOTE = "(An attached {} was withheld for privacy, so you cannot see it.)"
# A computer tool's result has to be a picture, so it gets a white pixel.
_BLANK_PICTURE = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
)
# The start of a data URL, or so long a run of base64 that it is no text.
_ENCODED = re.compile(r"data:[\w/+.-]{0,100};base64,|[A-Za-z\d+/]{1000}")
_MEDIA_TYPE_KEYS = ("media_type", "mime_type", "mimeType")


def is_attachment(block: Json) -> bool:
    """Whether a block holds something other than text, or points to it."""
    kind = str(block.get("type"))
    if kind in TYPES["attachments"] or kind == "computer_screenshot":
        return True
    if kind == "image_generation_call":
        return bool(block.get("result"))
    source = block.get("source")
    if isinstance(source, dict):
        return source.get("type") not in ("text", "content")
    if kind in ("text", "input_text", "output_text") or "role" in block or kind.endswith(("citation", "_path")):
        return False
    if not TYPES["attachment_keys"].isdisjoint(block) and "text" not in block:
        return True
    return ("data" in block and any(key in block for key in _MEDIA_TYPE_KEYS)) or _holds_encoded_file(block)


def _holds_encoded_file(block: Json) -> bool:
    """Whether a block of a new kind holds a file in base64.

    What the protocols call text is read as text, whatever it holds.
    """
    if str(block.get("type")) in TYPES["thinking"]:
        return False
    for key, child in block.items():
        if key in BLOCK["text"] or key in BLOCK["opaque"] or key in BLOCK["arguments"] or key in BLOCK["thinking"]:
            continue
        contents = child.values() if isinstance(child, dict) and key == block.get("type") else [child]
        if any(isinstance(content, str) and _ENCODED.match(content) for content in contents):
            return True
    return False


class Attachments:
    """Replaces, passes or refuses the attachments of one request."""

    def __init__(self, policy: AttachmentPolicy, protocol: Protocol) -> None:
        self._policy = policy
        self._text_type = "input_text" if protocol == "responses" else "text"
        self.count = 0
        self.size = 0
        """How many characters they have, which do not count towards the limit on a request's text."""

    def handle_block(self, holder: Any, key: str | int, is_item: bool) -> None:
        """Refuse, pass or replace the attachment at `holder[key]`. Its replacement is one that is valid in that place.

        With `is_item`, it stands in the history itself, and not in a message.
        """
        block = holder[key]
        noun = _noun_for(str(block.get("type")))
        if not self._apply_policy(block, noun):
            return
        note = {"type": self._text_type, "text": _NOTE.format(noun)}
        if block.get("type") == "computer_screenshot":
            holder[key] = {"type": "computer_screenshot", "image_url": _BLANK_PICTURE}
        elif block.get("type") == "image_generation_call":
            block["result"] = None
        elif block.get("type") == "document" and isinstance(holder, dict):
            holder[key] = {
                "type": "document",
                "source": {"type": "text", "media_type": "text/plain", "data": note["text"]},
            }
        elif is_item:
            holder[key] = {"role": "user", "content": [note]}
        elif "cache_control" in block:
            holder[key] = note | {"cache_control": block["cache_control"]}
        else:
            holder[key] = note

    def handle_field(self, message: Json, key: str) -> None:
        """Refuse, pass or replace attachments that stand under a key of their own, beside a message's content."""
        noun = _noun_for(key)
        if not self._apply_policy(message[key], noun):
            return
        del message[key]
        note = _NOTE.format(noun)
        content = message.get("content")
        if isinstance(content, list):
            content.append({"type": self._text_type, "text": note})
        else:
            message["content"] = f"{content}\n{note}" if content else note

    def _apply_policy(self, attachment: object, noun: str) -> bool:
        """Count an attachment, and return whether a note is to replace it. Raises Refusal if the policy refuses it."""
        if self._policy == "refuse":
            raise Refusal(400, "unreadable", f"the gate reads only text, and cannot read the attached {noun}.")
        self.count += 1
        self.size += len(to_json(attachment))
        return self._policy == "note"


def _noun_for(kind: str) -> str:
    if "image" in kind or "screenshot" in kind:
        return "image"
    return "sound" if "audio" in kind else "file"
