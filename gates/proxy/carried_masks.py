"""Carries a conversation's masks past the points at which the upstream keeps its history in place of the caller."""

import secrets

from gates.proxy.encryption import Cipher
from gates.proxy.json_tokens import to_json
from gates.proxy.refusals import history_at_upstream
from gates.proxy.store import Store
from protocols.wire.pieces import Json

__all__ = ["CarriedMasks"]

# An id that would be longer holds the key to its masks, and those wait in the store.
_LONGEST_ID = 2000


class CarriedMasks:
    """Keeps one caller's tables of masks for stored responses and compaction blocks.

    A table is only ever stored encrypted, under a key that the caller brings and the proxy does not keep.
    """

    def __init__(self, store: Store, secret: bytes, caller: bytes) -> None:
        self._store = store
        self._secret = secret
        self._caller = caller
        self._id_cipher = Cipher(secret, b"ids" + caller)

    def encrypt_into_id(self, response_id: str, masks: Json) -> str:
        """Make an id that holds a stored response's id and its masks, for `previous_response_id` to continue from."""
        encrypted_id = self._id_cipher.encrypt([response_id, masks], "resp_")
        if len(encrypted_id) <= _LONGEST_ID:
            return encrypted_id
        key = secrets.token_urlsafe()
        self._put(key, masks)
        return self._id_cipher.encrypt([response_id, key], "resp_")

    def decrypt_id(self, encrypted_id: object) -> tuple[str, Json] | None:
        """Return the upstream's id and the masks, or None if the id is the upstream's already. Raises Refusal."""
        content = self._id_cipher.decrypt(encrypted_id, "previous_response_id")
        if content is None:
            return None
        response_id, masks_or_key = content
        masks = self._get(masks_or_key) if isinstance(masks_or_key, str) else masks_or_key
        if masks is None:
            raise history_at_upstream("previous_response_id, whose masks this machine does not have,")
        return response_id, masks

    def keep_for_compaction(self, block: Json, masks: Json) -> None:
        """Store the masks of a compaction block. Its summary goes on using them after the caller drops their values."""
        self._put(_key_of(block), masks)

    def of_compaction(self, block: Json) -> Json | None:
        """The masks that were stored for a compaction block. None if it did not come through this machine's proxies."""
        return self._get(_key_of(block))

    def _put(self, key: str, masks: Json) -> None:
        name = self._name_in_store(key)
        self._store.put({name: Cipher(self._secret, name).encrypt(masks).encode()}, replace=True)

    def _get(self, key: str) -> Json | None:
        name = self._name_in_store(key)
        ciphertext = self._store.get(name)
        if ciphertext is None:
            return None
        return dict(Cipher(self._secret, name).decrypt(ciphertext.decode(), "a stored table of masks"))

    def _name_in_store(self, key: str) -> bytes:
        """The name of a table's entry. The table's encryption key is derived from it too."""
        return b"masks" + self._caller + key.encode(errors="surrogatepass")


def _key_of(block: Json) -> str:
    return to_json(block.get("encrypted_content") or block.get("content"))
