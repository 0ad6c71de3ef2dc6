"""The languages in which scans and photos are read."""

import asyncio

from pydantic import BaseModel

from freehold.knowledge import documents
from freehold.reader.languages import KNOWN, Language
from freehold.server.requests import AppDep, Caller, new_router

router = new_router("/api/admin/languages", "admin")


class LanguageList(BaseModel):
    languages: list[Language]
    #: The codes of the languages that can be added.
    others: list[str]


@router.get("")
async def list_languages(admin: Caller, app: AppDep) -> LanguageList:
    languages = await app.reader.languages.listing()
    return LanguageList(
        languages=languages, others=sorted({*KNOWN} - {one.code for one in languages})
    )


@router.put("/{code}")
async def add_language(code: str, admin: Caller, app: AppDep) -> LanguageList:
    await asyncio.to_thread(app.reader.languages.add, code)
    await app.database.write(documents.retry_unread_scans)
    app.knowledge.sync.wake()
    return await list_languages(admin, app)


@router.delete("/{code}")
async def remove_language(code: str, admin: Caller, app: AppDep) -> LanguageList:
    """Remove a language. It stays in use while it is the language of some account."""
    await asyncio.to_thread(app.reader.languages.remove, code)
    return await list_languages(admin, app)
