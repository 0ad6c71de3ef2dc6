"""The background review of a chat, and the one tool that it has."""

from dataclasses import dataclass

import sqlalchemy as sa
from pydantic import Field, PrivateAttr

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.chats.queries import get_chat
from freehold.configuration.following import Current
from freehold.errors import Conflict, NotFound
from freehold.labels import Labels, up_to
from freehold.learning.proposals import WRITER, Proposals
from freehold.ledger import chain
from freehold.ledger.chain import Head
from freehold.ledger.events import OWNERS_ORIGINS, RunStarted, SkillDrafted
from freehold.memory import quotes
from freehold.models import tokens
from freehold.needs import Needs
from freehold.runs import branch
from freehold.runs.decisions import Principal
from freehold.runs.state import RunState
from freehold.runs.tables import UNFINISHED, chats, runs
from freehold.settings.stores import SkillSettings
from freehold.skills import format
from freehold.skills.skills import Skills
from freehold.store.schema import new_id
from freehold.tools.tool import Result, Spec, Tool, ToolContext

CHAT_TOKENS, SKILL_TOKENS = 3000, 1500

_RUNS, _MESSAGE_TOKENS = 20, 300


class ProposeSkill(Tool, frozen=True):
    """Put a skill before its owner. `description` says when to use it, and `body` how."""

    name = "propose_skill"
    declared_effect = "workspace"
    grants = frozenset({"skills"})

    skill: str = Field(pattern=format.NAME, max_length=64, description="Its name, like-this")
    description: str = Field(min_length=1, max_length=1024)
    body: str = Field(min_length=1, max_length=20_000)

    _proposals: Proposals = PrivateAttr()

    async def run(self, context: ToolContext) -> Result:
        if len(context.calls.open) > 1:
            raise Conflict("Propose one skill, in a reply of its own.")
        services, classes = context.services, up_to(context.labels.data_class)
        skills = await services.database.read(services.skills.of, context.owner, classes)
        if self.skill in skills and skills[self.skill].version is None:
            raise Conflict(
                "That is a shared skill, which only the operator changes. Use another name."
            )
        text = (self.skill, self.description, self.body)
        proposal = await services.database.write(
            self._proposals.draft, context.owner, context.chat_id, context.labels, *text
        )
        drafted = SkillDrafted(summary=proposal.shown, proposal=proposal.id)
        return Result("Proposed.", facts=[drafted])


@dataclass(frozen=True)
class Reviews:
    proposals: Proposals
    skills: Skills
    settings: Current[SkillSettings]

    def duties(self, started: RunStarted) -> list[Spec]:
        if started.agent != WRITER or started.root:
            return []
        return [ProposeSkill.spec_with(proposals=self.proposals)]

    def is_review_due(self, run: RunState) -> bool:
        """Return whether a finished run counts towards a review, so that `after_run` is needed."""
        started = run.started
        if started.purpose or started.task or started.agent == WRITER or run.state != "done":
            return False
        after = self.settings().review_after
        has_steps_to_count = after and run.tool_steps and started.origin in OWNERS_ORIGINS
        return bool(has_steps_to_count or run.asked_to_learn)

    def after_run(self, tx: sa.Connection, run: RunState) -> None:
        """Count the run's steps with tools, and start a review if one is due or was asked for."""
        of_chat = chats.update().filter_by(id=run.started.chat).returning(chats.c.practice)
        practice = tx.scalar(of_chat.values(practice=chats.c.practice + run.tool_steps))
        account = people.get(tx, run.started.owner)
        after = self.settings().review_after
        is_due = practice is not None and (run.asked_to_learn or practice >= after)
        if is_due and "skills" in account.grants:
            self.start(tx, Principal(account, run.started.origin), run.started.chat or "")

    def start(self, tx: sa.Connection, person: Principal, chat_id: str) -> str:
        """Start a run that reviews the chat, or return the one that is already doing so."""
        chat = get_chat(tx, person.account.id, chat_id, lock=True)
        person.account.require("skills")
        if chat.task or chat.proposal:
            raise Conflict("Nothing is learned from a task's chat, or a proposal's.")
        if chat.head_id is None:
            raise NotFound("This chat has nothing to learn from yet.")
        under_way = sa.select(runs.c.id).filter_by(chat_id=chat_id, purpose="lesson")
        if review_id := tx.scalar(under_way.where(runs.c.state.in_(UNFINISHED))):
            return str(review_id)
        labels = self.proposals.chats.labels(tx, person, chat)
        latest = RunState(chain.read(tx, chat.head_id)).started
        stays_local = latest.needs.location == "local"
        started = RunStarted(
            **latest.model_dump(include={"owner", "model", "model_picked", "picked_local", "chat"}),
            origin=person.origin,
            agent=WRITER,
            purpose="lesson",
            labels=labels,
            memory="off",
            needs=Needs(latency="background", location="local" if stays_local else None),
            borrowed=True,
            text=self._review_request(tx, person.account, chat_id, chat.head_id, labels),
        )
        tx.execute(chats.update().filter_by(id=chat_id).values(practice=0))
        run_id = new_id()
        self.proposals.chats.journal.append(tx, Head(run_id), [started])
        return run_id

    def _review_request(
        self, tx: sa.Connection, account: Account, chat_id: str, head_id: str, labels: Labels
    ) -> str:
        """Return the reviewer's message, with the end of the chat and the existing skills."""
        messages: list[str] = []
        room = CHAT_TOKENS
        for message in reversed(branch.saved_messages(tx, head_id, _RUNS)):
            shortened = tokens.ends(message, _MESSAGE_TOKENS)
            room -= tokens.estimate(shortened)
            if room < 0:
                break
            messages.insert(0, shortened)
        forgotten = quotes.traces_of(tx, branch.prompt_after(tx, head_id).memories, chat_id)
        transcript = "\n".join(quotes.scrub(messages, forgotten))

        listing: list[str] = []
        room = SKILL_TOKENS
        skills = self.skills.of(tx, account, up_to(labels.data_class))
        for name in sorted(skills, key=lambda name: name not in transcript):
            skill, text = skills[name], skills[name].text
            if skill.version and not skill.labels.untrusted and tokens.estimate(text.whole) <= room:
                listing.append(text.whole)
            else:
                listing.append(f"{name}: {text.description[:100]} (not shown, so leave it)")
            room -= tokens.estimate(listing[-1])
        existing = tokens.head("\n".join(listing), 2 * SKILL_TOKENS) or "None."
        return (
            f"The existing skills:\n{existing}\n\n"
            f"The latest part of a chat:\n{transcript}\n\n"
            "If it holds a skill, call propose_skill. If not, answer: Nothing to keep."
        )
