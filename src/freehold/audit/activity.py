"""What one person's runs have done lately, for an agent that writes about it."""

from collections import Counter
from collections.abc import Collection
from functools import reduce
from operator import or_
from typing import assert_never

import sqlalchemy as sa

from freehold.labels import DataClass, Labels
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.models.billing import usage
from freehold.runs.tables import chats, runs
from freehold.store.schema import HOUR_MS, Row, first_id, now, to_datetime

MAX_RUNS = 2000

_SHOWN, _CHARACTERS = 40, 200


def summary(
    tx: sa.Connection, owner_id: str, hours: int, classes: Collection[DataClass]
) -> tuple[str, Labels]:
    """Return a report on recent runs and its labels. Runs outside `classes` are only counted."""
    query = sa.select(runs, chats.c.title, chats.c.origin, chats.c.data_class).join(
        chats, chats.c.id == runs.c.chat_id
    )
    query = query.where(runs.c.owner_id == owner_id, runs.c.purpose.is_(None))
    since = now() - hours * HOUR_MS
    query = query.where(runs.c.id >= first_id(since))
    rows = tx.execute(query.order_by(runs.c.id.desc()).limit(MAX_RUNS)).all()
    rows = [row for row in rows if row.state not in ("queued", "running")]
    shown = [row for row in rows if _labels(row).data_class in classes]
    shown = [row for row in shown if row.model_calls or row.state != "done"]
    shown = sorted(shown, key=lambda row: row.state == "done")[:_SHOWN]
    effects = _effects(tx, [row.id for row in shown])
    states = Counter(row.state for row in rows)
    counts = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
    lines = [f"Runs in the last {hours} hours: {counts or 'none'}. {len(shown)} are shown."]
    for row in sorted(shown, key=lambda row: row.id):
        ending, at = row.ending or {}, to_datetime(row.created_at).astimezone()
        said = " ".join((ending.get("error") or ending.get("answer") or "")[:_CHARACTERS].split())
        did = "".join(f" [{effect}]" for effect in effects.get(row.id, ()))
        lines.append(
            f"- {at:%a %H:%M} {row.origin}, {row.agent}: {row.title} ({row.state}){did} {said}"
        )
    for name, end in (("in that time", now()), ("in as many hours before", since)):
        used = usage.by_agent(tx, owner_id, end - hours * HOUR_MS, end)
        each = (
            f"{agent or 'none'} {tokens} tokens ${dollars:.2f}" for agent, tokens, dollars in used
        )
        lines.append(f"Use of models {name}: {'; '.join(each) or 'none'}.")
    read = map(_labels, shown)
    return "\n".join(lines), reduce(or_, read, Labels.of_stored("ledger", "private"))


def _labels(row: Row) -> Labels:
    """Return a run's labels together with its chat's class, which may have risen since."""
    chat = Labels(data_class=row.data_class) | Labels.of_origin("chat", row.chat_id)
    return Labels(**row.labels) | chat


def _effects(tx: sa.Connection, run_ids: list[str]) -> dict[str, list[str]]:
    """Return, for each run, the calls that reached outside or were meant to."""
    tools, found = dict[tuple[str, str], str](), dict[str, list[str]]()
    for event in chain.read_many(tx, run_ids, (e.CallJudged, e.CallFinished)):
        match body := event.body:
            case e.CallJudged(effect="outward" | "lasting"):
                tools[event.run_id, body.call] = body.tool
            case e.CallFinished() if tool := tools.get((event.run_id, body.call)):
                found.setdefault(event.run_id, []).append(f"{tool}: {body.status}")
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)
    return found
