"""The languages in which scans and photos are read."""

import asyncio

from pydantic import BaseModel

from freehold.knowledge import documents
from freehold.reader.languages import KNOWN, Language
from freehold.server.requests import TheApp, Who, new_router

router = new_router("/api/admin/languages", "admin")


class Listing(BaseModel):
    languages: list[Language]
    #: The codes of those that can be added.
    others: list[str]


@router.get("")
async def list_languages(admin: Who, app: TheApp) -> Listing:
    languages = await app.reader.languages.listing()
    return Listing(languages=languages, others=sorted({*KNOWN} - {one.code for one in languages}))


@router.put("/{code}")
async def add_language(code: str, admin: Who, app: TheApp) -> Listing:
    await asyncio.to_thread(app.reader.languages.add, code)
    await app.database.write(documents.try_unread_writing_again)
    app.knowledge.sync.wake()
    return await list_languages(admin, app)


@router.delete("/{code}")
async def remove_language(code: str, admin: Who, app: TheApp) -> Listing:
    """A language stays for as long as it is somebody's own."""
    await asyncio.to_thread(app.reader.languages.remove, code)
    return await list_languages(admin, app)
