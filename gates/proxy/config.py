"""The options of the proxy."""

from pathlib import Path
from typing import Literal, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from gates.cli.options import GateFlags
from protocols.errors import InputError

__all__ = ["CONFIG_VARIABLE", "AttachmentPolicy", "ProxyConfig"]

CONFIG_VARIABLE = "SOTTOVOCE_PROXY"

AttachmentPolicy: TypeAlias = Literal["note", "pass", "refuse"]


class ProxyConfig(GateFlags):
    """Guard an endpoint of chat completions, Responses or Anthropic's messages. Clients change only their base URL."""

    upstream: str
    """The base URL that clients use now, such as https://api.openai.com/v1 or https://api.anthropic.com."""
    requests: Literal["masked", "as-is"] = "masked"
    """masked: the model sees masks, and the caller gets its values back in the answer and in tool calls.
    as-is: the model sees the data, and its reasoning and answer are masked."""
    attachments: AttachmentPolicy | None = None
    """What becomes of images, sounds and files, which the gate cannot read. note: each is replaced by a short note.
    pass: the model gets them. refuse: the call fails. The default is note, or pass with --requests as-is."""
    mask_tool_calls: bool = False
    """With --requests as-is, mask the arguments of tool calls too. Tools then get masks in place of values."""
    log: Path | None = None
    """A file to which each decision is appended as a line of JSON: its rule, type and place, and never a value.
    - is standard error."""
    shadow: bool = False
    """Mask nothing and refuse nothing, and only log what would be. Without --log, the log goes to standard error."""
    opened_reasoning: bool = False
    """For a server that streams reasoning in the answer's field and sends only the closing tag."""
    max_bytes: int = Field(2_000_000, ge=1, le=10_000_000)
    """The limit on a request's size, without its attachments."""
    timeout: float = Field(600, gt=0)
    """How many seconds the upstream may be silent, and how many a call has left once the proxy is told to stop."""

    @property
    def attachment_policy(self) -> AttachmentPolicy:
        """The option `attachments`, or its default in this mode."""
        if self.attachments:
            return self.attachments
        return "pass" if self.requests == "as-is" else "note"

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        """Refuse an upstream that is no plain URL, and an option that would have no effect."""
        # The URL is not repeated in a message, since it may hold a key.
        parts = urlsplit(self.upstream)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise InputError("--upstream is no URL. Write it as in https://api.openai.com/v1.")
        if parts.username or parts.query or parts.fragment:
            raise InputError("--upstream holds a password or a query. Leave it out: each caller sends its own key.")
        if self.mask_tool_calls and self.requests != "as-is":
            raise InputError("--mask-tool-calls has no effect alone. Add --requests as-is.")
        return self
