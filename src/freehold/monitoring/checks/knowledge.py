"""Check the embedder, the reranker and the sources of collections."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from freehold.accounts import people
from freehold.configuration.sections import Key
from freehold.errors import FreeholdError
from freehold.knowledge import collections
from freehold.knowledge.connecting import require_usable
from freehold.knowledge.sources import open_source
from freehold.models.location import ServiceAccess
from freehold.monitoring.checks.check import Check, CheckNote, ThoroughProbe, always_raising
from freehold.monitoring.checks.context import CheckContext
from freehold.search.encoders import Embedder, Reranker
from freehold.settings.page import real_path
from freehold.settings.stores import SearchService

SECTIONS = ("embeddings", "rerank", "collections")


def checks(context: CheckContext) -> Iterator[Check]:
    home, settings, vault = context.home, context.settings, context.vault
    embedder = partial(Embedder, home, settings.embeddings, vault)
    yield _of_encoder(context, "embedder", "embeddings", embedder)
    if settings.rerank.enabled:
        reranker = partial(Reranker, home, settings.rerank, vault)
        yield _of_encoder(context, "reranker", "rerank", reranker)
    for name, table in settings.collections.items():
        remedy = f"See that its source can be read, and check [collections.{name}]."
        yield Check(
            f"collection {name}",
            partial(
                _new_folder if context.is_trial and table.folder else _collection, context, name
            ),
            remedy,
            entry=Key("collections", name),
            field="folder" if table.folder else "paperless",
            secret_field="token",
        )


def _of_encoder(
    context: CheckContext, name: str, key: str, make: Callable[[], Embedder | Reranker]
) -> Check:
    service: SearchService = getattr(context.settings, key)
    remedy, probe = f"Check [{key}], and see that its server is up.", partial(_encoder, make)
    entry = Key(key) if service.url else None
    check = Check(name, probe, remedy, entry=entry, field="url", secret_field="api_key")
    if service.location == "local":
        return check
    if context.is_trial:
        return replace(
            check, probe=partial(ServiceAccess(key, service, context.vault).reach, f"/{key}")
        )
    skipped = always_raising(CheckNote("not tried, as it is in the cloud."))
    return Check(name, skipped, remedy, ThoroughProbe("may pay for a few words", probe))


async def _new_folder(context: CheckContext, name: str) -> None:
    """Listing a large folder takes minutes, so this only opens it."""
    settings, synced = context.settings, await context.vault.database.read(collections.synced)
    folder = real_path(settings.collections[name].folder or "")
    await asyncio.to_thread(require_usable, folder, context.home, settings, synced, but=name)


async def _encoder(make: Callable[[], Embedder | Reranker]) -> str:
    encoder = make()
    if not all(model.is_fetched for model in encoder.embedded):
        raise CheckNote("not tried, as it is not downloaded yet. Its first use downloads it.")
    try:
        if isinstance(encoder, Embedder):
            return f"{encoder.model} gave {len((await encoder.embed(['Hello']))[0])} dimensions"
        return f"it scored {len(await encoder.scores('Hello', ['Hello', 'Goodbye']))} texts"
    finally:
        await encoder.close()


async def _collection(context: CheckContext, name: str) -> str:
    table, vault = context.settings.collections[name], context.vault
    owner = await vault.database.read(people.find, table.owner or "")
    if not (table.group or owner):
        raise FreeholdError("Its owner names no account.")
    source = open_source(context.home, name, context.settings, vault)
    return f"its source lists {len(await source.listing())} documents"
