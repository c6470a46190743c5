"""The proxy's Prometheus metrics. No label holds anything that a caller wrote."""

import collections
import os
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

__all__ = ["Counters"]

_BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


class Counters:
    """Counts calls, masked values and the time that screening takes.

    With a folder in PROMETHEUS_MULTIPROC_DIR, the workers that share it are counted together.
    """

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.calls = Counter(
            "sottovoce_proxy_requests", "Calls, by how they ended.", ("protocol", "outcome"), registry=self._registry
        )
        self.values = Counter(
            "sottovoce_proxy_masked_values",
            "Values that were masked, each once in a call.",
            ("side", "type"),
            registry=self._registry,
        )
        self.seconds = Histogram(
            "sottovoce_proxy_request_gate_seconds",
            "The time from a request's arrival to its departure.",
            buckets=_BUCKETS,
            registry=self._registry,
        )

    def count_values(self, values: Iterable[tuple[str, str]]) -> None:
        """Count masked values, each given by its side and its type."""
        for labels, count in collections.Counter(values).items():
            self.values.labels(*labels).inc(count)

    def text(self) -> bytes:
        """The current values of all the metrics, in Prometheus's text format."""
        if not os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
            return generate_latest(self._registry)
        all_workers = CollectorRegistry()
        MultiProcessCollector(all_workers)  # type: ignore[no-untyped-call]
        return generate_latest(all_workers)
