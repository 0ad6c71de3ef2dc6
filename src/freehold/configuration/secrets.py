"""The secrets in stored entries. Each is kept in the vault, and an entry holds only its name.

An edit gives a secret as `{"new_secret": "TEXT"}`, which becomes `{"stored": "setting:ID"}`.
"""

import re

import orjson
import sqlalchemy as sa
from pydantic import JsonValue

from freehold import vault
from freehold.configuration import history
from freehold.errors import Invalid
from freehold.settings.values import Secret
from freehold.store.schema import new_id

NEW = "new_secret"

_PREFIX = "setting:"
_NAME = re.compile(f"{_PREFIX}[0-9a-f]+")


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
        problem = f"A secret is one line of up to {vault.MAX_CHARACTERS} characters."
        raise Invalid(problem, fields={path.removesuffix("."): problem})
    found[name := new_name()] = text
    return given | {"stored": name}


def is_from_page(secret: Secret) -> bool:
    return (secret.stored or "").startswith(_PREFIX)


def new_name() -> str:
    return f"{_PREFIX}{new_id()}"


def delete_unused(tx: sa.Connection) -> None:
    """Delete the secrets that no entry has, and that no rollback could bring back."""
    used = _NAME.findall(orjson.dumps(history.all_values(tx)).decode())
    secret = vault.table.c
    ours = secret.owner_id == vault.INSTALLATION, secret.name.startswith(_PREFIX)
    # A secret that expires belongs to an edit that is being tried.
    unused = secret.name.not_in(used), secret.expires_at.is_(None)
    tx.execute(vault.table.delete().where(*ours, *unused))
