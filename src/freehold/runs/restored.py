"""What a person is told of a run that came back from a backup."""

import sqlalchemy as sa

from freehold.ledger.events import RunRestored
from freehold.runs.tables import decisions
from freehold.store.schema import to_datetime


def in_words(restored: RunRestored) -> str:
    taken = to_datetime(restored.taken_at)
    return f"Freehold was restored from a backup of {taken:%Y-%m-%d %H:%M} UTC."


def add_warning(tx: sa.Connection, restored: RunRestored) -> None:
    """Add a warning to the reason of each affected decision, which every interface shows."""
    warning = f"{in_words(restored)} This may have been done since. Check first."
    for row in tx.execute(sa.select(decisions).where(decisions.c.id.in_(restored.warned))).all():
        if warning not in (reason := row.details["reason"]):
            details = row.details | {"reason": f"{reason} {warning}".lstrip()}
            tx.execute(decisions.update().filter_by(id=row.id).values(details=details))
