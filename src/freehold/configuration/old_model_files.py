"""Move into the store what earlier releases kept about models in `endpoints/` and `switches/`."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa
from pydantic import JsonValue

from freehold.configuration import history, secrets
from freehold.configuration.sections import Key
from freehold.errors import FreeholdError
from freehold.settings.models import MODES
from freehold.store.database import advisory_lock
from freehold.vault import INSTALLATION, LOST_KEY_REMEDY, Vault

_SWITCHES = ("mode", "model", "tuning", "prices")


def import_model_files(home: Path, vault: Vault, *, without_lost_keys: bool = False) -> None:
    """An entry that the store has, or has had, is left alone. So this is safe to repeat."""
    switches = [path for name in _SWITCHES if (path := home / "switches" / name).exists()]
    if not (files := [*home.glob("endpoints/*.json"), *switches]):
        return
    if not without_lost_keys:
        require_model_keys(vault, home)
    with vault.database.writing() as tx:
        advisory_lock(tx, history.table.name)
        known = history.entries(tx)
        # Each is a change of its own, which keeps the models in the order of their adding.
        for added in _endpoints(home):
            if (key := Key("models", added["name"])) not in known:
                history.append(tx, {key: _entry_of(tx, vault, added)}, history.UPGRADE)
        if values := {key: value for key, value in _switches(home) if key not in known}:
            history.append(tx, values, history.UPGRADE)
    for path in files:
        path.unlink(missing_ok=True)
    with suppress(OSError):
        (home / "endpoints").rmdir()


def models_with_lost_keys(vault: Vault, home: Path) -> list[str]:
    sealed = {added["name"]: added.get("sealed_key") for added in _endpoints(home)}
    return [name for name, key in sealed.items() if key and not vault.can_unseal(key, name)]


def require_model_keys(vault: Vault, home: Path) -> None:
    """Raise unless the vault opens the keys that are sealed in the files."""
    if lost := models_with_lost_keys(vault, home):
        raise FreeholdError(
            f"secrets.key does not open the key of the model {lost[0]}. {LOST_KEY_REMEDY}"
        )


def _endpoints(home: Path) -> list[dict[str, Any]]:
    found = []
    for path in home.glob("endpoints/*.json"):
        try:
            found.append((path.stat().st_mtime_ns, path, orjson.loads(path.read_bytes())))
        except FileNotFoundError:
            continue  # Another process has just imported it.
        except orjson.JSONDecodeError:
            raise FreeholdError(f"{path} is damaged. Delete it, and add its model again.") from None
    return [added for _, _, added in sorted(found)]


def _entry_of(tx: sa.Connection, vault: Vault, added: dict[str, Any]) -> JsonValue:
    table, sealed, new = added["settings"], added.get("sealed_key"), dict[str, str]()
    if sealed and vault.can_unseal(sealed, added["name"]):
        table = table | {"api_key": {secrets.NEW: vault.unseal(sealed, added["name"])}}
    entry = secrets.extract(table, new)
    for name, text in new.items():
        vault.put(tx, INSTALLATION, name, text)
    return entry


def _switches(home: Path) -> Iterator[tuple[Key, JsonValue]]:
    if (mode := _text(home, "mode")) in MODES:
        yield Key("host_mode"), mode
    name, _, instead_of = _text(home, "model").partition("\n")
    if name:
        yield (
            Key("chosen_model"),
            secrets.extract({"name": name, "instead_of": instead_of or None}, {}),
        )
    tunings, prices = _tables(home, "tuning"), _tables(home, "prices")
    for model in tunings | prices:
        adjustment = tunings.get(model, {}) | {"price": prices.get(model)}
        yield Key("adjustments", model), secrets.extract(adjustment, {})


def _tables(home: Path, name: str) -> dict[str, Any]:
    with suppress(orjson.JSONDecodeError):
        if isinstance(found := orjson.loads(_text(home, name)), dict):
            return {model: table for model, table in found.items() if isinstance(table, dict)}
    return {}


def _text(home: Path, name: str) -> str:
    try:
        return (home / "switches" / name).read_text("utf-8", "replace").strip()
    except FileNotFoundError:
        return ""
