"""A person's own skills. Each change is a new version, and the earlier ones are kept."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.errors import Conflict, Invalid, NotFound
from freehold.labels import DataClass, Labels
from freehold.skills.format import SkillText
from freehold.store import origins
from freehold.store.schema import flag, metadata, new_id, time_of
from freehold.store.statement import Statement, given

MAX_SKILLS = 200

versions = sa.Table(
    "skill_versions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    flag("current"),
    sa.Column("description", sa.Text, nullable=False),
    sa.Column("data_class", sa.Text, nullable=False),
    flag("untrusted"),
    # The id of the version that stores this one's files, if it has any.
    sa.Column("files_of", sa.Text),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Index("skill_versions_by_name", "owner_id", "name", "number", unique=True),
)

_CURRENT = Statement(
    sa.select(versions).filter_by(owner_id=given("owner"), current=True).order_by(versions.c.name)
)
files = sa.Table(
    "skill_files",
    metadata,
    sa.Column(
        "version_id",
        sa.Text,
        sa.ForeignKey("skill_versions.id", ondelete="CASCADE"),
        primary_key=True,
    ),
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)


class Version(BaseModel):
    #: Every version has its own id, so the id says exactly what a change was made against.
    id: str
    name: str
    number: int
    description: str
    data_class: DataClass
    #: Whether it was imported. A chat that loads it has then read untrusted content.
    untrusted: bool
    files_of: str | None
    source: str
    text: str
    created_at: datetime

    @property
    def labels(self) -> Labels:
        source = f"the imported skill {self.name}" if self.untrusted else None
        stored = Labels(data_class=self.data_class) | Labels.of_origin("skill", self.id)
        return stored | Labels.of_untrusted(source)


def current(tx: sa.Connection, account: Account) -> dict[str, Version]:
    return {row["name"]: _version(row) for row in _CURRENT.run(tx, owner=account.id)}


def history(tx: sa.Connection, account: Account, name: str) -> list[Version]:
    """Return every version of a skill, newest first."""
    if found := _where(tx, account, name=name):
        return found
    raise NotFound("You have no such skill.")


def by_id(tx: sa.Connection, account: Account, version_id: str) -> Version | None:
    """Return one of the account's versions. Its `name` is the one that its skill has now."""
    return next(iter(_where(tx, account, id=version_id)), None)


def save(
    tx: sa.Connection,
    account: Account,
    text: SkillText,
    labels: Labels,
    source: str,
    *,
    base: str | None,
    given: Mapping[str, bytes] | Version | None = None,
) -> Version:
    """Add a version after `base`, which is None for a new skill.

    If the text has another name than `base`, the skill is renamed, with all its versions.
    The files are `given`, or those of the version that is given, or else those of `base`.
    """
    account.require("skills")
    people.lock(tx, account.id)
    existing = current(tx, account)
    previous = next((version for version in existing.values() if version.id == base), None)
    if base and not previous:
        raise Conflict(f"The skill {text.name} has changed since this was written.")
    if existing.get(text.name, previous) is not previous:
        raise Conflict(f"You already have a skill named {text.name}.")
    if previous is None and len(existing) >= MAX_SKILLS:
        raise Invalid(f"That is past the limit of {MAX_SKILLS} skills.")
    if previous:
        # A later version may hold what an earlier one did.
        labels |= Labels(data_class=previous.data_class) | Labels.of_origin("skill", previous.id)
        earlier = versions.update().filter_by(owner_id=account.id, name=previous.name)
        tx.execute(earlier.values(name=text.name, current=False))
    version_id = new_id()
    labels = origins.record_making(tx, labels, f"skill:{version_id}")
    files_source = previous if given is None else given
    files_id = version_id if files_source else None
    if isinstance(files_source, Version):
        files_id = files_source.files_of
    tx.execute(
        versions.insert().values(
            id=version_id,
            owner_id=account.id,
            name=text.name,
            current=True,
            source=source,
            number=previous.number + 1 if previous else 1,
            description=text.description,
            text=text.whole,
            files_of=files_id,
            **labels.model_dump(include={"data_class", "untrusted"}),
        )
    )
    if isinstance(files_source, Mapping):
        for path, content in files_source.items():
            tx.execute(files.insert().values(version_id=version_id, path=path, content=content))
    return current(tx, account)[text.name]


def files_of(tx: sa.Connection, version: Version) -> dict[str, bytes]:
    rows = tx.execute(sa.select(files).filter_by(version_id=version.files_of))
    return {row.path: row.content for row in rows}


def delete(tx: sa.Connection, account: Account, name: str) -> list[Version]:
    found = history(tx, account, name)
    tx.execute(versions.delete().filter_by(owner_id=account.id, name=name))
    return found


def _where(tx: sa.Connection, account: Account, **only: object) -> list[Version]:
    query = sa.select(versions).filter_by(owner_id=account.id, **only)
    rows = tx.execute(query.order_by(versions.c.name, versions.c.number.desc())).mappings()
    return [*map(_version, rows)]


def _version(row: Mapping[Any, Any]) -> Version:
    return Version(**row, created_at=time_of(row["id"]))
