"""Check the embedder, the reranker and the sources of collections."""

from collections.abc import Callable, Iterator
from functools import partial

from freehold.accounts import people
from freehold.errors import FreeholdError
from freehold.knowledge.sources import open_source
from freehold.monitoring.checks.check import Check, CheckNote, ThoroughProbe, always_raising
from freehold.monitoring.checks.context import CheckContext
from freehold.search.encoders import Embedder, Reranker
from freehold.settings.stores import SearchService


def checks(context: CheckContext) -> Iterator[Check]:
    home, settings, vault = context.home, context.settings, context.vault
    embedder = partial(Embedder, home, settings.embeddings, vault)
    yield _of_encoder("embedder", "embeddings", settings.embeddings, embedder)
    if settings.rerank.enabled:
        reranker = partial(Reranker, home, settings.rerank, vault)
        yield _of_encoder("reranker", "rerank", settings.rerank, reranker)
    for name in settings.collections:
        remedy = f"See that its source can be read, and check [collections.{name}]."
        yield Check(f"collection {name}", partial(_collection, context, name), remedy)


def _of_encoder(
    name: str, key: str, service: SearchService, make: Callable[[], Embedder | Reranker]
) -> Check:
    remedy, probe = f"Check [{key}], and see that its server is up.", partial(_encoder, make)
    if service.location == "local":
        return Check(name, probe, remedy)
    skipped = always_raising(CheckNote("not tried, as it is in the cloud."))
    return Check(name, skipped, remedy, ThoroughProbe("may pay for a few words", probe))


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
