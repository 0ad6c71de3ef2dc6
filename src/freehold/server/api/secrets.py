"""Routes for a person's secrets and the installation's. No route returns a secret's value."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from freehold import vault
from freehold.app import App
from freehold.runs.decisions import Principal
from freehold.server.inputs import Id, Input
from freehold.server.requests import AppDep, Caller, new_router
from freehold.store.schema import Page


class NewSecret(Input):
    value: Annotated[str, Field(max_length=vault.MAX_CHARACTERS)]


class SecretView(BaseModel):
    name: str
    stored: bool
    #: The tool servers that use this secret.
    servers: list[str]


def _required_secrets(app: App, person: Principal, owner_id: str) -> list[tuple[str, str]]:
    shared = owner_id == vault.INSTALLATION
    servers = app.toolbox.servers.values() if shared else app.toolbox.granted(person.account)
    return [
        (name, server.name)
        for server in servers
        for credential in server.settings.credentials
        if (name := credential.stored if shared else server.personal_name(credential))
        # A secret that was typed into a form is changed there.
        if ":" not in name
    ]


def _routes(router: APIRouter, owner_of: Callable[[Principal], str]) -> APIRouter:
    @router.get("")
    async def list_secrets(person: Caller, app: AppDep) -> Page[SecretView]:
        """List the stored secrets, and those that the settings ask for."""
        stored = await app.database.read(vault.names, owner_of(person))
        wanted = _required_secrets(app, person, owner_of(person))
        items = []
        for name in sorted({*stored, *dict(wanted)}):
            servers = sorted({server for secret, server in wanted if secret == name})
            items.append(SecretView(name=name, stored=name in stored, servers=servers))
        return Page(items=items)

    @router.put("/{name}", status_code=204)
    async def store_secret(name: Id, given: NewSecret, person: Caller, app: AppDep) -> None:
        person.require_unlimited()
        await app.database.write(app.vault.store, owner_of(person), name, given.value)

    @router.delete("/{name}", status_code=204)
    async def delete_secret(name: Id, person: Caller, app: AppDep) -> None:
        person.require_unlimited()
        await app.database.write(app.vault.delete, owner_of(person), name)

    return router


router = _routes(new_router("/api/secrets", "credentials"), lambda person: person.account.id)
admin = _routes(new_router("/api/admin/secrets", "admin"), lambda _: vault.INSTALLATION)
