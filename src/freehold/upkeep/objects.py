"""Read the library's files, and copy them from one store to another."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import sqlalchemy as sa

from freehold.accounts.people import accounts
from freehold.errors import FreeholdError
from freehold.library.records import files
from freehold.library.stores import FOLDER, ObjectMissing, Stores
from freehold.store.archive import chunks_of
from freehold.store.database import Database
from freehold.store.schema import Row

_BATCH = 50


def each_row(database: Database, table: sa.Table, *only: sa.ColumnElement[bool]) -> Iterator[Row]:
    """Yield a table's rows in pages, so that no transaction stays open while the caller works."""
    key = table.primary_key.columns
    query = page = sa.select(table).where(*only).order_by(*key).limit(_BATCH)
    while True:
        with database.reading() as tx:
            rows = tx.execute(page).all()
        yield from rows
        if len(rows) < _BATCH:
            return
        page = query.where(sa.tuple_(*key) > tuple(rows[-1]._mapping[c] for c in key))


def assign(database: Database, stores: Stores) -> None:
    """Choose each file's store. It stays in its bucket if the settings still name that."""
    loose = files.update().where(files.c.store.not_in({*stores.names} - {FOLDER}))
    with database.writing() as tx:
        tx.execute(loose.filter_by(space="shared").values(store=stores.choose(None)))
        for account in tx.execute(sa.select(accounts.c.id, accounts.c.name)).all():
            own = loose.filter_by(space="private", owner_id=account.id)
            tx.execute(own.values(store=stores.choose(account.name)))


@dataclass(frozen=True)
class SpooledObject:
    file: IO[bytes]
    size: int
    sha256: str

    def chunks(self) -> Iterator[bytes]:
        self.file.seek(0)
        return chunks_of(self.file)


@contextmanager
def spooled(content: Iterable[bytes], scratch: Path) -> Iterator[SpooledObject]:
    """Fetch a whole object before it is written anywhere, since it can vanish half-way."""
    with tempfile.SpooledTemporaryFile(8 << 20, dir=str(scratch)) as spool:
        sha256 = hashlib.sha256()
        for chunk in content:
            sha256.update(chunk)
            spool.write(chunk)
        yield SpooledObject(spool, spool.tell(), sha256.hexdigest())


def has_object(stores: Stores, store: str, key: str, sha256: str) -> bool:
    found = hashlib.sha256()
    with suppress(ObjectMissing):
        for chunk in stores.read(store, key):
            found.update(chunk)
        return found.hexdigest() == sha256
    return False


def send(stores: Stores, store: str, key: str, content: SpooledObject) -> None:
    """Write an object to a store. If that is a bucket, read it back and compare."""
    stores.write(store, key, content.chunks())
    if store != FOLDER and not has_object(stores, store, key, content.sha256):
        raise FreeholdError(f"The store {store} did not keep the file {key} as it was sent.")
