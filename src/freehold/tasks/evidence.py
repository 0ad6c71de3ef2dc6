"""Gather what Freehold itself observed of a task: its commands and its files."""

from collections.abc import Iterator
from itertools import islice
from typing import assert_never

import sqlalchemy as sa

from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.runs.tables import runs
from freehold.tools.builtin.python import Python
from freehold.tools.builtin.shell import Shell
from freehold.workspace.files import Workspace

MAX_COMMANDS = 200
MAX_FILES = 500

_SHOWN = 1000
_MAX_FOLDERS = 2000


def runs_of(tx: sa.Connection, task_id: str) -> list[str]:
    return list(tx.scalars(sa.select(runs.c.id).filter_by(chat_id=task_id).order_by(runs.c.id)))


def commands(tx: sa.Connection, task_id: str) -> list[e.CommandRun]:
    """Return the commands of all the task's runs, in the order in which they began."""
    events = chain.read_many(tx, runs_of(tx, task_id), [e.CallJudged, e.CallStarted, e.CommandSeen])
    found: list[e.CommandRun] = []
    lines: dict[str, str | None] = {}
    # These hold positions in `found`: by run until the command has an id, and then by that id.
    unnamed, named = dict[str, int](), dict[str, int]()
    for event in sorted(events, key=lambda event: event.at):
        match body := event.body:
            case e.CallJudged():
                lines[event.run_id] = _line_of(body)
                unnamed.pop(event.run_id, None)
            case e.CallStarted() if line := lines[event.run_id]:
                unnamed[event.run_id] = len(found)
                if len(line) > _SHOWN:
                    line = f"{line[: _SHOWN // 2]} […] {line[-_SHOWN // 2 :]}"
                found.append(e.CommandRun(command=line, run=event.run_id, seq=event.seq))
            case e.CommandSeen():
                if event.run_id in unnamed:
                    named[body.id] = unnamed.pop(event.run_id)
                if (at := named.get(body.id)) is not None:
                    found[at] = found[at].model_copy(update={"exit_code": body.exit_code})
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)
    return found


def _line_of(call: e.CallJudged) -> str | None:
    if call.tool == Python.name:
        return f"python: {call.arguments['code']}"
    return call.arguments["command"] if call.tool == Shell.name else None


def files(workspace: Workspace) -> list[e.ChangedFile]:
    """List the files of a task that has no checkout, where every file is new."""
    return list(islice(_walk(workspace), 20 * MAX_FILES))


def _walk(workspace: Workspace) -> Iterator[e.ChangedFile]:
    folders = ["."]
    for folder in islice(folders, _MAX_FOLDERS):
        for entry in workspace.entries(folder):
            if entry.kind == "folder" and entry.path != ".freehold" and "\ufffd" not in entry.path:
                folders.append(entry.path)
            elif entry.kind == "file":
                yield e.ChangedFile(path=entry.path, size=entry.size)
