"""The HTTP application."""

from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.sessions import SessionMiddleware
from starlette.routing import Route

from freehold.app import App
from freehold.monitoring.metrics import Metrics
from freehold.server import (
    accounts,
    admin_agents,
    admin_backups,
    admin_host,
    admin_languages,
    admin_models,
    admin_people,
    admin_policy,
    admin_research,
    alerts,
    approvals,
    browser,
    chats,
    checks,
    decisions,
    deleting,
    files,
    hooks,
    imports,
    inbox,
    keys,
    knowledge,
    memories,
    metrics,
    models,
    my_data,
    oidc,
    outputs,
    projects,
    runs,
    schedules,
    secrets,
    skills,
    speech,
    status,
    storage,
    taps,
    tasks,
    thumbnails,
    tool_servers,
    usage,
    workspaces,
)
from freehold.server.failures import handle_failures
from freehold.server.guard import Guard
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
        *(status, accounts, oidc, keys, admin_people, admin_models, admin_policy),
        *(approvals, secrets, tool_servers, tasks, knowledge, memories, skills, embeddings),
        *(models, admin_host, usage, storage, my_data, metrics, checks, admin_backups),
        *(admin_research, admin_languages, browser, images, audio, speech),
        *(inbox, schedules, alerts, outputs, hooks, taps, admin_agents),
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
    app.lane.mcp.set_result(partial(answer_a_program, app))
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
