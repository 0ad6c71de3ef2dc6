"""The languages in which scans and photos are read."""

from collections.abc import Callable

from pydantic import BaseModel, JsonValue

from freehold.configuration.sections import Key
from freehold.configuration.updating import update
from freehold.errors import Invalid
from freehold.knowledge import documents
from freehold.reader.languages import KNOWN, Language
from freehold.reader.parsers.ocr.languages import language_of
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
    if (language := language_of(code)) not in KNOWN:
        raise Invalid(f"Scans in {code} cannot be read. Give a language's code, such as de.")
    await _update(app, admin, lambda added: added | {language})
    await app.database.write(documents.retry_unread_scans)
    app.knowledge.sync.wake()
    return await list_languages(admin, app)


@router.delete("/{code}")
async def remove_language(code: str, admin: Caller, app: AppDep) -> LanguageList:
    """Remove a language. It stays in use while it is the language of some account."""
    await _update(app, admin, lambda added: added - {language_of(code)})
    return await list_languages(admin, app)


async def _update(app: AppDep, admin: Caller, change: Callable[[set[str]], set[str]]) -> None:
    def changed(added: list[str] | None) -> JsonValue:
        return [*sorted(change({*(added or ())}))] or None

    await update(app.settings_editor, Key("languages"), changed, admin.account.name)
