"""The base class of the proxy's two modes: what a call does to its request, and to each kind of text in its reply."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from gates.escaping.languages import Language
from gates.proxy.carried_masks import CarriedMasks
from gates.proxy.decisions import CallLog, Decision
from gates.proxy.encryption import Cipher
from gates.proxy.refusals import Protocol, Refusal, too_large
from gates.proxy.reply.filters import Filter
from gates.proxy.request.attachments import Attachments
from gates.proxy.request.history import History
from gates.proxy.services import Services
from protocols.wire.pieces import Json, Path, Piece

__all__ = ["Call"]


class Call(ABC):
    """One request and its reply. Its methods compute, so they run in worker threads, and any may raise Refusal."""

    refused_fields: Sequence[str] = ("background", "conversation", "audio")

    def __init__(self, services: Services, protocol: Protocol, caller: bytes) -> None:
        """`caller` is a digest of the request's API key."""
        self.protocol = protocol
        self.config = services.config
        self.log = CallLog(services.log)
        # An encrypted thought is only ever sent upstream, so it need not be tied to the caller's key, as values are.
        self.thought_cipher = Cipher(services.secret, b"thoughts")
        self._scanner = services.scanner
        self._caller = caller
        self._carried = CarriedMasks(services.store, services.secret, caller)
        self._is_stored = False
        """Whether the upstream keeps the response, so that a later request can continue from it."""
        self._previous_id: str | None = None
        """`previous_response_id` as the caller gave it, if it was one of the proxy's."""
        self._encrypted_ids: dict[str, str] = {}

    def prepare(self, body: Json, size: int) -> None:
        """Make a request ready for the upstream, in place. `size` is its length in bytes."""
        for name in self.refused_fields:
            if body.get(name):
                raise Refusal(400, "unsupported", f"{name} would carry text past the gate. Leave it out.")
        self.log.map_places(body)
        attachments = Attachments(self.config.attachment_policy, self.protocol)
        history = History(body, attachments)
        if self.config.attachment_policy == "note":
            self.log.add("request", "*", [Decision("attachment", "attachments", 0, 0)] * attachments.count)
        if size - attachments.size > self.config.max_bytes:
            raise too_large(self.config.max_bytes)
        self._decrypt_thoughts(history)
        earlier_masks = self._continue_stored_response(body)
        self._screen(body, history, earlier_masks)

    def encrypt_id(self, response: Json) -> None:
        """Give a stored response an id that carries its masks, so that `previous_response_id` can continue from it."""
        upstream_id = response.get("id")
        if self._is_stored and isinstance(upstream_id, str) and response.get("object") != "response.compaction":
            # A stream gives the id in several events, and must give the same one each time.
            if upstream_id not in self._encrypted_ids:
                masks = self._saved_masks()
                new_id = self._carried.encrypt_into_id(upstream_id, masks) if masks else upstream_id
                self._encrypted_ids[upstream_id] = new_id
            response["id"] = self._encrypted_ids[upstream_id]
        if self._previous_id and response.get("previous_response_id"):
            response["previous_response_id"] = self._previous_id

    def _continue_stored_response(self, body: Json) -> Json:
        """Put the upstream's own id back into `previous_response_id`, and return the masks that the id carried."""
        self._is_stored = self.protocol == "responses" and body.get("store") is not False
        id_and_masks = self._carried.decrypt_id(body.get("previous_response_id"))
        if id_and_masks is None:
            return {}
        self._previous_id = body["previous_response_id"]
        body["previous_response_id"], masks = id_and_masks
        return masks

    def _decrypt_thoughts(self, history: History) -> None:
        """Put back the original of each signed thought and each summary that the caller was given masked."""
        for stretch in history.stretches:
            for block in stretch.signed:
                original = self.thought_cipher.decrypt(block["signature"], "a thinking block's signature")
                if original:
                    text_key = "thinking" if "thinking" in block else "text"
                    block["signature"], block[text_key] = original
                    # The model wrote it, and masking it would void its signature.
                    stretch.slots = [slot for slot in stretch.slots if slot.holder is not block]
            for block in stretch.compactions:
                original = self.thought_cipher.decrypt(block.get("encrypted_content"), "a compaction block")
                if original:
                    block["encrypted_content"], block["content"] = original

    @abstractmethod
    def _screen(self, body: Json, history: History, earlier_masks: Json) -> None:
        """Mask the request in place, or only learn its values, as the mode has it.

        `earlier_masks` are those of the stored response that it continues.
        """

    @abstractmethod
    def _saved_masks(self) -> Json:
        """The request's masks with what they stand for, as JSON that a later call can go on from."""

    def prepare_embeddings(self, body: Json, size: int) -> None:
        """Make a request for embeddings ready, in place."""
        if size > self.config.max_bytes:
            raise too_large(self.config.max_bytes)
        self.log.map_places(body)

    @property
    @abstractmethod
    def passes_attachments(self) -> bool:
        """Whether an image or a sound in the reply may reach the caller."""

    def screen_header(self, content: str) -> str:
        """Return a header that may hold free text, as the upstream is to get it."""
        return content

    @abstractmethod
    def text_filter(self, part: str) -> Filter:
        """Make a filter for the next text of the reply, whose part is `answer`, `thinking` or `other`."""

    @abstractmethod
    def screen_arguments(self, text: str, language: Language | None = None) -> str:
        """Return a tool call's input as the caller is to get it.

        `language` is that of a text that is no JSON, if known.
        """

    @abstractmethod
    def change_rest(self, body: Json, others: Sequence[Piece], handled: Sequence[Path]) -> None:
        """Change, in place, what a reply or an event holds besides the model's own texts.

        `others` are its remaining pieces. The paths in `handled` have been dealt with already.
        """

    @abstractmethod
    def screen_error(self, text: str) -> str:
        """Return an error of the upstream's, which may quote the request, as the caller is to get it."""

    @abstractmethod
    def screen_json(self, text: str, part: str) -> str:
        """Return JSON that the model wrote as this part of its reply, as the caller is to get it."""

    @abstractmethod
    def handle_item(self, item: Json) -> None:
        """Deal with a whole item or block of the reply, which the caller may send back in a later request."""

    def save(self) -> None:
        """Keep what later calls will need of the reply so far, and write the log."""
        self.log.flush()

    @abstractmethod
    def used_masks(self) -> Iterator[tuple[str, str]]:
        """Yield the side, `request` or `reply`, and the mask of each value that was masked, for the counters."""
