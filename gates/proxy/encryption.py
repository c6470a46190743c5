"""Encrypts what a caller must bring back in a later call, so that no process has to remember it."""

import base64
import hmac
import json
import os
import secrets
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from filelock import FileLock

from gates.proxy.refusals import Refusal
from protocols.errors import InputError
from protocols.files.paths import cache_folder
from protocols.run_folder import write_atomically

__all__ = ["SECRET_VARIABLE", "Cipher", "proxy_secret"]

SECRET_VARIABLE = "SOTTOVOCE_PROXY_SECRET"

# Tells the proxy's ciphertext from the upstream's own ids and signatures.
_MARK = "sottovoce1_"
_SHORTEST_SECRET = 32


def proxy_secret() -> bytes:
    """Return the secret that the proxy's keys are derived from.

    It comes from the environment, or else from a file that all of this user's proxies on this machine share, which is
    made on first use.
    """
    secret = os.environ.get(SECRET_VARIABLE)
    if secret is not None:
        if len(secret) < _SHORTEST_SECRET:
            cause = f"{SECRET_VARIABLE} has fewer than {_SHORTEST_SECRET} characters."
            raise InputError(f"{cause} Use: openssl rand -hex 32")
        return os.fsencode(secret)
    path = cache_folder() / "proxy-secret"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.is_file() or path.stat().st_size < _SHORTEST_SECRET:
                write_atomically(path, secrets.token_hex(_SHORTEST_SECRET).encode())
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot keep a secret in {path}: {error.strerror}. Set {SECRET_VARIABLE}.") from error


class Cipher:
    """Encrypts JSON under a key that is derived from the proxy's secret and an `owner`, such as one caller."""

    def __init__(self, secret: bytes, owner: bytes) -> None:
        self._fernet = Fernet(base64.urlsafe_b64encode(hmac.digest(secret, owner, "sha256")))

    def encrypt(self, content: Any, prefix: str = "") -> str:
        """Encrypt any JSON into a string that can stand in the place of an id or a signature."""
        token = self._fernet.encrypt(json.dumps(content).encode()).decode()
        return prefix + _MARK + token.rstrip("=")

    def decrypt(self, text: object, what: str) -> Any:
        """Return the JSON that `encrypt` was given, or None if the text is not the proxy's ciphertext.

        Raises Refusal if it was encrypted under another key. `what` names the text in that message.
        """
        if not isinstance(text, str) or _MARK not in text:
            return None
        token = text.partition(_MARK)[2]
        padding = "=" * (-len(token) % 4)
        try:
            return json.loads(self._fernet.decrypt(token + padding))
        except (InvalidToken, ValueError):
            raise Refusal(
                400, "foreign_seal", f"{what} was made under another API key or proxy secret. Leave it out."
            ) from None
