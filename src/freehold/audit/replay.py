"""Try a draft policy on the calls in the ledger."""

from collections.abc import Iterator
from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.ledger import chain
from freehold.ledger.events import CallJudged, Json
from freehold.policy.cedar import Rulebook
from freehold.policy.ruling import Outcome, Proposal


class ChangedRuling(BaseModel):
    at: datetime
    owner: str
    tool: str
    before: Outcome
    after: Outcome
    rules_before: list[str]
    rules_after: list[str]
    #: The admin's page leaves these two out for another person's call.
    run_id: str | None
    arguments: Json | None


def replay(
    tx: sa.Connection, draft: Rulebook, since: int, only_owner: str | None = None
) -> Iterator[ChangedRuling | None]:
    """Yield how each call from `since` on would change, or None. The newest run comes first."""
    run_id, seen = "", set[tuple[str, str, str]]()
    for event in chain.of_type(tx, CallJudged, since):
        judged = event.body
        assert isinstance(judged, CallJudged)
        if event.run_id != run_id:
            run_id, seen = event.run_id, set()
        # A call is judged again when its run resumes.
        if judged.facts is None or (key := (judged.call, judged.digest, judged.outcome)) in seen:
            continue
        seen.add(key)
        proposal = Proposal(
            **judged.facts, **judged.model_dump(include={"tool", "effect", "arguments"})
        )
        if only_owner not in (None, proposal.owner):
            continue
        ruling = draft.decide(proposal)
        if (ruling.outcome, ruling.limits) == (judged.outcome, judged.limits):
            yield None
            continue
        yield ChangedRuling(
            at=event.at,
            run_id=run_id,
            **proposal.model_dump(include={"owner", "tool", "arguments"}),
            before=judged.outcome,
            after=ruling.outcome,
            rules_before=judged.rules,
            rules_after=ruling.rules,
        )
