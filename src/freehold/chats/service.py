"""Chats: start a run in one, steer the run that it has, or try a request again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import sqlalchemy as sa

from freehold.accounts import people
from freehold.agents import Agent
from freehold.chats import titles
from freehold.chats.queries import Chat, get_chat
from freehold.context.layers import Layers
from freehold.errors import Conflict, Forbidden, Invalid, NotFound
from freehold.labels import DataClass, Labels, higher
from freehold.ledger import chain
from freehold.ledger import events as e
from freehold.ledger.chain import Head
from freehold.library import records
from freehold.memory import quotes
from freehold.models.catalogue import Catalogue
from freehold.models.routing import Route, RouteRequest
from freehold.needs import Needs
from freehold.runs import branch, decisions, family, projects, status
from freehold.runs.decisions import Principal
from freehold.runs.journal import Journal
from freehold.runs.projection import project
from freehold.runs.state import RunState
from freehold.runs.tables import UNFINISHED, chats, runs
from freehold.store import origins
from freehold.store.schema import new_id, now
from freehold.store.statement import Statement, given
from freehold.tools.builtin.library import working_path

MOVING = "This chat's files are still being moved. That is quick, unless the disk is full."

_ADD = Statement(chats.insert())
_CHANGE = Statement(chats.update().where(chats.c.id == given("chat")))
_RUN = Statement(sa.select(runs.c.model, runs.c.state).where(runs.c.id == given("run")))


@dataclass
class Chats:
    journal: Journal
    catalogue: Catalogue
    agents: Mapping[str, Agent]
    layers: Layers

    def create(
        self,
        tx: sa.Connection,
        person: Principal,
        agent: str,
        model: str | None,
        data_class: DataClass,
        project_id: str | None = None,
        **more: Any,
    ) -> Chat:
        if agent not in self.agents:
            listed = ", ".join(name for name, one in self.agents.items() if one.listed)
            raise NotFound(f"There is no agent {agent}. The agents: {listed}.")
        if self.agents[agent].output:
            raise Invalid(f"{agent} is a specialist, which only another agent can consult.")
        chat_id = more.get("id") or new_id()
        data_class = higher(data_class, self.agents[agent].data_class)
        row = {"id": chat_id, "owner_id": person.account.id, "origin": person.origin, "title": ""}
        row |= more
        _ADD.run(tx, **row | {"agent": agent, "cursor": chat_id, "data_class": data_class})
        return self.change(tx, person, chat_id, model=model, project_id=project_id)

    def change(self, tx: sa.Connection, /, person: Principal, chat_id: str, **changes: Any) -> Chat:
        chat = get_chat(tx, person.account.id, chat_id, lock=True)
        if changes.keys() & {"head_id", "project_id", "data_class", "memory"}:
            self._require_idle(tx, chat)
        if "unread" in changes:
            changes["seen_at"] = 0 if changes.pop("unread") else now()
        if "head_id" in changes:
            if status.get_run(tx, person.account.id, changes["head_id"]).chat_id != chat_id:
                raise NotFound("There is no such run in this chat.")
            changes["head_id"] = branch.newest_leaf(tx, chat_id, changes["head_id"])
        wanted = changes.get("data_class", chat.data_class)
        if higher(wanted, chat.data_class) != wanted:
            raise Invalid(f"This chat holds {chat.data_class} data, so its class can only rise.")
        if changes:
            if changes.get("project_id"):
                if chat.task or (chat.proposal and chat.head_id):
                    raise Conflict("The chat of a task or a proposal cannot join another project.")
                projects.get(tx, person.account.id, changes["project_id"], lock=True)
            if changes.get("model"):
                picked = self.catalogue.named(changes["model"], person.account)
                changes["picked_local"] = picked.location == "local"
            _CHANGE.run(tx, chat=chat_id, **changes)
        chat = get_chat(tx, person.account.id, chat_id)
        if changes.keys() & {"model", "data_class"}:
            self._admit(tx, person, chat, self.labels(tx, person, chat))
        return chat

    def share_labels(self, tx: sa.Connection, person: Principal, chat_id: str) -> Labels:
        """Raise the labels of the chat's project to the chat's own, and return those.

        Call this before anything other than a run puts the chat's data in its workspace.
        """
        chat = get_chat(tx, person.account.id, chat_id)
        labels = self.labels(tx, person, chat)
        if chat.shared_project:
            origins.record_reading(tx, labels, f"chat:{chat_id}")
            projects.raise_labels(tx, chat.shared_project, labels)
        return labels

    def labels(self, tx: sa.Connection, person: Principal, chat: Chat) -> Labels:
        return labels_of(tx, person.account.id, chat)

    def send(
        self,
        tx: sa.Connection,
        person: Principal,
        chat_id: str,
        text: str,
        file_ids: Sequence[str] = (),
        memory: e.MemoryMode | None = None,
        data_class: DataClass = "public",
    ) -> str:
        """Return the run that will read the message: the one in progress, or a new one."""
        chat = get_chat(tx, person.account.id, chat_id, lock=True)
        files, labels = _attachments(tx, person, file_ids)
        labels |= Labels(data_class=data_class)
        last = _RUN.first(tx, run=chat.head_id) if chat.head_id else None
        at_work = last and last["state"] in UNFINISHED and chat.head_id
        head, run = self.journal.lock(tx, at_work) if at_work else (None, None)
        if head is None or run is None or run.ended:
            # A task is one request, however often it is sent back.
            same = _same_request(tx, chat, chat.cursor) if chat.task else {}
            if memory:
                same["memory"] = memory
            return self.start(
                tx, person, chat, chat.head_id, labels, text=text, files=files, **same
            )
        pending = status.get_run(tx, person.account.id, run.id).pending
        # While the run itself works, a message is for it, whatever a subagent has asked.
        asked = (d for d in pending if d.run_id == run.id or run.state == "waiting")
        question = next((decision for decision in asked if decision.kind == "question"), None)
        if files or not question or not run.labels.covers(labels):
            labels |= run.labels
            acting, routing = _acting_account(tx, person, chat), run.routing
            # A run that waits between two steps is routed afresh when it goes on.
            if run.state == "waiting" and not run.calls.open:
                _require(self.catalogue.route(routing.route_request(acting, labels)))
            else:
                picked = routing.is_chosen or run.state == "queued"
                self.catalogue.admit(routing.model, acting, labels, picked=picked)
            said = e.RunSteered(
                text="" if question else text, origin=person.origin, files=files, labels=labels
            )
            self.journal.append(tx, head, [said], run.started.project)
        if question:
            # To answer is not to read, so whoever may write to the chat may do it.
            answerer, answer = replace(person, scopes=None), decisions.Settlement(answer=text)
            decisions.settle(tx, self.journal, answerer, question.id, answer)
        return run.id

    def retry(self, tx: sa.Connection, person: Principal, run_id: str) -> str:
        """Carry on from a failed run. The model sees what was already done."""
        failed = status.get_run(tx, person.account.id, run_id)
        chat = failed.chat_id and get_chat(tx, person.account.id, failed.chat_id, lock=True)
        if not chat or chat.head_id != run_id or failed.state != "failed":
            raise Conflict("Only a failed run at the end of a chat can be tried again.")
        same = _same_request(tx, chat, run_id)
        started = self.journal.lock(tx, run_id)[1].started
        if started.terms:  # Whoever asks for it, it is still unattended.
            person = replace(person, origin=started.origin)
        same |= {"schedule": started.schedule, "terms": started.terms}
        same |= {"memory": _stricter(started.memory, chat.memory)}
        if failed.answer is not None:  # The model has had its say, and needs something to answer.
            same |= {"text": "Try again.", "borrowed": True}
        return self.start(tx, person, chat, run_id, Labels(), **same)

    def regenerate(
        self, tx: sa.Connection, person: Principal, run_id: str, text: str | None
    ) -> str:
        """Make the request again, or an edit of it, on a new branch."""
        run = status.get_run(tx, person.account.id, run_id)
        if run.chat_id is None or run.purpose:
            raise Conflict("Only a run in a chat can be regenerated.")
        chat = get_chat(tx, person.account.id, run.chat_id, lock=True)
        self._require_idle(tx, chat)
        if RunState(chain.read(tx, run_id)).started.terms:
            # It would go without its schedule's rules, and unreported.
            raise Conflict("Unattended work is not regenerated. Retry it, or send a new message.")
        asked, asked_at, steers = _request_of(tx, run_id)
        is_edit = bool(text) and text != asked.text
        forgotten = quotes.traces_of(tx, (), chat.id, since=asked_at)
        said: e.Json = {
            "files": asked.files,
            "images": asked.images,
            "history": quotes.scrub(asked.history, forgotten),
            "text": text if is_edit else quotes.scrub(asked.text, forgotten),
            "memory": _stricter(asked.memory, chat.memory),
            "borrowed": not asked.is_from_owner and not is_edit,
            **_same_request(tx, chat, run_id),
        }
        new_run = self.start(tx, person, chat, asked.parent, Labels(), **said)
        # What followed an edited message answered the old one, so it stays on the old branch.
        if is_edit:
            return new_run
        for steer in steers:
            again = e.RunSteered(
                text=quotes.scrub(steer.text, forgotten),
                origin=person.origin if steer.is_from_owner else steer.origin,
                files=steer.files,
            )
            self.journal.append(tx, self.journal.ledger.lock(tx, new_run), [again])
        return new_run

    def start(
        self,
        tx: sa.Connection,
        person: Principal,
        chat: Chat,
        parent: str | None,
        read: Labels,
        **request: Any,
    ) -> str:
        """Add a run to a locked chat that has none in progress."""
        if chat.moves.pending:
            raise Conflict(MOVING)
        labels = self.labels(tx, person, chat) | read
        started = e.RunStarted(
            owner=person.account.id,
            origin=person.origin,
            chat=chat.id,
            project=chat.shared_project,
            parent=parent,
            agent=chat.agent,
            model=self._admit(tx, person, chat, labels),
            task=chat.task,
            account=chat.account_id,
            model_picked=chat.model is not None,
            picked_local=self._was_picked_as_local(chat),
            needs=self.needs_of(chat.agent, chat.needs, task=chat.task),
            labels=labels,
            clock=self.layers.clock(person.account),
            thinking=chat.thinking,
            renamed=chat.moves.renamed_since(parent or ""),
            **{"memory": chat.memory} | request,
        )
        run_id = new_id(after=chat.cursor)
        self.journal.append(tx, Head(run_id), [started], chat.shared_project)
        text = started.text or " ".join(file.name for file in started.files)
        title = chat.title or titles.first_words(text)
        _CHANGE.run(tx, chat=chat.id, head_id=run_id, cursor=run_id, title=title, archived=False)
        return run_id

    def note(
        self, tx: sa.Connection, person: Principal, chat_id: str, said: str, told: str, read: Labels
    ) -> str:
        """Add an exchange to a locked chat, in which Freehold answers and no model is asked."""
        chat = get_chat(tx, person.account.id, chat_id)
        self._require_idle(tx, chat)
        labels = self.labels(tx, person, chat) | read
        started = e.RunStarted(
            owner=person.account.id,
            origin=person.origin,
            chat=chat_id,
            parent=chat.head_id,
            agent=chat.agent,
            model=chat.model or self.catalogue.default,
            labels=origins.record_reading(tx, labels, f"chat:{chat_id}"),
            text=said,
        )
        reply, ended = e.ModelReplied(text=told), e.RunEnded(state="done", answer=told)
        run_id = new_id(after=chat.cursor)
        bodies: list[e.Body] = [started, e.RunImported(), reply, ended]
        project(tx, self.journal.ledger.append(tx, Head(run_id), bodies))
        _CHANGE.run(tx, chat=chat_id, head_id=run_id, cursor=run_id)
        return run_id

    def _require_idle(self, tx: sa.Connection, chat: Chat) -> None:
        if chat.head_id and not self.journal.lock(tx, chat.head_id)[1].ended:
            raise Conflict("A run is in progress in this chat. Let it finish, or stop it.")

    def _admit(self, tx: sa.Connection, person: Principal, chat: Chat, labels: Labels) -> str:
        cached_on = _RUN.scalar(tx, run=chat.head_id) if chat.head_id else None
        needs = self.needs_of(chat.agent, chat.needs, task=chat.task)
        wanted = RouteRequest(
            _acting_account(tx, person, chat), labels.data_class, needs, chat.model, cached_on
        )
        route = self.catalogue.route(replace(wanted, picked_local=self._was_picked_as_local(chat)))
        # With nobody there to be refused, the run starts, and its failure is reported.
        if person.origin in e.UNATTENDED:
            return route.model or self.catalogue.default
        return _require(route)

    def _was_picked_as_local(self, chat: Chat) -> bool:
        if chat.model is None or chat.picked_local is not None:
            return bool(chat.model and chat.picked_local)
        # An older version showed a model as local if its settings said so.
        return bool((hosted := self.catalogue.hosted.get(chat.model)) and hosted.relay)

    def is_an_agent(self, name: str) -> bool:
        """Return whether a name means an agent. A model of the same name takes precedence."""
        return name in self.agents and name not in self.catalogue.models

    def needs_of(self, agent: str, asked: Needs, *, task: bool = False) -> Needs:
        needs = (self.agents[agent].needs if agent in self.agents else Needs()) | asked
        usual = "background" if task else "interactive"
        return needs.model_copy(update={"latency": needs.latency or usual})


def labels_of(tx: sa.Connection, owner_id: str, chat: Chat) -> Labels:
    """Return a chat's labels. All branches and a project's chats share them, like a workspace."""
    own = Labels(data_class=chat.data_class) | Labels.of_origin("chat", chat.id)
    labels = own | family.read(tx, chat.cursor).labels | chat.moves.labels
    if project_id := chat.shared_project:
        labels |= projects.get(tx, owner_id, project_id).labels
        labels |= Labels.of_origin("project", project_id)
    return labels


def _request_of(tx: sa.Connection, run_id: str) -> tuple[e.RunStarted, int, list[e.RunSteered]]:
    """Return the message that a run answers, its time, and those sent while it was answered."""
    events = chain.read_many(tx, [run_id], (e.RunStarted, e.RunSteered))
    started, later = RunState(events[:1]).started, [event.body for event in events[1:]]
    steers = [
        body for body in later if isinstance(body, e.RunSteered) and (body.text or body.files)
    ]
    if started.text is None and started.parent:  # A retry has no message of its own.
        started, at, earlier = _request_of(tx, started.parent)
        return started, at, earlier + steers
    return started, events[0].at, steers


def _require(route: Route) -> str:
    if route.model is None:
        raise Forbidden(route.reason)
    return route.model


def _stricter(one: e.MemoryMode, other: e.MemoryMode) -> e.MemoryMode:
    return min(one, other, key=get_args(e.MemoryMode).index)


def _acting_account(tx: sa.Connection, person: Principal, chat: Chat) -> people.Account:
    return people.get(tx, chat.account_id) if chat.account_id else person.account


def _attachments(
    tx: sa.Connection, person: Principal, file_ids: Sequence[str]
) -> tuple[list[e.Attachment], Labels]:
    attached, labels = [], Labels()
    for file_id in dict.fromkeys(file_ids):
        file = records.get(tx, person.account.id, file_id)
        for grant in ("library", "workspace"):
            person.account.require(grant)
        about = {"id": file.id, "name": file.name, "size": file.size, "path": working_path(file)}
        attached.append(e.Attachment(**about, media_type=file.media_type))
        labels |= file.labels
    return attached, labels


def _same_request(tx: sa.Connection, chat: Chat, run_id: str) -> dict[str, Any]:
    """Return the fields that make a new run another try at the same request."""
    request_id = sa.func.coalesce(runs.c.request_id, runs.c.id)
    request = tx.scalar(sa.select(request_id).where(runs.c.id == run_id))
    tries = sa.select(sa.func.max(runs.c.id)).where(
        runs.c.chat_id == chat.id, request_id == request
    )
    # Each try inherits the outward effects of those before it, so the latest knows them all.
    effects = family.outward(tx, tx.execute(tries).scalar_one())
    return {"request": request, "earlier_effects": sorted(effects)}
