"""The policy in plain words, and what a draft would change."""

import asyncio
from typing import Annotated

import sqlalchemy as sa
from pydantic import BaseModel, Field

from freehold.audit.replay import ChangedRuling, replay
from freehold.policy.cedar import Rulebook
from freehold.policy.rules import MAX_CHARACTERS, mentions_in
from freehold.policy.words import Described, describe_all
from freehold.server.inputs import Input
from freehold.server.requests import AppDep, Caller, new_router
from freehold.store.schema import DAY_MS, now

router = new_router("/api/admin/policy", "admin")

MAX_LISTED = 1000

FileName = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}\.[cC][eE][dD][aA][rR]$")]


class PolicyView(BaseModel):
    digest: str
    #: Why the files on disk are not the policy in force.
    problem: str | None
    #: Rules in force that name a tool or a tool server which does not exist, in words.
    unknown_tools: list[str]
    rules: list[Described]
    #: The operator's files that are in force, by name.
    files: dict[str, str]


class PolicyDraft(Input):
    #: The policy files to try, in place of all the operator's files.
    files: Annotated[
        dict[FileName, Annotated[str, Field(max_length=MAX_CHARACTERS)]], Field(max_length=100)
    ]
    days: Annotated[int, Field(ge=1, le=36500)] = 30


class Replay(BaseModel):
    rules: list[Described]
    #: Whether only the caller's calls were replayed, because the draft would reveal others'.
    only_own_calls: bool
    calls: int = 0
    changed: int = 0
    #: The newest 1,000 calls that the draft would judge differently.
    changes: list[ChangedRuling] = []


@router.get("")
async def get_policy(admin: Caller, app: AppDep) -> PolicyView:
    rulebook = await app.policy.current()
    names, mentions = await app.tool_names(), mentions_in(rulebook.rules)
    await names.ask(mentions)
    return PolicyView(
        digest=rulebook.digest,
        problem=app.policy.problem,
        unknown_tools=names.faults(mentions),
        rules=describe_all(rulebook),
        files=app.policy.files,
    )


@router.post("/replay")
async def replay_draft(given: PolicyDraft, admin: Caller, app: AppDep) -> Replay:
    """Replay past calls against a draft, without saving it. An error gives 400 and its line.

    Naming a tool that does not exist is an error.
    """
    draft = await asyncio.to_thread(Rulebook, given.files, app.policy.agents)
    names, mentions = await app.tool_names(), mentions_in(draft.central)
    await names.ask(mentions)
    names.require(mentions)
    # A series of drafts that test arguments could spell out what other people's calls said.
    in_force = {rule.text for rule in (await app.policy.current()).central}
    only_own_calls = any(rule.reads_content for rule in draft.central if rule.text not in in_force)
    only_owner = admin.account.name if only_own_calls else None

    def run(tx: sa.Connection) -> Replay:
        found = Replay(rules=describe_all(draft), only_own_calls=only_own_calls)
        for change in replay(tx, draft, now() - given.days * DAY_MS, only_owner):
            found.calls += 1
            if not change:
                continue
            found.changed += 1
            if len(found.changes) < MAX_LISTED:
                if change.owner != admin.account.name:
                    change.run_id = change.arguments = None
                found.changes.append(change)
        return found

    return await app.database.read(run)
