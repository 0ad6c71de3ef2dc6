"""Where traces go: OTLP over HTTP.

OpenTelemetry's own exporter is not used, because it takes headers, keys and proxies from the
environment, where only the settings may say what leaves.
"""

import asyncio
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import aiohttp
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from freehold.ledger.events import Json
from freehold.monitoring.spans import Span
from freehold.notifications.channels.base import request, require_success
from freehold.settings.monitoring import TraceSettings
from freehold.vault import Vault

_KEY = "monitoring.traces"


class Collector:
    def __init__(self, settings: TraceSettings, vault: Vault) -> None:
        self._settings = settings
        self._vault = vault
        self._version = version("freehold")

    async def send(self, spans: Sequence[trace_pb2.Span]) -> None:
        """Send spans. Raise `RetryLater` or `Unanswered` if another try may work."""
        export = ExportTraceServiceRequest()
        if spans:
            ours = export.resource_spans.add()
            service = {"service.name": "freehold", "service.version": self._version}
            ours.resource.attributes.extend(_attributes(service))
            ours.scope_spans.add(spans=spans).scope.name = "freehold"
        body, headers = export.SerializeToString(), await asyncio.to_thread(self._headers)
        async with request("POST", self._settings.url, data=body, headers=headers) as reply:
            await require_success(reply, 10)

    def _headers(self) -> dict[str, str]:
        settings, reveal = self._settings, self._vault.reveal
        headers = {
            name: value if isinstance(value, str) else reveal(value, f"{_KEY}.headers.{name}")
            for name, value in settings.headers.items()
        }
        if settings.username and settings.password:
            password = reveal(settings.password, f"{_KEY}.password")
            headers["Authorization"] = aiohttp.encode_basic_auth(settings.username, password)
        return headers | {"Content-Type": "application/x-protobuf"}


def encoded(root_id: str, span: Span, more: Json) -> trace_pb2.Span:
    kinds, failed = trace_pb2.Span, span.attributes.get("error.type")
    return trace_pb2.Span(
        trace_id=bytes.fromhex(root_id.zfill(32)),
        span_id=span.id,
        parent_span_id=span.parent,
        name=span.name,
        kind=kinds.SPAN_KIND_CLIENT if span.is_client else kinds.SPAN_KIND_INTERNAL,
        start_time_unix_nano=span.start * 1_000_000,
        # The clocks of two machines can disagree.
        end_time_unix_nano=max(span.start, span.end) * 1_000_000,
        attributes=_attributes(span.attributes | more),
        status=trace_pb2.Status(code=trace_pb2.Status.STATUS_CODE_ERROR) if failed else None,
    )


def _attributes(values: Json) -> list[KeyValue]:
    return [KeyValue(key=k, value=_value(v)) for k, v in values.items() if v is not None]


def _value(value: Any) -> AnyValue:
    match value:
        case list():
            return AnyValue(array_value=ArrayValue(values=map(_value, value)))
        case int() if abs(value) < 1 << 63:
            return AnyValue(int_value=int(value))
        case float():
            return AnyValue(double_value=value)
    return AnyValue(string_value=str(value))
