"""Find every break in the ledger."""

from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from freehold.ledger.chain import Head, Ledger, digest_of, events, heads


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
