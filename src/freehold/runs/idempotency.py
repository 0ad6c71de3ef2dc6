"""A request that is sent again under the same key gets the first one's result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from freehold.accounts import people
from freehold.errors import Conflict
from freehold.runs.tables import idempotency_keys as keys
from freehold.store.statement import Statement, given

_FIND = Statement(sa.select(keys).filter_by(owner_id=given("owner"), key=given("name")))
_ADD = Statement(keys.insert())


@dataclass(frozen=True)
class Key:
    name: str
    #: A digest of the request, so that a key which is reused for another one is noticed.
    digest: str


def once(tx: sa.Connection, owner_id: str, key: Key | None, start: Callable[[], str]) -> str:
    """Call `start` and return its result, unless this key already has a result."""
    if key is None:
        return start()
    # This lock makes identical requests that arrive together run one after the other.
    people.lock(tx, owner_id)
    if known := earlier(tx, owner_id, key):
        return known
    result_id = start()
    _ADD.run(tx, owner_id=owner_id, key=key.name, digest=key.digest, result_id=result_id)
    return result_id


def earlier(tx: sa.Connection, owner_id: str, key: Key | None) -> str | None:
    if key and (row := _FIND.first(tx, owner=owner_id, name=key.name)):
        if row["digest"] != key.digest:
            raise Conflict("This Idempotency-Key was already used for a different request.")
        return str(row["result_id"])
    return None


def forget(tx: sa.Connection, owner_id: str, result_ids: Sequence[str]) -> None:
    tx.execute(keys.delete().where(keys.c.owner_id == owner_id, keys.c.result_id.in_(result_ids)))
