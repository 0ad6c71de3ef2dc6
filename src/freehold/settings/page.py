"""The marks that say which settings the page may change, and within what limits.

An admin on the page may have no access to the machine itself, and must not gain any. So an entry
from the page is validated with `PageLimits` as its context, which the marks here consult.
`freehold.toml` is validated without one.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, ValidationInfo
from pydantic.json_schema import SkipJsonSchema

from freehold.errors import Unavailable
from freehold.home import resolve_path

T = TypeVar("T")


@dataclass(frozen=True)
class Stored:
    """Marks a field of `Settings` as a section that can be kept in the database."""

    title: str
    #: The heading under which the settings page lists it. With none, it has a page of its own.
    group: str | None = None
    #: Only a command on the machine can change it, and no request can.
    is_for_operator: bool = False


@dataclass
class PageLimits:
    #: The folders under which a path may lie.
    roots: Sequence[str]
    #: The paths that hold Freehold's own data, secrets and program.
    protected: Sequence[Path]
    #: Validation collects here what decides where the entry's secrets are sent.
    destinations: list[object] = field(default_factory=list)
    home: Path = Path()
    #: The folders that the operator has named for backups, and for nothing else.
    backup_roots: Sequence[str] = ()
    #: Where else nightly backups may lie. They hold every key of the installation.
    backups: Sequence[str] = ()

    def require_allowed(self, given: str) -> None:
        if not Path(os.path.expanduser(given)).is_absolute():  # noqa: PTH111
            raise ValueError("must be a whole path, such as /mnt/nas/Documents")
        path = real_path(given)
        if any(overlap(path, real_path(root)) for root in self.backup_roots):
            raise ValueError("holds the folder for Freehold's backups, or lies inside it")
        inside = [root for root in map(real_path, self.roots) if path.is_relative_to(root)]
        if not inside:
            raise ValueError(
                "lies outside the folders that the page may use. To allow it, run this on "
                "Freehold's machine: freehold roots add FOLDER"
            )
        if any(overlap(path, real_path(own)) for own in self.protected):
            raise ValueError("holds Freehold's own data, secrets or program, or lies inside them")
        if any(part.startswith(".") for part in path.relative_to(max(inside)).parts):
            raise ValueError("is hidden, and hidden folders often hold secrets")
        backups = filter(os.path.lexists, self.backups)
        if any(real_path(backup).is_relative_to(path) for backup in backups):
            raise ValueError("holds Freehold's backups, which have its keys and everyone's data")


class PagePath(str):
    """A path that the page gave, with the limits that it was checked against."""

    limits: PageLimits


def path_for_use(home: Path, path: str) -> Path:
    """Resolve a `HostPath`. One from the page is checked again, as it may have become a link."""
    if not isinstance(path, PagePath):
        return resolve_path(home, path)
    try:
        path.limits.require_allowed(path)
    except ValueError as error:
        raise Unavailable(f"{path} {error}.") from None
    return real_path(path)


def real_path(path: str | Path) -> Path:
    """Resolve `~` and links. `Path` would raise for an unknown user, and at a loop of links."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


def overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _refuse_on_page(value: Any, info: ValidationInfo) -> Any:
    if info.context:
        raise ValueError("can be set only in freehold.toml")
    return value


def _check_path(path: str, info: ValidationInfo) -> str:
    if not info.context:
        return path
    info.context.require_allowed(path)
    checked = PagePath(path)
    checked.limits = info.context
    return checked


def _note_destination(value: Any, info: ValidationInfo) -> Any:
    if info.context:
        info.context.destinations.append((info.field_name, value))
    return value


#: A setting that would give the page the run of the machine. Forms leave it out.
FileOnly = Annotated[T, AfterValidator(_refuse_on_page), SkipJsonSchema()]
#: A path on Freehold's machine.
HostPath = Annotated[str, AfterValidator(_check_path), Field(json_schema_extra={"format": "path"})]
#: A setting that decides who receives the entry's secrets. After a change they are typed again.
Destination = Annotated[T, AfterValidator(_note_destination)]
