"""Take in unattended work. Each item becomes a run as soon as it is stored."""

import re
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.agents import SUPERVISOR, TRIAGER
from freehold.automation.inbox import items
from freehold.automation.inbox.items import Outcome, Way
from freehold.automation.outbox import Outbox
from freehold.automation.tables import items as table
from freehold.chats import titles
from freehold.chats.queries import Chat, get_chat
from freehold.chats.service import Chats
from freehold.configuration.following import Current
from freehold.errors import Conflict, TooMany
from freehold.labels import Labels
from freehold.ledger.events import Json, Unattended
from freehold.ledger.terms import NOTHING, Terms
from freehold.needs import Needs
from freehold.notifications.channels.base import is_direct
from freehold.runs import status
from freehold.runs.decisions import Principal
from freehold.runs.tables import UNFINISHED
from freehold.settings.automation import InboxSettings
from freehold.settings.channels import CHAT_SERVICES
from freehold.store.schema import Row, made_at, now

_REPORT = (
    "Nobody is watching this run. Do the work with your tools. Your last message is sent to the "
    "owner as its report: keep it short and plain, and say so if anything could not be done."
)
_QUIET = f"{_REPORT} If there is nothing that the owner needs to hear, reply only: {NOTHING}"
_NOTES: dict[Way, str] = {
    "api": _REPORT,
    "voice": "Your reply is read aloud. Use a sentence or two, with no lists, links or markup.",
    **dict.fromkeys(CHAT_SERVICES, "Your reply is posted as a chat message. Keep it short."),
    "webhook": _QUIET,
    "alert": _REPORT,
    "schedule": _QUIET,
}
_ORIGINS: dict[Way, Unattended] = {"webhook": "webhook", "alert": "alert", "schedule": "schedule"}
#: Someone is waiting for the answer to work that arrives in these ways.
_INTERACTIVE: tuple[Way, ...] = ("voice", *CHAT_SERVICES)
_CONVERSATION_MS = 30 * 60_000
_MATCHED_CHARACTERS = 4000


@dataclass(frozen=True)
class Work:
    way: Way
    text: str
    source: str = ""
    #: With no agent, the inbox's rules choose one, and otherwise the triager does.
    agent: str | None = None
    title: str = ""
    labels: Labels = field(default_factory=lambda: Labels(data_class="private"))
    #: None stands for the owner's default outputs.
    outputs: list[str] | None = None
    #: For work from a chat service, this is the conversation that gets the reply.
    reply: Json | None = None
    held_until: int = 0
    terms: Terms = field(default_factory=Terms)


def _add_item(
    tx: sa.Connection,
    account: Account,
    work: Work,
    chat_id: str,
    run_id: str,
    outcome: Outcome | None = None,
) -> Row:
    kept = {n: getattr(work, n) for n in ("way", "source", "outputs", "reply", "held_until")}
    ids = {"id": run_id, "run_id": run_id, "chat_id": chat_id, "owner_id": account.id}
    return tx.execute(table.insert().returning(table), kept | ids | {"outcome": outcome}).one()


