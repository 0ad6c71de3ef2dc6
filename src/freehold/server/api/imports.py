"""Routes that import data from other products."""

from fastapi import Request

from freehold.chats.open_webui import importer
from freehold.server import uploads
from freehold.server.requests import AppDep, Caller, new_router

router = new_router("/api/imports", "chats")


@router.post("/open-webui", openapi_extra=uploads.documented())
async def import_open_webui(request: Request, person: Caller, app: AppDep) -> importer.ImportReport:
    """Import Open WebUI's export. A chat that was imported before gains only its new messages."""
    async with uploads.received(request) as (upload, _):
        ledger = app.journal.ledger
        return await importer.import_chats(app.library, ledger, person.account, upload.file)
