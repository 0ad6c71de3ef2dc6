"""Find where the contents of chats have already gone outside Freehold, beyond its reach."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from typing import assert_never

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.app import App
from freehold.automation.tables import items, outbox
from freehold.labels import DataClass
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.memory.tables import uses
from freehold.runs.tables import runs
from freehold.store.schema import made_at

#: Where content went, and from which chat and when, if the caller may know that.
Trip = tuple[str, str | None, int | None]

_SENDING = (e.ModelRequested, e.AsideRequested, e.CallJudged, e.CallStarted, e.HostReached)


class Departure(BaseModel):
    #: Where it went, in words.
    to: str
    #: The latest time that it did.
    at: datetime | None
    #: The caller's chats from which it went.
    chat_ids: list[str]


def summed_up(trips: Collection[Trip]) -> list[Departure]:
    found = []
    for place in sorted({place for place, _, _ in trips}):
        latest = max(at or 0 for to, _, at in trips if to == place)
        chat_ids = sorted({chat_id for to, chat_id, _ in trips if to == place and chat_id})
        at = datetime.fromtimestamp(latest / 1000, UTC) if latest else None
        found.append(Departure(to=place, at=at, chat_ids=chat_ids))
    return found


def from_chats(tx: sa.Connection, app: App, since: Mapping[str, int]) -> Iterator[Trip]:
    """Yield what has left each of these chats since its time."""
    for chat_id, start in since.items():
        trips = from_runs(tx, app, runs.c.chat_id == chat_id)
        yield from (trip for trip in trips if (trip[2] or 0) >= start)


def from_runs(tx: sa.Connection, app: App, which: sa.ColumnElement[bool]) -> Iterator[Trip]:
    chat_of = dict(tx.execute(sa.select(runs.c.id, runs.c.chat_id).where(which)).tuples().all())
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
            yield place, chat_of[event.run_id], event.at
    sent = sa.select(outbox.c.id, outbox.c.output, items.c.chat_id).join(items)
    of_runs = items.c.run_id.in_(sa.select(runs.c.id).where(which))
    for row in tx.execute(sent.where(of_runs, outbox.c.status.in_(["sent", "uncertain"]))):
        yield f"the output {row.output}", row.chat_id, made_at(row.id)


def from_memories(tx: sa.Connection, which: sa.ColumnElement[bool]) -> Iterator[Trip]:
    for pack_id in tx.scalars(sa.select(uses.c.pack_id).where(which, uses.c.chat_id.is_(None))):
        yield "a program that holds an API key", None, made_at(pack_id)


def from_the_index(app: App, data_class: DataClass, item_id: str) -> Iterator[Trip]:
    """Yield the cloud embedder, if it was sent this document or memory when that was added."""
    readable = app.knowledge.index.embedder.readable
    if "local-only" not in readable and data_class in readable:
        yield "the cloud service that indexes texts for search", None, made_at(item_id)


def _leaves(call: e.CallJudged) -> bool:
    """Return whether a call sends data outside. A command's hosts are recorded separately."""
    is_remote = (call.facts or {}).get("location", "local") != "local"
    return call.tool != "shell" and (call.effect == "outward" or is_remote)
