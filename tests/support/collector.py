"""What an OTLP receiver makes of the requests that reached an `Outside`."""

from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.installation import eventually


def received(collector):
    """Every span, once, as a receiver decodes it."""

    def plain(value):
        value = getattr(value, value.WhichOneof("value"))
        return [*map(plain, value.values)] if hasattr(value, "values") else value

    exports = (ExportTraceServiceRequest.FromString(body) for _, body in [*collector.posts])
    scopes = (s for export in exports for r in export.resource_spans for s in r.scope_spans)
    return {
        span.span_id: SimpleNamespace(
            raw=span, name=span.name, has={a.key: plain(a.value) for a in span.attributes}
        )
        for scope in scopes
        for span in scope.spans
    }


def trace_of(collector, run):
    def spans():
        return [s for s in received(collector).values() if s.raw.trace_id.hex().endswith(run["id"])]

    return eventually(spans)
