"""Schedules that the operator keeps as files, `schedules/NAME.md` in the home."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa
from pydantic import ValidationError

from freehold import front_matter
from freehold.accounts import people
from freehold.automation.schedules import service
from freehold.automation.schedules.service import Definition, Schedules
from freehold.automation.tables import schedules as table
from freehold.errors import FreeholdError, Invalid, Unavailable, describe
from freehold.home import operator_folder, read_text
from freehold.store.database import Database

FOLDER = "schedules"

log = logging.getLogger(__name__)


def paths_in(home: Path) -> dict[str, Path]:
    # Unlike glob, this fails on a folder that cannot be read, and does not find it empty.
    folder = operator_folder(home) / FOLDER
    paths = folder.iterdir() if folder.exists() else ()
    return {p.name: p for p in sorted(paths) if p.suffix.lower() == ".md" and p.name[0] != "."}


def read(path: Path) -> tuple[str, Definition]:
    fields, text = front_matter.parse_strictly(read_text(path), str(path))
    if not isinstance(owner := fields.pop("owner", None), str):
        raise Invalid(f"{path}: owner: name the account whose schedule it is.")
    try:
        return owner, Definition.model_validate({"title": path.stem} | fields | {"text": text})
    except ValidationError as error:
        raise Invalid(f"{path}: {describe(error.errors())}.") from error


@dataclass
class ScheduleFiles:
    home: Path
    database: Database
    schedules: Schedules
    #: The keys are file names. A schedule whose file has a fault keeps its last definition.
    problems: dict[str, str] = field(default_factory=dict)
    _seen: dict[str, object] = field(default_factory=dict)
    #: These files were missing at the last poll. An editor can remove one briefly as it saves.
    _missing: set[str] = field(default_factory=set)
    _has_rows: bool = True

    def poll(self) -> None:
        try:
            paths = paths_in(self.home)
        except OSError as error:
            self._report("", f"Cannot read {self.home / FOLDER}: {error.strerror}.")
            return
        self.problems = {name: text for name, text in self.problems.items() if name in paths}
        for name, path in paths.items():
            try:
                info = path.stat()
                state = info.st_ino, info.st_size, info.st_ctime_ns
                # A fault can be fixed outside the file, for example by creating the account.
                if self._seen.get(name) != state or name in self.problems:
                    self._adopt(path, *read(path))
                    self._seen[name], self._has_rows = state, True
                    self.problems.pop(name, None)
            except Unavailable:
                raise
            except (FreeholdError, OSError) as error:
                self._report(name, str(error) if str(path) in str(error) else f"{path}: {error}")
        if self._has_rows:
            self._drop_all_but({*paths})

    def _adopt(self, path: Path, owner_name: str, definition: Definition) -> None:
        with self.database.writing() as tx:
            owner = people.named(tx, owner_name)
            schedule_id = tx.scalar(sa.select(table.c.id).filter_by(file=path.name))
            if row := service.locked(tx, schedule_id or ""):
                if row.owner_id == owner.id:
                    self.schedules.redefine(tx, owner, row, definition)
                    return
                self.schedules.remove(tx, row.id)
            self.schedules.create(tx, owner, definition, file=path.name)

    def _drop_all_but(self, names: set[str]) -> None:
        filed = sa.select(table.c.id, table.c.file).where(table.c.file.is_not(None))
        with self.database.reading() as tx:
            rows = tx.execute(filed).all()
        for row in rows:
            if row.file in self._missing - names:
                with self.database.writing() as tx:
                    self.schedules.remove(tx, row.id)
                self._seen.pop(row.file, None)
        self._missing, self._has_rows = {row.file for row in rows} - names, bool(rows)

    def _report(self, name: str, problem: str) -> None:
        if self.problems.get(name) != problem:
            log.error(problem)
        self.problems[name] = problem
