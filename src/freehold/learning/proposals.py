"""Proposed skills. Each is a chat in the project Skill Creation, and a text to approve."""

import difflib
import hashlib
import re
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, computed_field

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.chats.queries import get_chat
from freehold.chats.service import Chats
from freehold.errors import Conflict, Forbidden, NotFound
from freehold.labels import Labels, higher
from freehold.runs import branch, projects, status
from freehold.runs.decisions import Principal
from freehold.skills import format, personal
from freehold.store.schema import metadata

PROJECT = "Skill Creation"
WRITER = "skill-writer"

Verdict = Literal["approve", "reject"]

# The whole message must match. A bare "yes" does not, since it may answer another question.
_VERDICT_PATTERNS: dict[Verdict, re.Pattern[str]] = {
    "approve": re.compile(
        r"((yes|ok|okay|great|looks good) )?(please )?"
        r"((i )?approve|approved|save|apply|lgtm|looks good)"
        r"( (it|this|that|the skill|to me))?( please| thanks| thank you)?"
    ),
    "reject": re.compile(
        r"(no )?(please )?((i )?reject|rejected|discard|(do not|don t) save)"
        r"( (it|this|that|the skill))?( please| thanks| thank you)?"
    ),
}

table = sa.Table(
    "skill_proposals",
    metadata,
    sa.Column("id", sa.Text, sa.ForeignKey("chats.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("owner_id", sa.Text, sa.ForeignKey("accounts.id"), nullable=False),
    sa.Column("base", sa.Text),
    *(
        sa.Column(n, sa.Text, nullable=False)
        for n in ("source_chat_id", "state", "name", "diff", "text")
    ),
    sa.Index("skill_proposals_by_owner", "owner_id", "id"),
)


class SkillProposal(BaseModel, from_attributes=True):
    #: The id of the proposal, and of its chat.
    id: str
    source_chat_id: str
    state: Literal["pending", "approved", "rejected"]
    name: str
    text: str
    #: The id of the version that it changes, if the skill exists.
    base: str | None
    diff: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def digest(self) -> str:
        """An approval names this digest, so that it holds for no other text."""
        return hashlib.sha256(f"{self.base} {self.text}".encode()).hexdigest()

    @property
    def shown(self) -> str:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", self.text + self.diff))])
        parts = [
            f"I propose {'a change to the' if self.base else 'a new'} skill `{self.name}`, "
            f"from [this chat](/chats/{self.source_chat_id}).",
            f"{fence}markdown\n{self.text}{fence}",
            f"{fence}diff\n{self.diff}\n{fence}" if self.base else "",
            "Say *approve* or *reject*, or tell me what to change.",
        ]
        return "\n\n".join(filter(None, parts))


def listed(tx: sa.Connection, /, account: Account, **only: str) -> list[SkillProposal]:
    query = sa.select(table).filter_by(owner_id=account.id, **only).order_by(table.c.id.desc())
    return [SkillProposal.model_validate(row) for row in tx.execute(query.limit(200))]


def get(tx: sa.Connection, account: Account, proposal_id: str) -> SkillProposal:
    if found := listed(tx, account, id=proposal_id):
        return found[0]
    raise NotFound("There is no such proposal.")


def verdict_in(text: str) -> Verdict | None:
    words = " ".join(re.sub(r"[.,!'’]", " ", text[:200].lower()).split())  # noqa: RUF001
    for verdict, pattern in _VERDICT_PATTERNS.items():
        if pattern.fullmatch(words):
            return verdict
    return None


@dataclass(frozen=True)
class Proposals:
    chats: Chats

    def draft(
        self,
        tx: sa.Connection,
        account: Account,
        chat_id: str,
        labels: Labels,
        name: str,
        description: str,
        body: str,
    ) -> SkillProposal:
        """Revise the proposal if `chat_id` is a proposal's own chat, or else open a new one."""
        chat = get_chat(tx, account.id, chat_id, lock=True)
        existing = personal.current(tx, account).get(name)
        if existing and higher(existing.data_class, labels.data_class) != labels.data_class:
            raise Conflict("That name is taken. Choose another.")
        earlier_fields = format.parse(existing.text).fields if existing else {}
        text = format.write(earlier_fields | {"name": name, "description": description}, body)
        if existing and existing.text == text.whole:
            raise Conflict("The skill already says exactly that.")
        before, after = (existing.text if existing else "").splitlines(), text.whole.splitlines()
        row = {
            "name": name,
            "text": text.whole,
            "base": existing.id if existing else None,
            "diff": "\n".join(difflib.unified_diff(before, after, "before", "after", lineterm="")),
        }
        if chat.proposal:
            if not tx.execute(table.update().filter_by(id=chat_id, state="pending"), row).rowcount:
                raise Conflict("This proposal is already settled.")
            return get(tx, account, chat_id)
        person, project_id = Principal(account, "proposal"), _proposals_project(tx, account)
        options = {"title": f"Skill: {name}", "memory": "off"}
        opened = self.chats.create(
            tx, person, WRITER, chat.model, labels.data_class, project_id, **options
        )
        row |= {"id": opened.id, "owner_id": account.id, "source_chat_id": chat_id}
        tx.execute(table.insert(), row | {"state": "pending"})
        proposal = get(tx, account, opened.id)
        question = "What can be learned from my chat?"
        self.chats.note(tx, person, opened.id, question, proposal.shown, labels)
        return proposal

    def settle(
        self,
        tx: sa.Connection,
        person: Principal,
        proposal_id: str,
        verdict: Verdict,
        digest: str | None,
        said: str,
    ) -> str:
        """Approve or reject a proposal, and return the id of the run that reports it.

        `digest` identifies the text that the person saw, and `said` is their message.
        """
        account = person.account
        chat = get_chat(tx, account.id, get(tx, account, proposal_id).id, lock=True)
        proposal = get(tx, account, proposal_id)
        person.require_human()
        if not person.may("skills"):
            raise Forbidden("This key cannot be used for skills.")
        if proposal.state != "pending":
            raise Conflict(f"This proposal is already {proposal.state}.")
        if verdict == "approve" and digest not in (None, proposal.digest):
            raise Conflict("The proposal has been revised since you saw it. Read it again.")
        state = "approved" if verdict == "approve" else "rejected"
        tx.execute(table.update().filter_by(id=proposal_id).values(state=state))
        outcome = "Rejected. Nothing was changed."
        if verdict == "approve":
            existing = personal.current(tx, account).get(proposal.name)
            # The owner has read every word of it, but not the files of one that was imported.
            labels = Labels.of_origin("chat", chat.id) | Labels(
                data_class=self.chats.labels(tx, person, chat).data_class,
                untrusted=bool(existing and existing.untrusted),
            )
            text, source = format.parse(proposal.text), f"/chats/{proposal_id}"
            saved = personal.save(tx, account, text, labels, source, base=proposal.base)
            outcome = f"Saved as version {saved.number} of [{saved.name}](/skills/{saved.name})."
        return self.chats.note(tx, person, proposal_id, said, outcome, Labels())

    def reply(self, tx: sa.Connection, person: Principal, chat_id: str, text: str) -> str | None:
        """Settle a proposal if a message is plainly a verdict. No model can settle one."""
        if (verdict := verdict_in(text)) and listed(tx, person.account, id=chat_id):
            chat = get_chat(tx, person.account.id, chat_id, lock=True)
            shown = _last_shown(tx, person.account, chat.head_id or "")
            if shown != get(tx, person.account, chat_id).shown:
                raise Conflict("Another branch has revised this. Go to it, or use the button.")
            return self.settle(tx, person, chat_id, verdict, None, text)
        return None


def _last_shown(tx: sa.Connection, account: Account, head_id: str) -> str | None:
    """Return the proposal as this branch last showed it, in its first run or in a revision."""
    runs = status.get_runs(tx, account.id, branch.newest_runs(tx, head_id, 1000))
    return next((r.answer for r in reversed(runs) if r.concluded or not r.parent_id), None)


def _proposals_project(tx: sa.Connection, account: Account) -> str:
    """Return the id of the project that holds the account's proposals. Create it if needed."""
    people.lock(tx, account.id)
    found = projects.list_projects(tx, account.id, name=PROJECT)
    return found[0].id if found else projects.create(tx, account.id, name=PROJECT)
