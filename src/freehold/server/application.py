"""Build the HTTP application from the routers under api, auth, admin, hooks and clients."""

import pkgutil
from functools import partial
from importlib import import_module
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from starlette.middleware.sessions import SessionMiddleware
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from freehold.app import App
from freehold.monitoring.metrics import Metrics
from freehold.server.admin import metrics
from freehold.server.api import chats, runs, storage
from freehold.server.clients.openai import chat
from freehold.server.failures import handle_failures
from freehold.server.guard import HostGuard
from freehold.server.mcp.route import McpRoute, answer_cli_agent
from freehold.server.origins import AllowedOrigins
from freehold.server.pages import add_pages

#: Routes are tried in order, so those that every chat message uses come first.
_MODULES = [chats, runs, chat]
for _package in ("api", "auth", "admin", "hooks", "clients"):
    _folder = import_module(f"freehold.server.{_package}")
    for _found in pkgutil.walk_packages(_folder.__path__, f"{_folder.__name__}."):
        _MODULES.append(import_module(_found.name))


def build_routes() -> FastAPI:
    """Return the API's routes without an App, which is enough for the OpenAPI document."""
    api = FastAPI(
        title="Freehold",
        version=version("freehold"),
        # Both pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for module in dict.fromkeys(_MODULES):
        for value in vars(module).values():
            if isinstance(value, APIRouter):
                api.include_router(value)
    return api


def build_api(app: App) -> FastAPI:
    api = build_routes()
    api.state.app, api.state.metrics = app, Metrics(app)
    handle_failures(api)
    api.router.routes.append(Route("/mcp", McpRoute()))
    app.cli_agents.mcp.set_result(partial(answer_cli_agent, app))
    if app.settings.oidc:
        api.add_middleware(_sign_on_cookie, app)
    api.add_middleware(storage.DiskReserveMiddleware, reserve=app.space.reserve)
    api.add_middleware(AllowedOrigins)
    api.add_middleware(HostGuard)
    api.add_middleware(metrics.MetricsMiddleware, metrics=api.state.metrics)
    add_pages(api)
    return api


def _sign_on_cookie(inner: ASGIApp, app: App) -> ASGIApp:
    """Return middleware for the cookie that holds the state and nonce of a sign-in in progress."""
    key = app.signing_key.hex()
    cookie = partial(SessionMiddleware, inner, key, "freehold-oidc", max_age=600, path="/api/oidc")
    plain, secure = cookie(), cookie(https_only=True)

    async def with_cookie(scope: Scope, receive: Receive, send: Send) -> None:
        is_secure = (app.settings.public_url or "").startswith("https")
        await (secure if is_secure else plain)(scope, receive, send)

    return with_cookie
