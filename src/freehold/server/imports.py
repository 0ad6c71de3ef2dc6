"""Moving in from other products."""

import asyncio

from fastapi import Request

from freehold.runs import open_webui
from freehold.server import uploads
from freehold.server.requests import TheApp, Who, new_router

router = new_router("/api/imports", "chats")


@router.post("/open-webui", openapi_extra=uploads.documented())
async def import_open_webui(request: Request, person: Who, app: TheApp) -> open_webui.Report:
    """Chats that were imported before are skipped."""
    async with uploads.received(request) as (upload, _):
        place = app.database, app.journal.ledger, person.account.id
        return await asyncio.to_thread(open_webui.import_chats, *place, upload.file)
