"""The web app's files."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

STATIC = Path(__file__).with_name("static")

_PAGES = ("/", "/welcome", "/account", "/chats/{id}", "/decisions/{id}")
_HEADERS = {
    # Nothing that a model writes can run, load anything from elsewhere, or frame an approval.
    "Content-Security-Policy": (
        "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cache-Control": "no-cache",
}


def add_pages(api: FastAPI) -> None:
    async def page() -> FileResponse:
        return FileResponse(STATIC / "index.html", headers=_HEADERS)

    for path in _PAGES:
        api.add_api_route(path, page, include_in_schema=False)
    api.mount("/assets", StaticFiles(directory=STATIC / "assets"))
