"""Reads a remote model's name, and finds its address and its key."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr

from protocols.errors import InputError
from protocols.files.paths import user_path
from protocols.files.weights import digest

__all__ = ["KEY_VARIABLES", "Key", "RemoteModel", "find_key", "read_name"]

KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "server": ("SERVER_API_KEY",),
    "vllm": (),
}

_APIS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_SERVER = re.compile(r"(.+?)@(https?://.+)", re.IGNORECASE | re.DOTALL)
# A shorter key is a placeholder such as EMPTY, and hiding it would damage ordinary text.
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class RemoteModel:
    """A model that is reached over HTTP. `name` is as the user wrote it, and `model` as the provider knows it."""

    name: str
    provider: str
    model: str
    url: str = field(default="", repr=False)
    adapter: Path | None = None
    revision: str | None = None
    """A digest of a vLLM model's own folder and adapter. No provider says which weights are behind a name."""
    socket: str = ""
    """The path of a Unix socket that takes the place of the URL's host."""

    @property
    def host(self) -> str:
        """Where requests go, without any user or path."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def on_loopback(self) -> bool:
        """Whether the address is this machine's own."""
        name = urlsplit(self.url).hostname or "localhost"
        try:
            return ipaddress.ip_address(name).is_loopback
        except ValueError:
            return name == "localhost"

    @property
    def off_site(self) -> bool:
        """Whether prompts may leave the user's machines. A local proxy for an API passes them on."""
        return self.provider in _APIS or not self.on_loopback


@dataclass(frozen=True)
class Key:
    """A key that no `repr` shows, and the variable that it came from."""

    variable: str
    secret: SecretStr

    @property
    def value(self) -> str:
        """The key itself, or nothing where a server needs none."""
        return self.secret.get_secret_value()

    def scrub(self, text: str) -> str:
        """Take the key out of what a server said, since some quote it back."""
        return text.replace(self.value, f"[{self.variable}]") if len(self.value) >= _SHORTEST_SECRET else text


def read_name(name: str) -> RemoteModel:
    """Parse a remote model's name. Nothing is contacted, and no error repeats a URL, which could hold a password."""
    provider, _, rest = name.partition("/")
    if provider in _APIS:
        variable = f"{provider.upper()}_BASE_URL"
        if "://" in rest:
            raise InputError(f"An {provider}/ model takes no URL. Set {variable}, or use server/.")
        url = _check_url(os.environ.get(variable, "").strip() or _APIS[provider], variable)
        return RemoteModel(name, provider, rest, url)
    if provider == "vllm":
        return _vllm_model(rest)
    match = _SERVER.fullmatch(rest)
    if not match:
        raise InputError("A server/ model needs a name and a URL, as in server/smollm2@http://127.0.0.1:8080/v1.")
    model, given_url = match.groups()
    url = _check_url(given_url, "The URL of a server/ model").removesuffix("/chat/completions")
    if "@" in urlsplit(url).netloc or "?" in url or "#" in url:
        raise InputError("The URL of a server/ model is recorded, so it takes no user or query. Set SERVER_API_KEY.")
    return RemoteModel(name, provider, model, url if urlsplit(url).path else f"{url}/v1")


def find_key(model: RemoteModel) -> Key:
    """Read a model's key from its provider's own environment variable, and from no other's."""
    variables = KEY_VARIABLES[model.provider]
    for variable in variables:
        if value := os.environ.get(variable, "").strip():
            if not re.fullmatch("[!-~]+", value):
                raise InputError(f"{variable} holds a space, a line break or a letter that no key has. Copy it again.")
            return Key(variable, SecretStr(value))
    if model.provider in _APIS:
        raise InputError(f"{model.name} needs a key. Set {variables[0]}.")
    return Key(next(iter(variables), ""), SecretStr(""))


def _check_url(url: str, source: str) -> str:
    """Return a web address without its last slash, or raise InputError. `source` says where the user gave it."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"\s", url):
            return url.rstrip("/")
    except ValueError:
        pass
    raise InputError(f"{source} is not a web address. Write it as http://HOST:PORT/v1.")


def _vllm_model(rest: str) -> RemoteModel:
    """Parse the `NAME` or `NAME@ADAPTER` after `vllm/`. Folders are made absolute, so that any node finds them."""
    model, _, adapter_name = rest.partition("@")
    if "://" in rest:
        raise InputError("vllm/ starts its own server. For one that is running, write server/NAME@URL.")
    if not model or model.startswith("-"):
        raise InputError(f"'vllm/{rest}' names no model. Write vllm/OWNER/NAME or vllm/FOLDER.")
    adapter = user_path(adapter_name).resolve() if adapter_name else None
    if adapter and not all((adapter / name).is_file() for name in ("adapter_config.json", "adapter_model.safetensors")):
        raise InputError(
            f"{adapter_name} lacks adapter_config.json or adapter_model.safetensors. Name a LoRA saved by peft."
        )
    digests = []
    if user_path(model).is_dir():
        folder = user_path(model).resolve()
        model = str(folder)
        digests.append(digest(folder))
    name = f"vllm/{model}"
    if adapter:
        name += f"@{adapter}"
        digests.append(digest(adapter))
    return RemoteModel(name, "vllm", model, adapter=adapter, revision="+".join(digests) or None)
