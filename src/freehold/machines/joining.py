"""Decide whether a home may work on a PostgreSQL database.

At first one home has every workspace, and nothing is copied. When another joins with the secret,
the first saves its workspaces to the bucket. From then on all homes are alike.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from freehold.cluster import nodes, presence
from freehold.errors import FreeholdError, Unavailable
from freehold.home import MACHINE, SECRET_VARIABLE, machine_secret
from freehold.ledger.chain import Ledger
from freehold.machines import keys, records
from freehold.machines.records import Sharing
from freehold.machines.tables import saved, sharing
from freehold.settings import Settings
from freehold.store.database import Database

NEEDS_A_BUCKET = (
    "Machines with homes of their own need a bucket, through which files and workspaces reach "
    "them. Set [library.s3] in freehold.toml on the first machine, and restart Freehold there."
)


class NotCopiedYet(Unavailable):
    def __init__(self, state: Sharing) -> None:
        super().__init__(
            f"The workspaces are still only on {state.machine}. Freehold copies them to the "
            "bucket while it runs there."
        )


def admit(home: Path, database: Database, settings: Settings) -> None:
    """Raise unless this home may take runs now. Its vault must have been opened first."""
    if database.is_sqlite:
        return
    home_id, secret = presence.home_id(home), keys.secret_of(home, settings.secrets_key)
    with database.writing() as tx:
        state = records.read_sharing(tx, lock=True)
        Ledger.open(tx, home)
        if state.only_home != home_id and not (state.has_joiners or wants_to_join(home)):
            _require_alone(tx, home_id, settings)
            records.change_sharing(tx, only_home=home_id)  # It is new, or its home was moved.
        elif not (state.only_home or state.has_joiners):
            records.change_sharing(tx, only_home=home_id)
        state = records.read_sharing(tx)
        is_first = state.only_home == home_id
        if state.sealed_keys and (state.has_joiners or not is_first):
            keys.adopt(home, state.sealed_keys, secret, is_in_settings=bool(settings.secrets_key))
        else:
            keys.publish(tx, home, secret)
        if state.has_joiners or not is_first or (machine_secret() and settings.library.s3):
            _join(tx, home, settings, is_first=is_first)
        state = records.read_sharing(tx)
    if state.only_home not in (None, home_id):
        raise NotCopiedYet(state)


def wants_to_join(home: Path) -> bool:
    return bool(machine_secret()) or _joined_mark(home).exists()


def mark_as_joined(home: Path) -> None:
    """Note that the folders in this home's `workspaces` may be mere copies."""
    if not _joined_mark(home).exists():
        _joined_mark(home).touch()


@contextmanager
def restoring(tx: sa.Connection, home_id: str | None) -> Iterator[str | None]:
    """Say where the workspaces are, once the block has filled the database from a backup.

    A whole backup has put them all in the home with this id. Any other leaves them where they are.
    Yield the folder of the bucket in which the replaced workspaces stay behind, if there is one.
    """
    before = records.read_sharing(tx) if sa.inspect(tx).has_table(sharing.name) else Sharing()
    tables = (sharing, saved) if before.has_joiners and not home_id else ()
    kept = {table: tx.execute(sa.select(table)).mappings().all() for table in tables}
    yield before.bucket_folder if before.has_joiners and home_id else None
    for table, rows in kept.items():
        if rows:
            tx.execute(table.insert(), [*map(dict, rows)])
    if home_id:
        records.change_sharing(tx, only_home=home_id)


def _join(tx: sa.Connection, home: Path, settings: Settings, *, is_first: bool) -> None:
    if not settings.library.s3:
        raise FreeholdError(NEEDS_A_BUCKET)
    has_files = any(home.glob("workspaces/*")) or any(home.glob("library/*"))
    if not (is_first or _joined_mark(home).exists()):
        if not machine_secret():
            raise FreeholdError(
                f"To join from this home, set {SECRET_VARIABLE}. {keys.HOW_TO_JOIN}"
            )
        if has_files:
            raise FreeholdError(
                f"The home {home} has workspaces or files of its own, which joining would "
                "replace. Give this machine an empty home."
            )
    mark_as_joined(home)
    records.change_sharing(tx, has_joiners=True)
    # With nothing to copy, nobody has to wait for a home that may never be seen again.
    if is_first and not has_files and not nodes.alive(tx):
        records.change_sharing(tx, only_home=None)


def _require_alone(tx: sa.Connection, home_id: str, settings: Settings) -> None:
    lease = settings.cluster.lease_seconds
    for other in nodes.alive(tx):
        if other.home != home_id and other.silent_ms < lease * 1000:
            raise FreeholdError(
                f"A process on {other.machine} uses this database with another home. If it has "
                f"just been stopped, try again in {lease:g} seconds. To work beside it, set "
                f"{SECRET_VARIABLE}. {keys.HOW_TO_JOIN}"
            )


def _joined_mark(home: Path) -> Path:
    return home / MACHINE / "joined"
