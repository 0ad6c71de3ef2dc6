"""The HTTP application."""

from importlib.metadata import version

from fastapi import FastAPI

from freehold.app import App
from freehold.server import accounts, chats, decisions, runs, status
from freehold.server.failures import handle_failures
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
    api.state.app = app
    handle_failures(api)
    for resource in (status, accounts, chats, runs, decisions, openai):
        api.include_router(resource.router)
    add_pages(api)
    return api
