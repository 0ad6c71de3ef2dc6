"""Append events to a run's hash chain, read and verify them, and erase their content."""

import hashlib
import hmac
import logging
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa
from pydantic import ValidationError

from freehold.errors import FreeholdError
from freehold.home import write_atomically
from freehold.ledger.events import BODIES, Body, Event
from freehold.store.database import Database
from freehold.store.schema import metadata, now
from freehold.store.statement import Statement, given

events = sa.Table(
    "events",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("at", sa.BigInteger, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("salt", sa.Text),
    sa.Column("body", sa.Text),
)

heads = sa.Table(
    "heads",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("seq", sa.Integer, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("erased", sa.Boolean, nullable=False),
    sa.Column("seal", sa.Text, nullable=False),
)

_SAMPLED_RUNS, _RUNS_AT_ONCE = 10, 200
_LOCK = Statement(sa.select(heads).where(heads.c.run_id == given("run")).with_for_update())
_ADD, _BEGIN = Statement(events.insert()), Statement(heads.insert())
_MOVE = Statement(heads.update().where(heads.c.run_id == given("run")))

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Head:
    """The end of a run's chain. `Head(run_id)` is that of a run which has no events yet."""

    run_id: str
    seq: int = 0
    hash: str = ""
    erased: bool = False


def digest_of(salt: str, body: str) -> str:
    """Return what the chain signs in place of a body, so that it verifies after an erasure."""
    return hashlib.sha256((salt + body).encode()).hexdigest()


class Ledger:
    def __init__(self, key: bytes) -> None:
        self._key = key

    @classmethod
    def open(cls, tx: sa.Connection, home: Path) -> "Ledger":
        """Read the home's key, or make one for a new ledger. Refuse a key that does not fit."""
        path = home / "ledger.key"
        if not tx.execute(sa.select(heads.c.run_id).limit(1)).first():
            if not path.exists():
                write_atomically(path, secrets.token_bytes(32), replace=False)
            elif not path.stat().st_size:
                raise FreeholdError(
                    f"{path} is empty. Copy it from a backup. Since the ledger holds no run, you "
                    "can also delete it, and a new one is made."
                )
            return cls(path.read_bytes())
        remedy = "Copy ledger.key from the home that wrote it, or from a backup."
        if not path.exists():
            raise FreeholdError(f"The database holds a ledger, but {path} is missing. {remedy}")
        ledger = cls(path.read_bytes())
        if not ledger._signed_any_run(tx):
            raise FreeholdError(f"{path} is empty, or is not the key of this ledger. {remedy}")
        return ledger

    def _signed_any_run(self, tx: sa.Connection) -> bool:
        """Return whether this key signed any of the oldest or newest runs."""
        for order in (heads.c.run_id.desc(), heads.c.run_id.asc()):
            for row in tx.execute(sa.select(heads).order_by(order).limit(_SAMPLED_RUNS)).all():
                if row.seal == self.seal(Head(row.run_id, row.seq, row.hash, row.erased)):
                    return True
                # The head may have been altered, so the run's first event gets a say too.
                query = sa.select(events).filter_by(run_id=row.run_id, seq=1)
                first = tx.execute(query).first()
                if first and first.hash == self.link("", first._asdict()):
                    return True
        return False

    def lock(self, tx: sa.Connection, run_id: str) -> Head:
        """Lock and return a run's head. Nobody else can append until the transaction ends."""
        [row] = _LOCK.run(tx, run=run_id)
        head = Head(run_id, row["seq"], row["hash"], row["erased"])
        if row["seal"] != self.seal(head):
            # Appending would seal the head afresh, and so hide the change.
            raise FreeholdError(
                f"The ledger of run {run_id} was altered. Run: freehold ledger verify"
            )
        return head

    def append(
        self, tx: sa.Connection, head: Head, bodies: Sequence[Body], at: int | None = None
    ) -> list[Event]:
        """Add events after `head`. If it is stale, this fails on the `(run, seq)` key."""
        at, link = at or now(), head.hash
        rows, added = [], []
        for seq, body in enumerate(bodies, head.seq + 1):
            salt, text = secrets.token_hex(16), body.model_dump_json()
            row = {"run_id": head.run_id, "seq": seq, "type": body.type, "version": body.version}
            row |= {"at": at, "salt": salt, "body": text, "digest": digest_of(salt, text)}
            link = self.link(link, row)
            rows.append(row | {"hash": link})
            added.append(Event(head.run_id, seq, at, body))
        _ADD.run_each(tx, rows)
        self._move(tx, Head(head.run_id, added[-1].seq, link), new=head.seq == 0)
        return added

    def hold(self, tx: sa.Connection, run_id: str) -> None:
        """Lock a run's head as `lock` does, but do not refuse one that was altered."""
        _LOCK.run(tx, run=run_id)

    def erase(self, tx: sa.Connection, run_id: str) -> None:
        """Erase a run's contents. An altered head is not sealed again, so the change shows."""
        row = _LOCK.first(tx, run=run_id)
        tx.execute(events.update().where(events.c.run_id == run_id).values(salt=None, body=None))
        if row and row["seal"] == self.seal(Head(run_id, row["seq"], row["hash"], row["erased"])):
            self._move(tx, Head(run_id, row["seq"], row["hash"], erased=True))
        else:
            tx.execute(heads.update().where(heads.c.run_id == run_id).values(erased=True))
            log.warning("Run %s was erased, and its chain is broken.", run_id)

    def link(self, previous: str, row: dict[str, Any]) -> str:
        """Return an event's hash, which covers the hash of the event before it."""
        covered = ("run_id", "seq", "type", "version", "at", "digest")
        return self._sign("event", previous, *(row[name] for name in covered))

    def seal(self, head: Head) -> str:
        """Return a head's signature, without which the end of a chain could be cut off unseen."""
        return self._sign("head", head.run_id, head.seq, head.hash, head.erased)

    def _sign(self, *parts: object) -> str:
        return hmac.digest(self._key, orjson.dumps(parts, default=repr), "sha256").hex()

    def _move(self, tx: sa.Connection, head: Head, *, new: bool = False) -> None:
        values = {"seq": head.seq, "hash": head.hash, "erased": head.erased}
        if new:
            _BEGIN.run(tx, run_id=head.run_id, seal=self.seal(head), **values)
        else:
            _MOVE.run(tx, run=head.run_id, seal=self.seal(head), **values)


_CONTENTS = sa.select(
    events.c.run_id, events.c.seq, events.c.at, events.c.type, events.c.version, events.c.body
).where(events.c.body.is_not(None))
_IS_LATER = (events.c.run_id == given("run")) & (events.c.seq > given("after"))
_AFTER = Statement(_CONTENTS.where(_IS_LATER).order_by(events.c.seq))
_SIZE = sa.func.sum(sa.func.length(events.c.body)).label("size")
_SIZE_AFTER = Statement(sa.select(_SIZE).where(_IS_LATER))
_SHORT = 1 << 16


def read(tx: sa.Connection, run_id: str, after: int = 0) -> list[Event]:
    return [_event(*row.values()) for row in _AFTER.run(tx, run=run_id, after=after)]


async def fetch(database: Database, run_id: str, after: int = 0) -> list[Event]:
    """Read a run's events. Only a long read takes a thread, so that it stalls nothing else."""

    def if_short(tx: sa.Connection) -> list[Event] | None:
        size = _SIZE_AFTER.scalar(tx, run=run_id, after=after) or 0
        return read(tx, run_id, after) if size < _SHORT else None

    found = await database.read_inline(if_short) if database.is_sqlite else None
    return await database.read(read, run_id, after) if found is None else found


def read_many(
    tx: sa.Connection, run_ids: Sequence[str], only: Sequence[type[Body]] = ()
) -> list[Event]:
    return list(stream(tx, run_ids, only))


def stream(
    tx: sa.Connection,
    run_ids: Sequence[str],
    only: Sequence[type[Body]] = (),
    *,
    skip_damaged: bool = False,
) -> Iterator[Event]:
    """Yield the events of these runs, run by run in the given order. `only` selects types."""
    query = _CONTENTS.order_by(events.c.run_id, events.c.seq)
    if only:
        query = query.where(events.c.type.in_([kind.type for kind in only]))
    for start in range(0, len(run_ids), _RUNS_AT_ONCE):
        found = {run_id: list[Event]() for run_id in run_ids[start : start + _RUNS_AT_ONCE]}
        for row in tx.execute(query.where(events.c.run_id.in_(list(found)))).all():
            try:
                found[row.run_id].append(_event(*row))
            except FreeholdError:
                if not skip_damaged:
                    raise
        for of_run in found.values():
            yield from of_run


def of_type(tx: sa.Connection, kind: type[Body], since: int) -> Iterator[Event]:
    """Yield all events of one type since a time, from the newest run to the oldest."""
    query = _CONTENTS.where(events.c.type == kind.type, events.c.at >= since)
    query = query.order_by(events.c.run_id.desc(), events.c.seq).execution_options(yield_per=200)
    return (_event(*row) for row in tx.execute(query))


def readable_runs(tx: sa.Connection) -> Sequence[str]:
    return tx.scalars(sa.select(heads.c.run_id).where(~heads.c.erased)).all()


def _event(run_id: str, seq: int, at: int, kind: str, version: int, body: str) -> Event:
    try:
        return Event(run_id, seq, at, BODIES[kind, version].model_validate_json(body))
    except (KeyError, ValidationError) as error:
        unreadable = f"Event {seq} of run {run_id} cannot be read. Run: freehold ledger verify"
        raise FreeholdError(unreadable) from error


def verify(tx: sa.Connection, ledger: Ledger, expected: Iterable[str]) -> dict[str, str | None]:
    """Return each run's first fault, or None. The runs in `expected` must be in the ledger."""
    run_ids = {
        *expected,
        *tx.scalars(sa.union(sa.select(heads.c.run_id), sa.select(events.c.run_id))),
    }
    return {run_id: next(_faults(tx, ledger, run_id), None) for run_id in sorted(run_ids)}


def _faults(tx: sa.Connection, ledger: Ledger, run_id: str) -> Iterator[str]:
    recorded = tx.execute(sa.select(heads).where(heads.c.run_id == run_id)).first()
    if recorded is None:
        yield "its head is missing"
        return
    head = Head(run_id, recorded.seq, recorded.hash, recorded.erased)
    if recorded.seal != ledger.seal(head):
        yield "its head was altered, or written with another key"

    seq, link = 0, ""
    rows = tx.execute(sa.select(events).where(events.c.run_id == run_id).order_by(events.c.seq))
    for seq, row in enumerate(rows.all(), 1):
        link = ledger.link(link, row._asdict())
        if row.seq != seq:
            yield f"event {seq} is missing"
        if row.hash != link or not _contents_match(row.salt, row.body, row.digest, head.erased):
            yield f"event {seq} was altered"
    if (seq, link) != (head.seq, head.hash):
        yield f"it ends at event {seq}, but its head is at {head.seq}"


def _contents_match(salt: object, body: object, digest: str, erased: bool) -> bool:
    if erased:
        return salt is None and body is None
    return isinstance(salt, str) and isinstance(body, str) and digest_of(salt, body) == digest
