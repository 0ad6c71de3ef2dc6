"""Move a chat into, out of or between projects, or delete its project. Its files go with it.

The chat's row changes first, together with a cleanup that carries the files. Until that is done,
the chat starts no run.
"""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import assert_never

import sqlalchemy as sa

from freehold.accounts import people
from freehold.chats.queries import Chat, get_chat
from freehold.chats.renames import Moves, Renames
from freehold.chats.service import MOVING, labels_of
from freehold.errors import Conflict, DiskFull, NotFound
from freehold.labels import Labels
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.machines.holds import Holds
from freehold.runs import projects, status
from freehold.runs.tables import brought_files, chats, runs
from freehold.runs.tables import projects as project_rows
from freehold.store import cleanups, origins
from freehold.store.cleanups import Cleanup, Cleanups
from freehold.store.database import Database
from freehold.store.schema import new_id
from freehold.workspace.commands import Commands
from freehold.workspace.files import Workspace, Workspaces, renamed_path
from freehold.workspace.moving import FileMove, copy_files, make_moves, plan_moves

_NAMING_FILES = (e.RunStarted, e.RunSteered, e.CallJudged, e.FilesChanged, e.CommandSeen)


@dataclass
class Moving:
    database: Database
    cleanups: Cleanups
    workspaces: Workspaces
    commands: Commands
    holds: Holds

    def __post_init__(self) -> None:
        self._move_files = self.holds.at_holder("join project", self._move_files_here)
        self.cleanups.work |= {"move chat": self._move, "delete project": self._empty_project}

    def begin(self, tx: sa.Connection, owner_id: str, before: Chat) -> Cleanup | None:
        """Record a move if a locked chat's project has changed in this transaction."""
        old, new = before.shared_project, get_chat(tx, owner_id, before.id).shared_project
        if old == new:
            return None
        _begin_moving(tx, owner_id, before, new)
        if new:  # The project's labels rise before any file enters its workspace.
            moved = get_chat(tx, owner_id, before.id)
            projects.raise_labels(tx, new, labels_of(tx, owner_id, moved))
        about = {"owner_id": owner_id, "chat_id": before.id, "old": old, "new": new}
        return cleanups.record(tx, "move chat", **about, move_id=new_id())

    async def delete_project(self, owner_id: str, project_id: str) -> str | None:
        """Delete a project. If its workspace must wait for a later try, return the reason."""
        cleanup = await self.database.write(_delete, owner_id, project_id)
        return await self.cleanups.carry_out(cleanup)

    async def _empty_project(self, owner_id: str, project_id: str, chat_ids: list[str]) -> None:
        await self.commands.stop_workspace(self.workspaces.of(project_id))
        disk_full = None
        for chat_id in chat_ids:
            try:
                await self._move(
                    owner_id, chat_id, project_id, None, project_id, is_being_deleted=True
                )
            except DiskFull as error:  # Only this chat has to wait.
                disk_full = error
        if disk_full:
            raise disk_full
        await self.holds.delete(project_id)

    async def _move(
        self,
        owner_id: str,
        chat_id: str,
        old: str | None,
        new: str | None,
        move_id: str,
        *,
        is_being_deleted: bool = False,
    ) -> None:
        name = (await self.database.read(people.get, owner_id)).name
        own = self.workspaces.of(chat_id, name)
        try:
            chat = await self.database.read(get_chat, owner_id, chat_id)
            if old in chat.moves.pending:
                await self._leave(
                    owner_id, chat, self.workspaces.of(old, name), own, is_being_deleted
                )
            if new and new in chat.moves.pending:
                await self._join(owner_id, name, chat_id, new, move_id)
        except NotFound:  # The chat was deleted meanwhile.
            await self.holds.delete(chat_id)

    async def _leave(
        self, owner_id: str, chat: Chat, shared: Workspace, own: Workspace, is_being_deleted: bool
    ) -> None:
        """Copy a chat's files out of a project. They stay there too, for its other chats."""
        paths, opened = await self.database.read(_paths_of, chat)
        await self.holds.refresh(shared.root.name)
        paths |= await asyncio.to_thread(lambda: {path for path in opened if shared.has(path)})
        # A file that was renamed to make room gets its name back, unless the chat has used both.
        back = {
            new: old
            for old, new in chat.moves.renamed_since("").items()
            if not any(path in (".", old) or path.startswith(f"{old}/") for path in paths)
        }
        new_path_of = partial(renamed_path, renames=back)
        async with self.holds.changing(chat.id):
            await asyncio.to_thread(
                copy_files, shared, own, paths, new_path_of, source_will_be_deleted=is_being_deleted
            )

        def finish(tx: sa.Connection) -> None:
            tx.execute(brought_files.delete().filter_by(chat_id=chat.id))
            _add_renames(tx, owner_id, chat.id, new_id(), back)
            _finish_with(tx, owner_id, chat.id, shared.root.name)

        await self.database.write(finish)

    async def _join(
        self, owner_id: str, name: str, chat_id: str, project_id: str, move_id: str
    ) -> None:
        await self.commands.stop_workspace(self.workspaces.of(chat_id))
        project = await self.database.read(projects.get, owner_id, project_id)
        if project.labels.data_class == "local-only":
            await self.commands.take_offline(self.workspaces.of(project_id))
        await self._move_files(project_id, owner_id, name, chat_id, move_id)
        await self.holds.delete(chat_id)
        await self.database.write(_finish_with, owner_id, chat_id, project_id)

    async def _move_files_here(
        self, project_id: str, owner_id: str, name: str, chat_id: str, move_id: str
    ) -> None:
        def record(tx: sa.Connection, moves: list[FileMove]) -> None:
            renamed = {move.path: move.new_path for move in moves if move.new_path != move.path}
            _add_renames(tx, owner_id, chat_id, move_id, renamed)
            paths = [move.new_path for move in moves]
            tx.execute(brought_files.insert(), {"chat_id": chat_id, "paths": paths})

        own, shared = self.workspaces.of(chat_id, name), self.workspaces.of(project_id, name)
        await self.holds.detach(chat_id)
        await asyncio.to_thread(own.unlock)
        while moves := await asyncio.to_thread(plan_moves, own, shared):
            await self.database.write(record, moves)
            await asyncio.to_thread(make_moves, own, shared, moves)