@dataclass(frozen=True)
class Inbox:
    chats: Chats
    outbox: Outbox
    settings: Current[InboxSettings]

    def take(self, tx: sa.Connection, account: Account, work: Work) -> str:
        """Start or continue a run for work that someone sent, and return the run's id."""
        account.require("inbox")
        self.outbox.require(account, work.outputs or ())
        backlog = self.settings().backlog
        if len(items.unfinished(tx, owner_id=account.id)) >= backlog:
            raise TooMany(f"Your inbox has {backlog} unfinished items, which is its limit.", 60)
        addressed = self._addressed(work.text)
        chat = self._conversation(tx, account, work)
        run = status.get_run(tx, account.id, chat.head_id) if chat and chat.head_id else None
        if chat and run and run.state in UNFINISHED:
            # The message joins that run only if the run would read it now and reply here.
            asks = any(decision.kind == "question" for decision in run.pending)
            listens = asks or (run.state != "waiting" and not self._by_rule(work.text))
            meant = (work.agent or addressed) in (None, chat.agent)
            if listens and meant and (item := items.of_run(tx, run.id)):
                # What was said directly must not be repeated in the channel where the work began.
                moved = table.update().filter_by(chat_id=chat.id, way=item.way)
                tx.execute(moved.values(reply=work.reply, source=work.source))
                person = Principal(account, "inbox")
                return self.chats.send(
                    tx, person, chat.id, work.text, data_class=work.labels.data_class
                )
            chat = None
        agent = work.agent or addressed or self._by_rule(work.text)
        same = chat and agent in (None, chat.agent)
        return self.start(tx, account, replace(work, agent=agent), chat if same else None)

    def start(
        self, tx: sa.Connection, account: Account, work: Work, chat: Chat | None = None
    ) -> str:
        person = Principal(account, _ORIGINS.get(work.way, "inbox"))
        chat = chat or self.chats.create(
            tx,
            person,
            work.agent or TRIAGER,
            None,
            work.labels.data_class,
            title=titles.first_words(work.title),
            needs=Needs(latency=None if work.way in _INTERACTIVE else "background").model_dump(),
        )
        # The operator gave that kind of work to that agent, perhaps for the tools that it lacks.
        falls_back = person.origin == "inbox" or work.agent is None
        terms = work.terms.model_copy(update={"note": _NOTES[work.way], "falls_back": falls_back})
        schedule = work.source if work.way == "schedule" else None
        run_id = self.chats.start(
            tx,
            person,
            chat,
            chat.head_id,
            work.labels,
            text=work.text,
            terms=terms,
            schedule=schedule,
        )
        _add_item(tx, account, work, chat.id, run_id)
        return run_id

    def remind(self, tx: sa.Connection, account: Account, work: Work) -> str:
        """Deliver a reminder, as an item that is finished at once and asks no model."""
        person, labels = Principal(account, "schedule"), work.labels
        title = titles.first_words(work.title)
        chat = self.chats.create(tx, person, SUPERVISOR, None, labels.data_class, title=title)
        run_id = self.chats.note(tx, person, chat.id, "A reminder is due.", work.text, labels)
        # Of a reminder that repeats, only the latest waits to be read.
        items.mark_read(tx, account.id, source=work.source)
        item = _add_item(tx, account, work, chat.id, run_id, "reported")
        self.outbox.report(tx, item, failed=False)
        return run_id

    def retry(self, tx: sa.Connection, person: Principal, item_id: str) -> str:
        return self.chats.retry(tx, person, items.get(tx, person, item_id).run_id)

    def dismiss(self, tx: sa.Connection, person: Principal, item_id: str) -> None:
        if items.get(tx, person, item_id).state != "failed":
            raise Conflict("Only an item that has failed can be dismissed.")
        tx.execute(table.update().filter_by(id=item_id).values(dismissed=True))

    def _addressed(self, text: str) -> str | None:
        name = re.match(r"\s*@?([\w-]+)\s*[:,]", text)
        agent = self.chats.agents.get(name[1].lower()) if name else None
        return agent.name if agent and agent.listed else None

    def _by_rule(self, text: str) -> str | None:
        for rule in self.settings().rules:
            if re.search(rule.match, text[:_MATCHED_CHARACTERS], re.IGNORECASE):
                return rule.agent
        return None

    def _conversation(self, tx: sa.Connection, account: Account, work: Work) -> Chat | None:
        """Return the chat that asked the sender a question, or this conversation's recent chat."""
        if work.way not in _INTERACTIVE or not work.source:
            return None
        latest = sa.select(table.c.chat_id).filter_by(owner_id=account.id, way=work.way)
        latest = latest.order_by(table.c.id.desc()).limit(1)
        if work.reply and is_direct(work.reply):
            # Questions are asked in direct messages, wherever the work came from.
            pending = status.pending_decisions(tx, account.id)
            asking = [decision.chat_id for decision in pending if decision.kind == "question"]
            if chat_id := tx.scalar(latest.where(table.c.chat_id.in_(asking))):
                return get_chat(tx, account.id, chat_id, lock=True)
        if (chat_id := tx.scalar(latest.filter_by(source=work.source))) is None:
            return None
        chat = get_chat(tx, account.id, chat_id, lock=True)
        recent = now() - made_at(chat.cursor) < _CONVERSATION_MS
        return chat if recent and chat.agent in self.chats.agents else None
