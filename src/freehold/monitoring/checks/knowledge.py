"""Check the embedder, the reranker and the sources of collections."""

from collections.abc import Callable, Iterator
from functools import partial

from freehold.accounts import people
from freehold.errors import FreeholdError
from freehold.knowledge.sources import open_source
from freehold.monitoring.checks.check import Check, CheckNote, Extra, noted
from freehold.monitoring.checks.subject import CheckContext
from freehold.search.encoders import Embedder, Reranker
from freehold.settings.stores import SearchService


def checks(subject: CheckContext) -> Iterator[Check]:
    home, settings, vault = subject.home, subject.settings, subject.vault
    embedder = partial(Embedder, home, settings.embeddings, vault)
    yield _of_encoder("embedder", "embeddings", settings.embeddings, embedder)
    if settings.rerank.enabled:
        reranker = partial(Reranker, home, settings.rerank, vault)
        yield _of_encoder("reranker", "rerank", settings.rerank, reranker)
    for name in settings.collections:
        remedy = f"See that its source can be read, and check [collections.{name}]."
        yield Check(f"collection {name}", partial(_collection, subject, name), remedy)


def _of_encoder(
    name: str, key: str, service: SearchService, make: Callable[[], Embedder | Reranker]
) -> Check:
    remedy, trial = f"Check [{key}], and see that its server is up.", partial(_encoder, make)
    if service.location == "local":
        return Check(name, trial, remedy)
    unasked = noted("not tried, as it is in the cloud.")
    return Check(name, unasked, remedy, Extra("may pay for a few words", trial))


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


async def _collection(subject: CheckContext, name: str) -> str:
    table, vault = subject.settings.collections[name], subject.vault
    owner = await vault.database.read(people.find, table.owner or "")
    if not (table.group or owner):
        raise FreeholdError("Its owner names no account.")
    source = open_source(subject.home, name, subject.settings, vault)
    return f"its source lists {len(await source.listing())} documents"