def _delete(tx: sa.Connection, owner_id: str, project_id: str) -> Cleanup:
    projects.get(tx, owner_id, project_id, lock=True)
    members = sa.select(chats.c.id).filter_by(owner_id=owner_id, project_id=project_id)
    leaving = [get_chat(tx, owner_id, one) for one in tx.scalars(members.with_for_update()).all()]
    if {chat.head_id for chat in leaving} & {*status.unfinished(tx, owner_id)}:
        raise Conflict("A run is in progress in this project. Let it finish, or stop it.")
    for cleanup in cleanups.unfinished(tx):
        is_ours = cleanup.kind == "move chat" and project_id in cleanup.about.values()
        if is_ours and tx.scalar(sa.select(chats.c.id).filter_by(id=cleanup.about["chat_id"])):
            raise Conflict("A chat's files are still being moved. Try again in a moment.")
    sharing = [chat for chat in leaving if chat.shared_project]
    for chat in sharing:
        _begin_moving(tx, owner_id, chat, None)
    tx.execute(chats.update().filter_by(project_id=project_id).values(project_id=None))
    tx.execute(project_rows.delete().filter_by(id=project_id))
    about = {"owner_id": owner_id, "project_id": project_id}
    return cleanups.record(tx, "delete project", **about, chat_ids=[chat.id for chat in sharing])


def _begin_moving(tx: sa.Connection, owner_id: str, chat: Chat, new: str | None) -> None:
    if chat.moves.pending:
        raise Conflict(MOVING)
    old, labels = chat.shared_project, chat.moves.labels
    # Any chat of the project may have written to the files that this one takes along.
    if old and any(_paths_of(tx, chat)):
        shared = projects.get(tx, owner_id, old).labels | Labels.of_origin("project", old)
        labels |= origins.record_reading(tx, shared, f"chat:{chat.id}")
    pending = [project_id for project_id in (old, new) if project_id]
    _save(tx, chat.id, chat.moves.model_copy(update={"labels": labels, "pending": pending}))


def _paths_of(tx: sa.Connection, chat: Chat) -> tuple[set[str], set[str]]:
    """Return what a chat was given, has written or has brought, and other paths that it opened."""
    brought = tx.scalars(sa.select(brought_files.c.paths).filter_by(chat_id=chat.id))
    own, opened = {path for paths in brought for path in paths}, set[str]()
    run_ids = tx.scalars(sa.select(runs.c.id).filter_by(chat_id=chat.id)).all()
    lists_changes = True
    for event in chain.stream(tx, run_ids, _NAMING_FILES, skip_damaged=True):
        now = partial(renamed_path, renames=chat.moves.renamed_since(event.run_id))
        match body := event.body:
            case e.RunStarted():
                own.update(now(file.path) for file in body.files)
                lists_changes = body.lists_changes
            case e.RunSteered():
                own.update(now(file.path) for file in body.files)
            case e.FilesChanged(more=0):
                own.update(map(now, [*body.created, *body.changed]))
            case e.FilesChanged() | e.CommandSeen(exit_code=None):
                # Not all that it wrote is known, and none of it may be lost.
                own.add(".")
            case e.CallJudged(tool="shell") if not lists_changes:
                own.add(".")
            case e.CallJudged(arguments={"path": str(path)}):
                opened.add(now(path))
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)
    # Changes inside a repository's own folder are not listed.
    own |= {str(folder / ".git") for path in own for folder in PurePosixPath(path).parents}
    return own, {path for path in opened if _is_inside(path)}


def _is_inside(path: str) -> bool:
    """Return whether a path stays in the workspace. A tool server's `path` can be any text."""
    return "\0" not in path and not path.startswith("/") and ".." not in path.split("/")


def _add_renames(
    tx: sa.Connection, owner_id: str, chat_id: str, move_id: str, paths: dict[str, str]
) -> None:
    chat = get_chat(tx, owner_id, chat_id, lock=True)
    renames = {one.move: one for one in chat.moves.renames}
    # After a crash, a move is planned again for the files that are left.
    if paths := (renames[move_id].paths if move_id in renames else {}) | paths:
        renames[move_id] = Renames(move=move_id, after=chat.cursor, paths=paths)
        _save(tx, chat_id, chat.moves.model_copy(update={"renames": [*renames.values()]}))


def _finish_with(tx: sa.Connection, owner_id: str, chat_id: str, project_id: str) -> None:
    moves = get_chat(tx, owner_id, chat_id, lock=True).moves
    pending = [other for other in moves.pending if other != project_id]
    _save(tx, chat_id, moves.model_copy(update={"pending": pending}))


def _save(tx: sa.Connection, chat_id: str, moves: Moves) -> None:
    tx.execute(chats.update().filter_by(id=chat_id).values(moves=moves.model_dump(mode="json")))
