"""The policy in plain words, what a draft would change, and saving it."""

import asyncio
from typing import Annotated

import sqlalchemy as sa
from pydantic import BaseModel, Field

from freehold.app import App
from freehold.audit.replay import ChangedRuling, replay
from freehold.configuration.agents_and_policies import POLICIES, policies_of
from freehold.configuration.editor import Edit
from freehold.configuration.sections import Key
from freehold.errors import Conflict
from freehold.policy import page
from freehold.policy.cedar import Rulebook
from freehold.policy.rules import MAX_CHARACTERS, Rule, mentions_in
from freehold.policy.words import Described, describe_all
from freehold.server.inputs import Input
from freehold.server.requests import AppDep, Caller, new_router
from freehold.settings.texts import MAX_TEXT, PolicyName
from freehold.store.schema import DAY_MS, now

router = new_router("/api/admin/policy", "admin")

MAX_LISTED = 1000

FileName = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}\.[cC][eE][dD][aA][rR]$")]
Policies = Annotated[
    dict[PolicyName, Annotated[str, Field(max_length=MAX_TEXT)]],
    Field(max_length=page.MAX_POLICIES),
]


class PolicyView(BaseModel):
    digest: str
    #: Why the files on disk are not the policy in force.
    problem: str | None
    #: Rules in force that name a tool or a tool server which does not exist, in words.
    unknown_tools: list[str]
    rules: list[Described]
    #: The operator's files that are in force, by name.
    files: dict[str, str]
    #: The policies that were saved on the page, by name.
    policies: dict[str, str]
    #: The faults of those policies. While there is one, every call is denied.
    faults: list[str]
    #: A change of those policies gives this as its `base`.
    version: int


class PolicyChange(Input):
    #: All the page's policies. One that is left out or empty is removed.
    policies: Policies
    #: The `version` that was edited.
    base: int


class PolicyDraft(Input):
    #: The policy files to try, in place of all the operator's files.
    files: (
        Annotated[
            dict[FileName, Annotated[str, Field(max_length=MAX_CHARACTERS)]], Field(max_length=100)
        ]
        | None
    ) = None
    #: The policies to try, in place of all those of the page.
    policies: Policies | None = None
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
        policies=dict(app.policy.saved),
        faults=rulebook.faults,
        version=max(_versions(app).values(), default=0),
    )


@router.put("")
async def save_policies(given: PolicyChange, admin: Caller, app: AppDep) -> PolicyView:
    """Replace the page's policies, as one change. An error gives 400 and its line."""
    admin.require_unlimited()
    versions, saved = _versions(app), policies_of(app.settings_store.current)
    if given.base != max(versions.values(), default=0):
        raise Conflict("The policies have been changed since you opened them.")
    new = {name: text for name, text in given.policies.items() if text.strip()}
    await asyncio.to_thread(page.rules_in_force, new)  # Parsing is slow, and is remembered.
    edits = {
        Key(POLICIES, name): Edit(
            {"text": new[name]} if name in new else None, versions.get(name, 0)
        )
        for name in sorted({*saved, *new})
        if saved.get(name) != new.get(name)
    }
    await app.settings_editor.save(edits, admin.account.name)
    return await get_policy(admin, app)


@router.post("/replay")
async def replay_draft(given: PolicyDraft, admin: Caller, app: AppDep) -> Replay:
    """Replay past calls against a draft, without saving it. An error gives 400 and its line.

    Naming a tool that does not exist is an error.
    """
    in_force = await app.policy.current()
    files = app.policy.files if given.files is None else given.files
    saved = app.policy.saved if given.policies is None else given.policies
    edited = [name for name, text in saved.items() if text != app.policy.saved.get(name)]
    await asyncio.to_thread(page.require_valid, files, saved, edited)
    draft = await asyncio.to_thread(Rulebook, files, app.policy.agents, saved)
    # A name that is wrong in what the draft leaves as it is does not hold the draft up.
    tried = [rule for rule in draft.of_page if rule.file in edited]
    if given.files is not None:
        tried += [rule for rule in draft.central if rule not in draft.of_page]
    names, mentions = await app.tool_names(), mentions_in(tried)
    await names.ask(mentions)
    names.require(mentions)
    # A series of drafts that test arguments could spell out what other people's calls said. So
    # could rules that an admin has saved first, which is why only the operator's are trusted.
    trusted = _rules_of_operator(app, in_force)
    trusted_texts, trusted_names = {r.text for r in trusted}, {r.name for r in trusted}
    only_own_calls = any(r.reads_content for r in draft.rules if r.text not in trusted_texts)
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
                    change.rules_before = _without_ids(change.rules_before, trusted_names)
                found.changes.append(change)
        return found

    return await app.database.read(run)


def _versions(app: App) -> dict[str, int]:
    entries = app.settings_store.entries.items()
    return {key.name: entry.version for key, entry in entries if key.section == POLICIES}


def _rules_of_operator(app: App, rulebook: Rulebook) -> list[Rule]:
    """Return the rules that no admin can have written on the page."""
    agents = [name for name, source in app.agents.sources.items() if source.origin != "page"]
    of_agents = [rule for name in agents for rule in rulebook.of_agents.get(name, ())]
    return [rule for rule in rulebook.central if rule not in rulebook.of_page] + of_agents


def _without_ids(rules: list[str], trusted: set[str]) -> list[str]:
    """Hide which of an admin's rules applied to a call, since that can tell what it said."""
    return sorted({name if name in trusted else name.partition("/")[0] for name in rules})
