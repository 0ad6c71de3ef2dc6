"""The records of the library's files. A person sees their own files and the shared ones."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from freehold.errors import Invalid, NotFound
from freehold.labels import DataClass, Labels
from freehold.library.filetypes import FileType, described, presumed_suffix, with_suffix
from freehold.store.schema import Page, metadata, page_of_rows
from freehold.store.text import fold, has_all

Space = Literal["private", "shared"]

files = sa.Table(
    "files",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False),
    sa.Column("space", sa.Text, nullable=False),
    sa.Column("store", sa.Text, nullable=False),
    # False while its object is being written or deleted, so that a crash leaves a trace.
    sa.Column("ready", sa.Boolean, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("folded_name", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("media_type", sa.Text, nullable=False),
    # It is null for a file from the first release, until its content has been looked at.
    sa.Column("suffix", sa.Text),
    sa.Column("data_class", sa.Text, nullable=False),
    sa.Column("untrusted", sa.Boolean, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("recipe", sa.JSON(none_as_null=True)),
    sa.Index("files_by_owner", "owner_id", "id"),
    sa.Index("files_by_space", "space", "id"),
)


#: The name of this store in `Labels.stores`. No tool server can have this name.
LIBRARY = "the library"


class Recipe(BaseModel):
    """What an image was made with."""

    workflow: str | None = None
    #: SHA-256 of the workflow's file.
    digest: str | None = None
    model: str | None = None
    seed: int | None = None
    #: SHA-256 of each input, in order.
    inputs: list[str] = []


class File(FileType):
    id: str
    name: str
    size: int
    sha256: str
    space: Space
    data_class: DataClass
    untrusted: bool
    mine: bool
    created_at: datetime
    recipe: Recipe | None = None
    store: str = Field(exclude=True)

    @property
    def labels(self) -> Labels:
        # Someone else's file is always untrusted, even if its owner trusts it.
        source = f"the file {self.name}" if self.untrusted or not self.mine else None
        stored = Labels.of_stored(LIBRARY, self.data_class) | Labels.of_origin("file", self.id)
        return stored | Labels.of_untrusted(source)

    @property
    def name_with_suffix(self) -> str:
        """The name for wherever a suffix matters: a download, a working copy or the reader."""
        return with_suffix(self.name, self.suffix)

    @property
    def link(self) -> str:
        return f"/api/files/{self.id}/content"


def file_of(row: sa.Row[Any], viewer_id: str) -> File:
    suffix = presumed_suffix(row.name, row.media_type) if row.suffix is None else row.suffix
    fields = row._asdict() | dict(described(row.media_type, suffix))
    return File(**fields, mine=row.owner_id == viewer_id)


def named(name: str) -> dict[str, str]:
    """Validate a file's name and return its columns. It is only displayed, so is not cleaned."""
    if not name.strip() or len(name) > 255 or any(char < " " for char in name):
        raise Invalid("A file's name has 1 to 255 characters, and no control characters.")
    return {"name": name, "folded_name": fold(name)}


def get(tx: sa.Connection, viewer_id: str, file_id: str) -> File:
    if found := get_many(tx, viewer_id, [file_id]):
        return found[0]
    raise NotFound("There is no such file.")


def get_many(tx: sa.Connection, viewer_id: str, file_ids: Sequence[str]) -> list[File]:
    wanted = [file_id for file_id in file_ids if file_id.isprintable()]
    query = _visible_to(viewer_id).where(files.c.id.in_(wanted)).order_by("id")
    return [file_of(row, viewer_id) for row in tx.execute(query)]


def with_content(tx: sa.Connection, viewer_id: str, sha256: str) -> list[File]:
    query = _visible_to(viewer_id).where(files.c.sha256 == sha256)
    return [file_of(row, viewer_id) for row in tx.execute(query)]


def search(
    tx: sa.Connection,
    viewer_id: str,
    query: str,
    cursor: str | None,
    limit: int,
    *,
    space: Space | None = None,
    classes: Sequence[DataClass] | None = None,
) -> Page[File]:
    found = _visible_to(viewer_id).where(has_all(files.c.folded_name, query))
    if space:
        found = found.where(files.c.space == space)
    if classes:
        found = found.where(files.c.data_class.in_(classes))
    return page_of_rows(tx, found, cursor, limit, lambda row: file_of(row, viewer_id))


def get_own(tx: sa.Connection, owner_id: str, file_id: str) -> File:
    if not (file := get(tx, owner_id, file_id)).mine:
        raise NotFound("There is no such file of yours.")
    return file


def change(tx: sa.Connection, owner_id: str, file_id: str, changes: dict[str, Any]) -> None:
    tx.execute(files.update().filter_by(id=get_own(tx, owner_id, file_id).id), changes)


def _visible_to(viewer_id: str) -> sa.Select[*tuple[Any, ...]]:
    may_see = (files.c.owner_id == viewer_id) | (files.c.space == "shared")
    return sa.select(files).where(files.c.ready, may_see)
