"""Find where the contents of chats have already gone outside Freehold, beyond its reach."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple, assert_never

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.app import App
from freehold.automation.tables import items, outbox
from freehold.labels import DataClass
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.memory.tables import uses
from freehold.runs.tables import runs
from freehold.store.schema import made_at, to_datetime

_SENDING = (e.ModelRequested, e.AsideRequested, e.CallJudged, e.CallStarted, e.HostReached)


class Transfer(NamedTuple):
    """One occasion on which content left. The chat and time are None if the caller may not know."""

    to: str
    chat_id: str | None
    at: int | None


class Departure(BaseModel):
    #: Where it went, in words.
    to: str
    #: The latest time that it did.
    at: datetime | None
    #: The caller's chats from which it went.
    chat_ids: list[str]


def summarize(transfers: Collection[Transfer]) -> list[Departure]:
    found = []
    for place in sorted({transfer.to for transfer in transfers}):
        there = [transfer for transfer in transfers if transfer.to == place]
        latest = max(transfer.at or 0 for transfer in there)
        chat_ids = sorted({transfer.chat_id for transfer in there if transfer.chat_id})
        at = to_datetime(latest) if latest else None
        found.append(Departure(to=place, at=at, chat_ids=chat_ids))
    return found


def from_runs(tx: sa.Connection, app: App, which: sa.ColumnElement[bool]) -> Iterator[Transfer]:
    chat_of = dict(tx.execute(sa.select(runs.c.id, runs.c.chat_id).where(which)).all())
    models, outward = app.catalogue.models, dict[tuple[str, str], str]()
    for event in chain.stream(tx, list(chat_of), _SENDING, skip_damaged=True):
        place = None
        match body := event.body:
            case e.Requested(model=name) if name not in models:
                place = f"the model {name}, which is no longer set up"
            case e.Requested(model=name) if models[name].location == "cloud":
                place = f"the cloud model {name}"
            case e.CallJudged() if _leaves(body):
                outward[event.run_id, body.call] = f"the tool {body.tool}"
            case e.CallStarted():
                place = outward.get((event.run_id, body.call))
            case e.HostReached() if body.addresses:
                place = f"the host {body.host}"
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)
        if place:
            yield Transfer(place, chat_of[event.run_id], event.at)
    sent = sa.select(outbox.c.id, outbox.c.output, items.c.chat_id).join(items)
    of_runs = items.c.run_id.in_(sa.select(runs.c.id).where(which))
    for row in tx.execute(sent.where(of_runs, outbox.c.status.in_(["sent", "uncertain"]))):
        yield Transfer(f"the output {row.output}", row.chat_id, made_at(row.id))


def from_memories(tx: sa.Connection, which: sa.ColumnElement[bool]) -> Iterator[Transfer]:
    for pack_id in tx.scalars(sa.select(uses.c.pack_id).where(which, uses.c.chat_id.is_(None))):
        yield Transfer("a program that holds an API key", None, made_at(pack_id))


def from_index(app: App, data_class: DataClass, item_id: str) -> Iterator[Transfer]:
    """Yield the cloud embedder, if it was sent this document or memory when that was added."""
    readable = app.embedder.readable
    if "local-only" not in readable and data_class in readable:
        yield Transfer("the cloud service that indexes texts for search", None, made_at(item_id))


def _leaves(call: e.CallJudged) -> bool:
    """Return whether a call sends data outside. A command's hosts are recorded separately."""
    is_remote = (call.facts or {}).get("location", "local") != "local"
    return call.tool != "shell" and (call.effect == "outward" or is_remote)
