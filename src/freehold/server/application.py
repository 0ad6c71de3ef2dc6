"""The HTTP application."""

from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.sessions import SessionMiddleware
from starlette.routing import Route

from freehold.app import App
from freehold.monitoring.metrics import Metrics
from freehold.server.admin import (
    agents,
    backups,
    checks,
    host,
    languages,
    metrics,
    people,
    policy,
    research,
)
from freehold.server.admin import models as admin_models
from freehold.server.api import (
    browser,
    chats,
    decisions,
    imports,
    models,
    my_data,
    projects,
    runs,
    secrets,
    speech,
    status,
    storage,
    tasks,
    tool_servers,
    usage,
)
from freehold.server.api.automation import alerts, inbox, outputs, schedules
from freehold.server.api.library import (
    deleting,
    files,
    knowledge,
    memories,
    skills,
    thumbnails,
    workspaces,
)
from freehold.server.auth import accounts, keys, oidc
from freehold.server.failures import handle_failures
from freehold.server.guard import HostGuard
from freehold.server.hooks import incoming, taps
from freehold.server.mcp.route import McpRoute, answer_cli_agent
from freehold.server.openai import audio, embeddings, images
from freehold.server.openai import routes as openai
from freehold.server.pages import add_pages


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
    for resource in (
        # Routes are tried in order, so those that every chat message uses come first.
        *(chats, runs, openai),
        *(status, accounts, oidc, keys, people, admin_models, policy),
        *(secrets, tool_servers, tasks, knowledge, memories, skills, embeddings),
        *(models, host, usage, storage, my_data, metrics, checks, backups),
        *(research, languages, browser, images, audio, speech),
        *(inbox, schedules, alerts, outputs, incoming, taps, agents),
        *(decisions, projects, imports, files, workspaces),
    ):
        api.include_router(resource.router)
    for router in (
        *(accounts.credentials, secrets.admin, usage.admin, storage.admin, my_data.admin),
        *(deleting.of_files, deleting.of_collections, deleting.of_memories),
        *(decisions.approvals, alerts.hook, thumbnails.library, thumbnails.chats),
    ):
        api.include_router(router)
    return api


def build_api(app: App) -> FastAPI:
    api = build_routes()
    api.state.app, api.state.metrics = app, Metrics(app)
    handle_failures(api)
    api.router.routes.append(Route("/mcp", McpRoute()))
    app.cli_agents.mcp.set_result(partial(answer_cli_agent, app))
    if app.settings.oidc:
        # This cookie holds only the state and nonce of a sign-in in progress.
        api.add_middleware(
            SessionMiddleware,
            app.signing_key.hex(),
            "freehold-oidc",
            max_age=600,
            path="/api/oidc",
            https_only=(app.settings.public_url or "").startswith("https"),
        )
    api.add_middleware(storage.DiskReserveMiddleware, reserve=app.space.reserve)
    api.add_middleware(HostGuard, settings=app.settings)
    api.add_middleware(metrics.MetricsMiddleware, metrics=api.state.metrics)
    add_pages(api)
    return api
