"""Standing approvals, by which a person approves in advance later calls like the present one."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field

from freehold.errors import Invalid, NotFound
from freehold.policy.ruling import Proposal
from freehold.store.schema import metadata, new_id, time_of

MAX_APPROVALS = 1000

table = sa.Table(
    "standing_approvals",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False),
    sa.Column("tool", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("scope_id", sa.Text),
    sa.Column("pins", sa.JSON, nullable=False),
    sa.Column("rules", sa.JSON, nullable=False),
    sa.Column("void", sa.Boolean, nullable=False),
    sa.Index("standing_approvals_by_owner", "owner_id", "tool"),
)


class StandingApproval(BaseModel):
    id: str
    tool: str
    scope: str
    #: The chat or the schedule.
    scope_id: str | None
    #: Arguments that must have these very values.
    pins: dict[str, Any]
    #: The rules that it answers. If another asks, so does Freehold.
    rules: list[str]
    #: The tool's description or schema has changed since, so it no longer holds.
    void: bool
    created_at: datetime
    fingerprint: str = Field(exclude=True)

    def covers(self, proposal: Proposal, rules: Collection[str]) -> bool:
        is_pinned = all(proposal.arguments.get(n) == v for n, v in self.pins.items())
        if self.void or {*rules} - {*self.rules} or not is_pinned:
            return False
        # A destination that a server's tool does not declare was not foreseen by whoever approved.
        if proposal.server and {*proposal.destinations} - {*proposal.defaults} - {*self.pins}:
            return False
        vouched = {*(name for name, value in self.pins.items() if value), *proposal.typed}
        return not proposal.untrusted or vouched >= {*proposal.destinations}


def grant(tx: sa.Connection, owner_id: str, **fields: Any) -> None:
    if len(held := list_for(tx, owner_id)) >= MAX_APPROVALS:
        raise Invalid(f"That is past the limit of {MAX_APPROVALS} standing approvals.")
    fields["void"] = False
    if not any(fields.items() <= dict(approval).items() for approval in held):
        tx.execute(table.insert(), fields | {"id": new_id(), "owner_id": owner_id})


def list_for(tx: sa.Connection, owner_id: str, tool: str | None = None) -> list[StandingApproval]:
    query = sa.select(table).filter_by(owner_id=owner_id, **{"tool": tool} if tool else {})
    rows = tx.execute(query.order_by(table.c.id.desc())).mappings()
    return [StandingApproval(**row, created_at=time_of(row["id"])) for row in rows]


def find(
    tx: sa.Connection,
    owner_id: str,
    scopes: Collection[tuple[str, str | None]],
    fingerprint: str,
    proposal: Proposal,
    rules: Collection[str],
) -> str | None:
    for approval in list_for(tx, owner_id, proposal.tool):
        in_scope = (approval.scope, approval.scope_id) in scopes
        if in_scope and approval.fingerprint == fingerprint and approval.covers(proposal, rules):
            return approval.id
    return None


def void_changed(tx: sa.Connection, owner_id: str, fingerprints: Mapping[str, str]) -> None:
    """Void the approvals of tools that have changed. They stay void if a tool changes back."""
    for held in list_for(tx, owner_id):
        if not held.void and fingerprints.get(held.tool, held.fingerprint) != held.fingerprint:
            tx.execute(table.update().filter_by(id=held.id).values(void=True))


def revoke(tx: sa.Connection, owner_id: str, approval_id: str) -> None:
    if not tx.execute(table.delete().filter_by(owner_id=owner_id, id=approval_id)).rowcount:
        raise NotFound("There is no such standing approval.")


def end_scope(tx: sa.Connection, owner_id: str, scope_id: str) -> None:
    tx.execute(table.delete().filter_by(owner_id=owner_id, scope_id=scope_id))
