"""Where web searches go."""

from pydantic import BaseModel

from freehold.research.research import Provider
from freehold.server.requests import Input, TheApp, Who, new_router

router = new_router("/api/admin/research", "admin")


class Searching(BaseModel):
    provider: Provider | None


class Keyless(Input):
    keyless: bool


@router.get("")
async def get_searching(admin: Who, app: TheApp) -> Searching:
    return Searching(provider=app.research.provider)


@router.put("")
async def set_keyless(given: Keyless, admin: Who, app: TheApp) -> Searching:
    """A provider in the settings comes first."""
    app.research.set_keyless(given.keyless)
    return await get_searching(admin, app)
