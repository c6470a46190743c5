"""A proxy that puts a gate in front of a model's endpoint. Clients change only their base URL."""

from typing import TYPE_CHECKING

from protocols.runtime.imports import lazy_exports

if TYPE_CHECKING:
    from gates.proxy.app import create_app
    from gates.proxy.config import ProxyConfig

__all__ = ["ProxyConfig", "create_app"]

__getattr__ = lazy_exports(__name__, {"ProxyConfig": ".config", "create_app": ".app"})
