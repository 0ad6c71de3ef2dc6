"""The secrets in stored entries. Each is kept in the vault, and an entry holds only its name.

An edit gives a secret as `{"new_secret": "TEXT"}`, which becomes `{"stored": "setting:ID"}`.
"""

from collections.abc import Iterable, Iterator

import sqlalchemy as sa
from pydantic import JsonValue

from freehold import vault
from freehold.configuration.faults import invalid
from freehold.store.schema import new_id, now

NEW = "new_secret"
PREFIX = "setting:"
#: A secret that no entry has any longer is kept this long, so that a rollback can bring it back.
KEPT_DAYS = 30

_secret = vault.table.c
_OURS = _secret.owner_id == vault.INSTALLATION, _secret.name.startswith(PREFIX)


def extract(value: JsonValue, found: dict[str, str], path: str = "") -> JsonValue:
    """Return an entry without its nulls, and with its new secrets moved into `found`."""
    if isinstance(value, list):
        return [extract(one, found, f"{path}{at}.") for at, one in enumerate(value)]
    if not isinstance(value, dict):
        return value
    given: dict[str, JsonValue] = {key: one for key, one in value.items() if one is not None}
    if NEW not in given:
        return {key: extract(one, found, f"{path}{key}.") for key, one in given.items()}
    text = given.pop(NEW)
    text = text.strip() if isinstance(text, str) else ""
    if not text or not text.isprintable() or len(text) > vault.MAX_CHARACTERS:
        problem = f"must be one line of up to {vault.MAX_CHARACTERS} characters"
        raise invalid({path.removesuffix("."): problem})
    found[name := f"{PREFIX}{new_id()}"] = text
    return given | {"stored": name}


def named_in(value: JsonValue, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield the path and the name of each of an entry's own secrets."""
    if isinstance(value, dict) and str(name := value.get("stored")).startswith(PREFIX):
        yield path.removesuffix("."), str(name)
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named_in(inner, f"{path}{key}.")


def in_vault(tx: sa.Connection) -> set[str]:
    live = sa.or_(_secret.expires_at.is_(None), _secret.expires_at > now())
    return set(tx.scalars(sa.select(_secret.name).where(*_OURS, live)))


def keep_only(tx: sa.Connection, values: Iterable[JsonValue]) -> None:
    """Keep the secrets of these entries for good, and let the others expire."""
    used = _secret.name.in_([name for value in values for _, name in named_in(value)])
    lasting, update = _secret.expires_at.is_(None), vault.table.update().where(*_OURS)
    tx.execute(update.where(used, ~lasting).values(expires_at=None))
    tx.execute(update.where(~used, lasting).values(expires_at=now() + KEPT_DAYS * 86_400_000))
    tx.execute(vault.table.delete().where(*_OURS, _secret.expires_at < now()))


def discard(tx: sa.Connection, names: Iterable[str]) -> None:
    """Delete the new secrets of an edit, unless it was kept."""
    on_trial = _secret.name.in_(names), _secret.expires_at.is_not(None)
    tx.execute(vault.table.delete().where(*_OURS, *on_trial))
