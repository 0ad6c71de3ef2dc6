"""Record what a chat takes in with each event, and what it puts in its project's workspace."""

import sqlalchemy as sa

from freehold.labels import Labels
from freehold.ledger.events import Body, CallStarted, RunStarted, labels_in
from freehold.runs import projects
from freehold.runs.tables import runs
from freehold.store import origins
from freehold.store.statement import Statement, given

_CHAT = Statement(sa.select(runs.c.chat_id).where(runs.c.id == given("run")))


def origins_of(started: RunStarted) -> Labels:
    """Whatever a run makes is made from its chat, and from the workspace of its project."""
    chat = Labels.of_origin("chat", started.chat or "")
    return chat | Labels.of_origin("project", started.project) if started.project else chat


def recorded(tx: sa.Connection, run_id: str, body: Body, project_id: str | None) -> Body:
    """Return the event, with higher labels if what it read has risen since it was read."""
    if (labels := labels_in(body)) is None:
        return body
    # Only a tool or an attachment can put something in the project's workspace.
    uses_workspace = isinstance(body, CallStarted) or getattr(body, "files", None)
    shared = project_id if uses_workspace else None
    if shared:
        labels |= Labels.of_origin("project", shared)
    if not labels.origins:
        return body
    chat_id = body.chat if isinstance(body, RunStarted) else _CHAT.scalar(tx, run=run_id)
    labels = origins.record_reading(tx, labels, f"chat:{chat_id}")
    if shared:
        projects.raise_labels(tx, shared, labels | Labels.of_origin("chat", chat_id or ""))
    return body.model_copy(update={"labels": labels})
