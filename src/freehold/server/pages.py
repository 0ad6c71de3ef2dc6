"""The web app's files."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.gzip import GZipMiddleware

STATIC = Path(__file__).with_name("static")

_PAGES = (
    *("/", "/welcome", "/account", "/archive", "/library", "/admin", "/admin/{section}"),
    *("/chats/{id}", "/chats/{id}/workspace", "/runs/{id}", "/projects/{id}"),
    *("/decisions", "/decisions/{id}", "/tools", "/tools/signed-in/{issuer}"),
    *("/tasks", "/tasks/{id}", "/knowledge", "/knowledge/{id}", "/documents/{id}"),
    *("/memory", "/memory/{id}", "/skills", "/models", "/usage", "/skills/{name}"),
    *("/inbox", "/inbox/{id}", "/schedules", "/schedules/{id}", "/alerts", "/outputs", "/tap"),
    *("/admin/agents/{name}", "/admin/settings/{name}", "/browser"),
)
# Nothing that a model writes can run, load anything from elsewhere, or frame an approval.
_POLICY = "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'"
_APP = f"{_POLICY}; img-src 'self' blob: data:; frame-ancestors 'none'"
# The terminal's library writes inline styles, so it gets a frame of its own.
_FRAME = f"{_POLICY}; style-src 'self' 'unsafe-inline'; frame-ancestors 'self'"


def add_pages(api: FastAPI) -> None:
    for path in _PAGES:
        api.add_api_route(path, _page("index.html", _APP), include_in_schema=False)
    api.add_api_route("/terminal", _page("terminal.html", _FRAME), include_in_schema=False)
    api.mount("/assets", GZipMiddleware(StaticFiles(directory=STATIC / "assets"), compresslevel=6))


def _page(name: str, policy: str) -> Callable[[], Awaitable[FileResponse]]:
    headers = {
        "Content-Security-Policy": policy,
        "Referrer-Policy": "same-origin",
        "X-DNS-Prefetch-Control": "off",
        "Cache-Control": "no-cache",
    }

    async def page() -> FileResponse:
        return FileResponse(STATIC / name, headers=headers)

    return page
