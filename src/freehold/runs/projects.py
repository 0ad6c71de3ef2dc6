"""Projects: chats that share instructions, files and a workspace."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.errors import NotFound
from freehold.labels import DataClass, Labels
from freehold.library import records
from freehold.runs.tables import projects
from freehold.store import origins
from freehold.store.schema import new_id


class Project(BaseModel):
    id: str
    name: str
    instructions: str
    files: list[records.File]
    #: The labels of all that its chats put in the workspace. Each of its chats inherits them.
    labels: Labels

    def files_within(self, classes: Collection[DataClass]) -> list[records.File]:
        return [file for file in self.files if file.data_class in classes]


def create(tx: sa.Connection, /, owner_id: str, **fields: Any) -> str:
    project_id = new_id()
    empty = {"name": "", "instructions": "", "file_ids": [], "labels": Labels().model_dump()}
    tx.execute(projects.insert(), empty | {"id": project_id, "owner_id": owner_id})
    return change(tx, owner_id, project_id, **fields).id


def change(tx: sa.Connection, /, owner_id: str, project_id: str, **changes: Any) -> Project:
    get(tx, owner_id, project_id)
    if "files" in changes:
        changes["file_ids"] = [records.get(tx, owner_id, id).id for id in changes.pop("files")]
    if changes:
        tx.execute(projects.update().where(projects.c.id == project_id), changes)
    return get(tx, owner_id, project_id)


def get(tx: sa.Connection, owner_id: str, project_id: str, *, lock: bool = False) -> Project:
    if lock and project_id.isprintable():
        tx.execute(sa.select(projects.c.id).filter_by(id=project_id).with_for_update())
    if project_id.isprintable() and (found := list_projects(tx, owner_id, id=project_id)):
        return found[0]
    raise NotFound("There is no such project.")


def list_projects(tx: sa.Connection, /, owner_id: str, **only: str) -> list[Project]:
    query = sa.select(projects).filter_by(owner_id=owner_id, **only).order_by(projects.c.name)
    rows = tx.execute(query).mappings().all()
    return [Project(**row, files=records.get_many(tx, owner_id, row["file_ids"])) for row in rows]


def raise_labels(tx: sa.Connection, project_id: str, labels: Labels) -> None:
    row = projects.c.id == project_id
    if held := tx.scalar(sa.select(projects.c.labels).where(row).with_for_update()):
        labels = origins.record_reading(tx, labels, f"project:{project_id}")
        # The names of a chat's sources stay with the chat, so that they go when it is deleted.
        source = "files that this project's chats brought in" if labels.untrusted else None
        unnamed = labels.model_copy(update={"sources": ()})
        raised = Labels(**held) | unnamed | Labels.of_untrusted(source)
        tx.execute(projects.update().where(row), {"labels": raised.model_dump()})
