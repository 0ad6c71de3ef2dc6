"""What a run really changed. This comes from its ledger, and never from what its model said."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal, assert_never
from urllib.parse import urlencode

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.chats.renames import Moves
from freehold.errors import NotFound
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.library import records as library
from freehold.memory import records as memories
from freehold.memory.quotes import FORGOTTEN
from freehold.memory.tables import memories as memory_rows
from freehold.runs.tables import chats
from freehold.workspace.files import renamed_path

Action = Literal["created", "changed", "removed", "proposed", "done", "unknown"]

_READ_OF_SUBAGENTS = (
    *(e.CallJudged, e.CallStarted, e.CallPostponed, e.CallFinished, e.CallDelegated),
    *(e.CommandSeen, e.FilesChanged, e.Remembered, e.ReminderSet, e.PicturesRead),
)
_LIBRARY_LINK = re.compile(r"\[([^\n\[]*)\]\(/api/files/([\w-]+)/content\)")
_KEPT_IN_LIBRARY = re.compile(r"[Ii]n the library as ([\w-]+)")
_SCHEDULE_LINK = re.compile(r"/schedules/([\w-]+)")
_SHOWN_ARGUMENTS = 160


class RunChange(BaseModel):
    #: A `call` reached outside Freehold. `files` stands for files that cannot be named.
    kind: Literal["file", "files", "reminder", "memory", "schedule", "library", "call"]
    action: Action
    #: What happened, in words that `name` completes.
    label: str
    name: str = ""
    #: The id of the reminder, memory, schedule or library file.
    id: str | None = None
    #: Where to download it or see it.
    link: str | None = None


def changes_of(tx: sa.Connection, events: Sequence[e.Event]) -> list[RunChange] | None:
    """Return the changes in the events of a run and its subagents, or None if they do not say."""
    started = events[0].body
    if not isinstance(started, e.RunStarted) or started.origin == "import":
        return None
    tally = _Tally(tx, events[0].run_id, started)
    for event in sorted(events, key=lambda event: event.at):
        tally.add(event)
    if not started.lists_changes and tally.used_workspace:
        return None
    return tally.changes()


def with_subagents(tx: sa.Connection, events: Sequence[e.Event]) -> list[e.Event]:
    children = [
        body.child
        for body in (event.body for event in events)
        # A reviewer works on a copy of the files.
        if isinstance(body, e.CallDelegated) and body.child and body.started
        if body.started.purpose != "review"
    ]
    if not children:
        return list(events)
    return [*events, *with_subagents(tx, chain.read_many(tx, children, _READ_OF_SUBAGENTS))]


class _Tally:
    def __init__(self, tx: sa.Connection, run_id: str, started: e.RunStarted) -> None:
        self.used_workspace = False
        self._tx, self._run_id, self._started = tx, run_id, started
        self._files: dict[str, Action] = {}
        self._others: list[RunChange] = []
        self._unnamed = 0
        #: Why more files may have changed than are known. The keys serve as an ordered set.
        self._unknown_changes: dict[str, None] = {}
        #: Calls by run and id: how each was judged, and those that were begun and have no result.
        self._judged: dict[tuple[str, str], e.CallJudged] = {}
        self._begun: dict[tuple[str, str], e.CallJudged] = {}
        self._running: set[str] = set()

    def add(self, event: e.Event) -> None:
        match body := event.body:
            case e.CallJudged():
                self._judged[event.run_id, body.call] = body
            case e.CallStarted():
                self._begun[event.run_id, body.call] = self._judged[event.run_id, body.call]
                self.used_workspace |= body.effect != "read"
            case e.CallPostponed():
                del self._begun[event.run_id, body.call]
            case e.CallFinished() if call := self._begun.pop((event.run_id, body.call), None):
                if body.status == "ok":
                    self._others += self._results_of(call, body)
                elif body.status != "error":
                    self._add_unknown_outcome(call)
            case e.CommandSeen(exit_code=None):
                self._running.add(body.id)
            case e.CommandSeen():
                self._running.discard(body.id)
            case e.FilesChanged():
                self._add_files(body)
            case e.ReminderSet():
                self._others.append(_reminder(body))
            case e.Remembered():
                self._others += self._memory(event.run_id, body)
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)

    def changes(self) -> list[RunChange]:
        for call in self._begun.values():
            self._add_unknown_outcome(call)
        if self._running:
            self._unknown_changes["A command was still running, and may have changed files."] = None
        files = [self._file(path, action) for path, action in self._files.items()]
        if self._unnamed:
            label = f"{self._unnamed} more changes to files"
            files.append(RunChange(kind="files", action="changed", label=label))
        files += [
            RunChange(kind="files", action="unknown", label=why) for why in self._unknown_changes
        ]
        return files + self._others

    def _add_files(self, body: e.FilesChanged) -> None:
        """Add changes to the net effect. A file that was made and removed again is no change."""
        for path in body.created:
            self._files[path] = "changed" if self._files.get(path) == "removed" else "created"
        for path in body.changed:
            self._files.setdefault(path, "changed")
        for path in body.removed:
            if self._files.pop(path, None) != "created":
                self._files[path] = "removed"
        if body.more is None:
            self._unknown_changes["There are too many files to tell which of them changed."] = None
        self._unnamed += body.more or 0

    @cached_property
    def _renames(self) -> dict[str, str]:
        moves = self._tx.scalar(sa.select(chats.c.moves).filter_by(id=self._started.chat))
        return Moves(**moves or {}).renamed_since(self._run_id)

    def _file(self, path: str, action: Action) -> RunChange:
        path = renamed_path(path, self._renames)
        query = urlencode({"path": path, "download": "true"})
        link = f"/api/chats/{self._started.chat}/workspace/content?{query}"
        return RunChange(
            kind="file",
            action=action,
            label=action.capitalize(),
            name=path,
            link=link if self._started.chat and action != "removed" else None,
        )

    def _add_unknown_outcome(self, call: e.CallJudged) -> None:
        if call.effect == "workspace":
            self._unknown_changes["A step was interrupted, and may have changed files."] = None
        elif call.effect != "read":
            label, name = "May or may not have run:", _call(call)
            self._others.append(RunChange(kind="call", action="unknown", label=label, name=name))

    def _results_of(self, call: e.CallJudged, result: e.CallFinished) -> list[RunChange]:
        action, title = call.arguments.get("action"), str(call.arguments.get("title", ""))
        if call.tool == "schedule" and (made := _SCHEDULE_LINK.search(result.text)):
            where = {"id": made[1], "link": made[0]}
            return [
                RunChange(kind="schedule", action="created", label="Scheduled", name=title, **where)
            ]
        if call.tool == "library" and action == "rename":
            return [_in_library(call.arguments["id"], title, "Renamed in the library:", "changed")]
        if call.tool in ("deck", "image") or (call.tool, action) == ("library", "publish"):
            shared = call.arguments.get("shared")
            label = "Shared with everyone:" if shared else "Saved in the library:"
            return [_in_library(id, name, label) for name, id in _LIBRARY_LINK.findall(result.text)]
        kept = self._kept(result.text) if result.image or call.tool == "browser" else []
        if call.effect in ("outward", "lasting"):
            return [RunChange(kind="call", action="done", label="Ran", name=_call(call)), *kept]
        return kept

    def _kept(self, text: str) -> list[RunChange]:
        """Return the library files that a result names. A page wrote it, so each is looked up."""
        kept = []
        for file_id in dict.fromkeys(_KEPT_IN_LIBRARY.findall(text)[-10:]):
            with suppress(NotFound):
                file = library.get(self._tx, self._started.owner, file_id)
                kept.append(_in_library(file.id, file.name, "Saved in the library:"))
        return kept

    def _memory(self, run_id: str, saved: e.Remembered) -> list[RunChange]:
        maker = sa.select(memory_rows.c.run_id).where(memory_rows.c.id == saved.memory)
        if self._tx.execute(maker).first() not in (None, (run_id,)):
            return []  # It was known already.
        proposed = saved.status == "proposed"
        return [
            RunChange(
                kind="memory",
                action="proposed" if proposed else "created",
                label="Proposed to remember:" if proposed else "Remembered:",
                name=memories.texts_of(self._tx, [saved.memory]).get(saved.memory, FORGOTTEN),
                id=saved.memory,
                link=f"/memory/{saved.memory}",
            )
        ]


def _reminder(body: e.ReminderSet) -> RunChange:
    return RunChange(
        kind="reminder",
        action="created",
        label=f"Reminder set, {body.when}:",
        name=body.text,
        id=body.schedule,
        link=f"/schedules/{body.schedule}",
    )


def _in_library(file_id: str, name: str, label: str, action: Action = "created") -> RunChange:
    link = f"/api/files/{file_id}/content"
    return RunChange(kind="library", action=action, label=label, name=name, id=file_id, link=link)


def _call(call: e.CallJudged) -> str:
    """Describe a call, as in "home: set light (room: hall, on: False)"."""
    given = ", ".join(
        f"{name}: {value}" for name, value in call.arguments.items() if value not in ("", [], None)
    )
    given = " ".join(given.split())
    if len(given) > _SHOWN_ARGUMENTS:
        given = f"{given[:_SHOWN_ARGUMENTS]}…"
    tool = call.tool.replace("__", ": ").replace("_", " ")
    return f"{tool} ({given})" if given else tool
