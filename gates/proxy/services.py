"""What the calls of one process share."""

from pathlib import Path

from gates.catalog import find_gate
from gates.load import start_gate
from gates.masks import mask_key
from gates.proxy.config import ProxyConfig
from gates.proxy.counters import Counters
from gates.proxy.decisions import DecisionLog
from gates.proxy.encryption import proxy_secret
from gates.proxy.scanning import Scanner
from gates.proxy.scheduling import Scheduler
from gates.proxy.store import Store
from gates.proxy.upstream import Upstream

__all__ = ["Services"]


class Services:
    """Holds what all calls share: the gate, the secrets, the store, the log, the threads and the upstream.

    Making one loads the gate, and raises InputError for a mistake in the options.
    """

    def __init__(self, config: ProxyConfig) -> None:
        self.config = config
        self.secret = proxy_secret()
        self.mask_key = mask_key()
        overrides = config.changes().overrides()
        self.scanner = Scanner(start_gate(find_gate(config.gate), "mask", overrides, self.mask_key))
        self.log = None
        if config.log or config.shadow:
            self.log = DecisionLog(config.log or Path("-"), config.shadow)
        # In shadow mode the model sees real values, so its texts must not be remembered as safe to send.
        self.store = Store(self.secret, is_shared=not config.shadow)
        self.scheduler = Scheduler()
        self.upstream = Upstream(config.upstream, config.timeout)
        self.counters = Counters()
