"""Where web searches go."""

from pydantic import BaseModel

from freehold.configuration.editor import Edit
from freehold.configuration.sections import Key
from freehold.research.research import Provider
from freehold.server.inputs import Input
from freehold.server.requests import AppDep, Caller, new_router

router = new_router("/api/admin/research", "admin")


class SearchProvider(BaseModel):
    provider: Provider | None


class KeylessSearch(Input):
    keyless: bool


@router.get("")
async def get_searching(admin: Caller, app: AppDep) -> SearchProvider:
    return SearchProvider(provider=app.research.provider)


@router.put("")
async def set_keyless(given: KeylessSearch, admin: Caller, app: AppDep) -> SearchProvider:
    """Turn search without an API key on or off. A provider in the settings takes precedence."""
    edits = {Key("keyless_search"): Edit(given.keyless or None)}
    await app.settings_editor.save(edits, admin.account.name)
    return await get_searching(admin, app)
