"""Check each of the library's stores, and an upload with its download."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import aiohttp

from freehold.errors import FreeholdError
from freehold.library.stores import FOLDER, Stores
from freehold.monitoring.checks.api_client import api_client
from freehold.monitoring.checks.check import Check, CheckNote, ThoroughProbe
from freehold.monitoring.checks.context import CheckContext
from freehold.store.schema import new_id

_BYTES = 64 << 10
_SIGNED = "/api/signed/"


def checks(context: CheckContext) -> Iterator[Check]:
    stores = context.services.library.stores
    for name in stores.names:
        remedy = (
            "See that Freehold's user can write to library/ in the home."
            if name == FOLDER
            else "See that the bucket exists, and check its url and keys under [library]."
        )
        yield Check(f"store {name}", partial(_store, stores, name), remedy)
    remedy, extra = "Mend any store that fails, and restart Freehold.", None
    if public := context.settings.public_url:
        remedy += " See that public_url leads to it."
        probe = partial(_download, context, public)
        extra = ThoroughProbe(f"fetches a file through {public}", probe)
    yield Check("download", partial(_download, context, context.address), remedy, extra)


async def _store(stores: Stores, name: str) -> str:
    key, content = new_id(), secrets.token_bytes(_BYTES)
    await stores.put(name, key, iter([content]))
    try:
        read = b"".join([chunk async for chunk in await stores.get(name, key, 0, _BYTES)])
    finally:
        await stores.delete(name, key)
    if read != content:
        raise FreeholdError("It did not return what was put in it.")
    return "wrote, read and deleted an object"


async def _download(context: CheckContext, site: str | None) -> str:
    if not context.address:
        raise CheckNote("not tried, as no server is running.")
    if not (owner := await context.first_account(lambda a: "library" in a.grants)):
        raise CheckNote("not tried, as no account has the grant library yet.")
    content, form = secrets.token_bytes(_BYTES), aiohttp.FormData()
    form.add_field("file", content, filename="freehold-check.bin")
    async with api_client(context, owner, "library") as call:
        file = f"/api/files/{(await call('POST', '/api/files', data=form))['id']}"
        try:
            token = (await call("POST", f"{file}/signed-url"))["url"].partition(_SIGNED)[2]
            for way, path in ("key", f"{file}/content"), ("signed URL", f"{site}{_SIGNED}{token}"):
                if await call("GET", path) != content:
                    raise FreeholdError(f"The file came back changed, by its {way}.")
        finally:
            with suppress(FreeholdError):
                await call("DELETE", file)
    return f"uploaded a file, and fetched it with a key and by a signed URL at {site}"
