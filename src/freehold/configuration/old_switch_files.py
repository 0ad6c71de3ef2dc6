"""Move into the store what the pages for search, languages, quotas and backups kept in files."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import orjson
import sqlalchemy as sa
from pydantic import JsonValue

from freehold.configuration import history, secrets
from freehold.configuration.sections import Key
from freehold.errors import FreeholdError
from freehold.store.database import advisory_lock
from freehold.store.schema import new_id
from freehold.vault import INSTALLATION, Vault

_FILES = {
    "keyless_search": "switches/keyless-search",
    "languages": "switches/languages",
    "quotas": "switches/quotas",
    "backups": "nightly-backups.json",
}
_LOCKS = ("languages.lock", "quotas.lock")


def import_switch_files(home: Path, vault: Vault) -> None:
    """Store each file as an entry, and delete it. After a crash this is safe to repeat."""
    found = {}
    for section, name in _FILES.items():
        with suppress(FileNotFoundError):
            found[Key(section)] = (home / name).read_bytes()
    if not found:
        return
    with vault.database.writing() as tx:
        advisory_lock(tx, history.table.name)
        readers: dict[str, Callable[[bytes], JsonValue]] = {
            "keyless_search": lambda content: True,
            "languages": lambda content: [*content.decode(errors="replace").split()],
            "quotas": _table_in,
            "backups": lambda content: _plan(tx, vault, _table_in(content)),
        }
        if new := found.keys() - history.entries(tx).keys():
            history.append(
                tx, {key: readers[key.section](found[key]) for key in new}, history.UPGRADE
            )
    for name in (*_FILES.values(), *_LOCKS):
        (home / name).unlink(missing_ok=True)


def _table_in(content: bytes) -> dict[str, JsonValue]:
    """A damaged file gives an empty table. As a backup plan, that is reported as a failure."""
    with suppress(ValueError, AttributeError):
        return {key: value for key, value in orjson.loads(content).items() if value is not None}
    return {}


def _plan(tx: sa.Connection, vault: Vault, plan: dict[str, JsonValue]) -> JsonValue:
    if sealed := plan.pop("sealed_passphrase", None):
        # If its key is lost, the plan names a missing secret, so no backup goes unencrypted.
        name = secrets.PREFIX + new_id()
        plan["passphrase"] = {"stored": name}
        with suppress(FreeholdError):
            vault.put(tx, INSTALLATION, name, vault.unseal(str(sealed), "backup passphrase"))
    return plan
