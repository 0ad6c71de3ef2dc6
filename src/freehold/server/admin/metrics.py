"""`/metrics`, and the counting of requests."""

import time
from collections.abc import Awaitable
from http import HTTPMethod

from fastapi import Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from freehold.errors import Forbidden
from freehold.monitoring.gauges import gauges
from freehold.monitoring.metrics import Metrics
from freehold.server.requests import AppDep, Caller, new_router

router = new_router("", "metrics")


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request, person: Caller, app: AppDep) -> PlainTextResponse:
    """Return the metrics in Prometheus's text format."""
    if not person.account.admin:
        raise Forbidden("Only an admin's key can read the metrics.")
    registries = request.app.state.metrics.registry, await gauges(app)
    text = b"".join(map(generate_latest, registries))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class MetricsMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, answered = time.perf_counter(), False

        # This is not a coroutine, so that a streamed chunk costs only the test of a flag.
        def count_and_send(message: Message) -> Awaitable[None]:
            nonlocal answered
            if not answered:
                answered = True
                self._count(scope, message["status"], began)
            return send(message)

        try:
            await self._app(scope, receive, count_and_send)
        except Exception:
            if not answered:  # An outer handler sends the 500 for this exception.
                self._count(scope, 500, began)
            raise

    def _count(self, scope: Scope, status: int, began: float) -> None:
        route = scope.get("route")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        area = (getattr(route, "tags", None) or ["other"])[0]
        self._metrics.requests.labels(method, getattr(route, "path", "other"), status).inc()
        self._metrics.request_time.labels(area).observe(time.perf_counter() - began)
