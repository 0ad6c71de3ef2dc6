"""Check that the accounts, groups and agents that a changed entry names exist."""

import asyncio
from collections.abc import Iterator
from functools import partial

from pydantic import BaseModel

from freehold.accounts import groups, people
from freehold.configuration.sections import Key
from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Check
from freehold.monitoring.checks.context import CheckContext

SECTIONS = (
    *("alerts", "collections", "inbox", "outputs", "repositories", "returns", "tasks"),
    *("webhooks", "zulip"),
)

_KINDS = ("accounts", "agents", "groups")


def checks(context: CheckContext) -> Iterator[Check]:
    """The file may name an account that is yet to be made, so these are only for trials."""
    for section in SECTIONS if context.is_trial else ():
        value = getattr(context.settings, section)
        for name, table in value.items() if isinstance(value, dict) else [("", value)]:
            for field, kind, named in _names_in(table):
                probe = partial(_require, context, kind, named)
                yield Check(field, probe, "Choose another.", entry=Key(section, name), field=field)


def _names_in(table: object, path: str = "") -> Iterator[tuple[str, str, str]]:
    """Yield the path, the kind and the value of each name. A field's hint `choices` marks them."""
    if isinstance(table, list):
        for position, inner in enumerate(table):
            yield from _names_in(inner, f"{path}{position}.")
    elif isinstance(table, BaseModel):
        for key, field in type(table).model_fields.items():
            hints, value = field.json_schema_extra, getattr(table, key)
            kind = hints.get("choices") if isinstance(hints, dict) else None
            if isinstance(value, dict) and key == "accounts":
                kind, value = key, [*value.values()]
            if kind not in _KINDS:
                yield from _names_in(value, f"{path}{key}.")
            elif value is not None:
                names = value if isinstance(value, list) else [value]
                yield from ((path + key, str(kind), name) for name in names)


async def _require(context: CheckContext, kind: str, name: str) -> None:
    read = context.vault.database.read
    if kind == "accounts":
        await read(people.named, name)
    elif kind == "groups":
        if name not in [group.name for group in await read(groups.list_groups)]:
            raise FreeholdError(f"There is no group {name}.")
    elif name not in await asyncio.to_thread(context.agents):
        raise FreeholdError(f"There is no agent {name}.")
