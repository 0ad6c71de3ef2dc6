"""Record what a chat takes in with each event, and what it puts in its project's workspace."""

from typing import assert_never

import sqlalchemy as sa

from freehold.labels import Labels
from freehold.ledger import events as e
from freehold.runs import projects
from freehold.runs.tables import runs
from freehold.store import origins
from freehold.store.statement import Statement, given

_CHAT = Statement(sa.select(runs.c.chat_id).where(runs.c.id == given("run")))


def origins_of(started: e.RunStarted) -> Labels:
    """Return labels that name a run's chat and project as the origins of what it makes."""
    chat = Labels.of_origin("chat", started.chat or "")
    return chat | Labels.of_origin("project", started.project) if started.project else chat


def recorded(tx: sa.Connection, run_id: str, body: e.Body, project_id: str | None) -> e.Body:
    """Return the event, with higher labels if what it read has risen since it was read."""
    if (labels := e.labels_in(body)) is None:
        return body
    shared = project_id if _can_write_to_workspace(body) else None
    if shared:
        labels |= Labels.of_origin("project", shared)
    if not labels.origins:
        return body
    chat_id = body.chat if isinstance(body, e.RunStarted) else _CHAT.scalar(tx, run=run_id)
    labels = origins.record_reading(tx, labels, f"chat:{chat_id}")
    if shared:
        projects.raise_labels(tx, shared, labels | Labels.of_origin("chat", chat_id or ""))
    return body.model_copy(update={"labels": labels})


def _can_write_to_workspace(body: e.Body) -> bool:
    if isinstance(body, e.RunStarted | e.RunSteered):
        return bool(body.files)
    if isinstance(body, e.KnownEvent):
        return isinstance(body, e.CallStarted)
    assert_never(body)
