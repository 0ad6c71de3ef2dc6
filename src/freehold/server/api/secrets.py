"""Secrets: a person's own, and the installation's. They go in, and never come out."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from freehold import vault
from freehold.app import App
from freehold.runs.decisions import Principal
from freehold.server.requests import Id, Input, TheApp, Who, new_router
from freehold.store.schema import Page


class NewSecret(Input):
    value: Annotated[str, Field(max_length=vault.MAX_CHARACTERS)]


class SecretView(BaseModel):
    name: str
    stored: bool
    #: The tool servers that are given it.
    servers: list[str]


def _wanted(app: App, person: Principal, owner_id: str) -> list[tuple[str, str]]:
    shared = owner_id == vault.INSTALLATION
    servers = app.toolbox.servers.values() if shared else app.toolbox.granted(person.account)
    return [
        (name, server.name)
        for server in servers
        for credential in server.settings.credentials
        if (name := credential.stored if shared else credential.personal)
    ]


def _routes(router: APIRouter, owner_of: Callable[[Principal], str]) -> APIRouter:
    @router.get("")
    async def list_secrets(person: Who, app: TheApp) -> Page[SecretView]:
        """Those that are stored, and those that the settings ask for."""
        stored = await app.database.read(vault.names, owner_of(person))
        wanted = _wanted(app, person, owner_of(person))
        return Page(
            items=[
                SecretView(
                    name=name,
                    stored=name in stored,
                    servers=sorted({s for n, s in wanted if n == name}),
                )
                for name in sorted({*stored, *dict(wanted)})
            ]
        )

    @router.put("/{name}", status_code=204)
    async def store_secret(name: Id, given: NewSecret, person: Who, app: TheApp) -> None:
        person.require_unlimited()
        await app.database.write(app.vault.store, owner_of(person), name, given.value)

    @router.delete("/{name}", status_code=204)
    async def delete_secret(name: Id, person: Who, app: TheApp) -> None:
        person.require_unlimited()
        await app.database.write(app.vault.delete, owner_of(person), name)

    return router


router = _routes(new_router("/api/secrets", "credentials"), lambda person: person.account.id)
admin = _routes(new_router("/api/admin/secrets", "admin"), lambda _: vault.INSTALLATION)
