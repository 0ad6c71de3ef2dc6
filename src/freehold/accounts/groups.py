"""Groups and their grants. An account has the grants of all its groups."""

import re
from collections.abc import Sequence

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.errors import Invalid
from freehold.store.schema import metadata
from freehold.store.statement import Statement, given

GRANTS = {
    "workspace": "Files, commands and a terminal, in a sandbox",
    "library": "Uploading and using files",
    "tasks": "Handing over tasks",
    "inbox": "Sending work to the inbox, by voice, chat message, webhook or alert",
    "schedules": "Schedules, and digests of their own runs",
    "knowledge": "Searching and adding documents",
    "memory": "Memory",
    "skills": "Skills, and learning new ones",
    "skill:*": "Every shared skill",
    "research": "Searching the web, and reading its pages",
    "browser": "A browser that stays signed in to their sites",
    "documents": "Making slides, documents, sheets and diagrams",
    "images": "Making and editing images",
    "speech": "Dictation and reading aloud",
}

groups = sa.Table(
    "groups",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("grants", sa.JSON, nullable=False),
)

_GRANTS_OF = Statement(sa.select(groups.c.grants).where(groups.c.name.in_(given("names"))))
_NAMED_GRANT = re.compile(r"(model|tools|skill|assets):\S.*")


class Group(BaseModel, from_attributes=True):
    name: str
    grants: list[str]


def grants_of(tx: sa.Connection, names: Sequence[str]) -> list[str]:
    per_group = _GRANTS_OF.scalars(tx, names=names)
    return sorted({grant for grants in per_group for grant in grants})


def list_groups(tx: sa.Connection) -> list[Group]:
    return [Group.model_validate(row) for row in tx.execute(sa.select(groups).order_by("name"))]


def put(tx: sa.Connection, name: str, grants: Sequence[str]) -> Group:
    for grant in grants:
        if grant not in GRANTS and not _NAMED_GRANT.fullmatch(grant):
            known = ", ".join([*GRANTS, "model:NAME", "tools:NAME", "skill:NAME", "assets:NAME"])
            raise Invalid(f"There is no grant {grant!r}. The grants are {known}.")
    group = Group(name=name, grants=sorted({*grants}))
    if not tx.execute(groups.update().where(groups.c.name == name), group.model_dump()).rowcount:
        tx.execute(groups.insert(), group.model_dump())
    return group


def ensure(tx: sa.Connection, names: Sequence[str]) -> None:
    """Create, with no grants, each named group that does not exist yet."""
    for name in {*names} - {*tx.scalars(sa.select(groups.c.name))}:
        put(tx, name, [])
