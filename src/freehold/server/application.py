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
    approvals,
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
from freehold.server.guard import Guard
from freehold.server.hooks import incoming, taps
from freehold.server.mcp.route import McpRoute, answer_a_program
from freehold.server.openai import audio, embeddings, images
from freehold.server.openai import routes as openai
from freehold.server.pages import add_pages


def build_api(app: App) -> FastAPI:
    api = FastAPI(
        title="Freehold",
        version=version("freehold"),
        # Both pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    api.state.app, api.state.metrics = app, Metrics(app)
    handle_failures(api)
    for resource in (
        # Routes are tried in order, so those of every turn come first.
        *(chats, runs, openai),
        *(status, accounts, oidc, keys, people, admin_models, policy),
        *(approvals, secrets, tool_servers, tasks, knowledge, memories, skills, embeddings),
        *(models, host, usage, storage, my_data, metrics, checks, backups),
        *(research, languages, browser, images, audio, speech),
        *(inbox, schedules, alerts, outputs, incoming, taps, agents),
        *(decisions, projects, imports, files, workspaces, deleting),
    ):
        api.include_router(resource.router)
    api.include_router(accounts.credentials)
    api.include_router(secrets.admin)
    api.include_router(usage.admin)
    api.include_router(storage.admin)
    api.include_router(alerts.hook)
    api.include_router(thumbnails.library)
    api.include_router(thumbnails.chats)
    api.router.routes.append(Route("/mcp", McpRoute()))
    app.cli_agents.mcp.set_result(partial(answer_a_program, app))
    if app.settings.oidc:
        # It holds the state and nonce of a sign-in in progress, and nothing else.
        api.add_middleware(
            SessionMiddleware,
            app.signing_key.hex(),
            "freehold-oidc",
            max_age=600,
            path="/api/oidc",
            https_only=(app.settings.public_url or "").startswith("https"),
        )
    api.add_middleware(storage.LendReserve, reserve=app.space.reserve)
    api.add_middleware(Guard, settings=app.settings)
    api.add_middleware(metrics.Counting, metrics=api.state.metrics)
    add_pages(api)
    return api
