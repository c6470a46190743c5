"""A span processor for OpenTelemetry's SDK."""

from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import Event, ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import Link, Status

from gates.gate import Gate

__all__ = ["MaskingSpanProcessor"]


class MaskingSpanProcessor(SpanProcessor):
    """Hands another processor each span with its name, attributes, events, links and status masked."""

    def __init__(self, gate: Gate, processor: SpanProcessor) -> None:
        self._gate = gate
        self._processor = processor

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._processor.on_start(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        """Pass on a masked copy of a span. If the gate fails, the copy has none of the span's texts."""
        events = [{"event": event.name, "attributes": event.attributes} for event in span.events]
        links = [link.attributes for link in span.links]
        try:
            masked = self._gate.mask([span.name, span.attributes, span.status.description, events, links])
        except Exception:
            masked = ["withheld", {"sottovoce.gate_failed": True}, None, [], []]
        self._processor.on_end(_span_with(span, *masked))

    def shutdown(self) -> None:
        self._processor.shutdown()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._processor.force_flush(timeout_millis)


def _span_with(
    span: ReadableSpan, name: str, attributes: Any, description: str | None, events: list[Any], links: list[Any]
) -> ReadableSpan:
    """Copy a span, with these parts in the place of its own."""
    return ReadableSpan(
        name=name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=attributes,
        events=[
            Event(masked["event"], masked["attributes"], event.timestamp)
            for event, masked in zip(span.events, events, strict=False)
        ],
        links=[Link(link.context, masked) for link, masked in zip(span.links, links, strict=False)],
        kind=span.kind,
        status=Status(span.status.status_code, description),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
