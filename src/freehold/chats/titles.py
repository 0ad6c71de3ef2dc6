"""Give a chat a title: its first words at once, and a model's title if those are cut short."""

import sqlalchemy as sa

from freehold.labels import Labels
from freehold.ledger.chain import Head
from freehold.ledger.events import RunStarted
from freehold.runs.journal import Journal
from freehold.runs.state import RunState
from freehold.runs.tables import chats
from freehold.store.schema import new_id

MAX_LENGTH = 60


def first_words(text: str, length: int = MAX_LENGTH) -> str:
    words = " ".join(text.lstrip()[: 4 * length].replace("\0", "").split())
    return words if len(words) <= length else words[: length - 1].rstrip() + "…"


def is_wanted(run: RunState) -> bool:
    """Return whether this is the first turn of a chat in the app, and too long to be its title."""
    started = run.started
    if started.task or started.root or started.purpose or run.routing.escalation:
        return False
    is_first = run.state == "done" and started.parent is None and started.origin == "app"
    return is_first and first_words(started.text or "").endswith("…")


def start(tx: sa.Connection, journal: Journal, first: RunState) -> None:
    """Start a separate run for the title, so that no answer waits for it."""
    query = sa.select(chats.c.data_class).filter_by(id=first.started.chat)
    if data_class := tx.scalar(query.with_for_update()):
        same = first.started.model_dump(
            include={"owner", "origin", "model_picked", "picked_local", "chat", "needs"}
        )
        own = {"parent": first.id, "model": first.routing.model, "job": first.job}
        # The chat's class may have risen since that run ended.
        labels = first.labels | Labels(data_class=data_class)
        started = RunStarted(**same, **own, labels=labels, purpose="title")
        journal.append(tx, Head(new_id()), [started])


def apply(tx: sa.Connection, chat_id: str | None, title: str) -> None:
    still_first_words = (chats.c.id == chat_id) & chats.c.title.endswith("…")
    tx.execute(chats.update().where(still_first_words).values(title=title))
