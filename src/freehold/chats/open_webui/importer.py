"""Import an export's chats, or add what is new to those that were imported before."""

import asyncio
from dataclasses import dataclass
from typing import BinaryIO

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from freehold.accounts.people import Account
from freehold.agents import SUPERVISOR
from freehold.chats import titles
from freehold.chats.open_webui import export, matching
from freehold.chats.open_webui.export import ExportedChat
from freehold.chats.open_webui.images import Images
from freehold.chats.open_webui.turns import Turn, turns_of
from freehold.chats.queries import Chat, get_chat
from freehold.errors import Invalid, describe
from freehold.labels import Labels
from freehold.ledger import events as e
from freehold.ledger.chain import Head, Ledger
from freehold.library import records
from freehold.library.library import Library
from freehold.runs import branch, family, projects
from freehold.runs.projection import project
from freehold.runs.tables import UNFINISHED, chats, runs
from freehold.store import origins
from freehold.store.database import advisory_lock
from freehold.store.schema import new_id, now
from freehold.tools.builtin.library import working_path

_LABELS = Labels(data_class="private") | Labels.of_untrusted("a chat imported from Open WebUI")
_MAX_PROBLEMS = 100


class ImportReport(BaseModel):
    imported: int = 0
    #: Chats that were here already, and have gained messages.
    updated: int = 0
    #: Chats that were here already, with nothing new.
    skipped: int = 0
    problems: list[str] = []


async def import_chats(
    library: Library, ledger: Ledger, owner: Account, file: BinaryIO
) -> ImportReport:
    """Import an export. Each chat is one transaction, so an interrupted import can be repeated."""
    report, entries = ImportReport(), enumerate(export.entries(file), 1)
    while entry := await asyncio.to_thread(next, entries, None):
        number, raw = entry
        images = Images(library, owner)
        try:
            source = ExportedChat.model_validate(raw)
            turns = await asyncio.to_thread(turns_of, source.chat.history.messages)
            job = _Import(ledger, owner.id, source, turns, images)
            # A file cannot be stored inside a transaction, so `run` returns the ones it needs.
            while isinstance(outcome := await library.database.write(job.run), _MissingImages):
                for address in outcome.addresses:
                    await images.keep(address, outcome.labels)
            setattr(report, outcome, getattr(report, outcome) + 1)
            problems = [f"An image of chat {number} was left out. {why}" for why in images.problems]
        except (ValueError, RecursionError, Invalid) as error:
            cause = describe(error.errors()) if isinstance(error, ValidationError) else error
            problems = [f"Chat {number} was left out: {cause}."]
        report.problems = [*dict.fromkeys(report.problems + problems)][:_MAX_PROBLEMS]
    return report


@dataclass(frozen=True)
class _MissingImages:
    """The images that must be in the library first, and the labels to give them."""

    addresses: list[str]
    labels: Labels


@dataclass(frozen=True)
class _Import:
    ledger: Ledger
    owner_id: str
    source: ExportedChat
    turns: list[Turn]
    images: Images

    def run(self, tx: sa.Connection) -> str | _MissingImages:
        """Return the field of the report that counts this chat, or the images to store first."""
        identity = {"owner_id": self.owner_id, "imported_as": f"open-webui:{self.source.id}"}
        advisory_lock(tx, " ".join(identity.values()))
        chat_id = tx.scalar(sa.select(chats.c.id).filter_by(**identity).with_for_update())
        chat = get_chat(tx, self.owner_id, chat_id) if chat_id else None
        stored = list(matching.imported_runs(tx, chat_id)) if chat else []
        run_of = matching.match(self.turns, stored)
        new = [turn for turn in self.turns if turn not in run_of]
        if chat and not new:
            return "skipped"
        labels = _LABELS
        if chat:
            labels |= Labels(data_class=chat.data_class) | family.read(tx, chat.cursor).labels
        if addresses := self.images.missing(new):
            return _MissingImages(addresses, labels)

        labels = self._share_labels(tx, chat, labels)
        chat_id, latest = (chat.id, chat.cursor) if chat else (new_id(), "")
        for file in self.images.files:
            origins.record_making(tx, Labels.of_origin("chat", chat_id), f"file:{file.id}")
        for turn in new:
            run_of[turn] = latest = new_id(at=turn.at, after=latest)
            parent = run_of[turn.parent] if turn.parent else None
            self._record(tx, turn, latest, chat_id, parent, labels)
        current = self.source.chat.history.current
        shown = next((run_of[t] for t in reversed(self.turns) if current in t.message_ids), latest)
        head = branch.newest_leaf(tx, chat_id, shown) or None
        if chat is None:
            self._create(tx, identity | {"id": chat_id, "cursor": latest or chat_id}, head)
            return "imported"
        # Someone who has gone on with the chat in Freehold stays on their own branch.
        if chat.head_id and chat.head_id not in {run.id for run in stored}:
            head = chat.head_id
        # The chat's labels are read from its cursor, and those of a run in progress can still rise.
        is_busy = tx.scalar(sa.select(runs.c.state).filter_by(id=chat.cursor)) in UNFINISHED
        changes = {"head_id": head, "cursor": chat.cursor if is_busy else latest}
        tx.execute(chats.update().filter_by(id=chat_id), changes)
        return "updated"

    def _share_labels(self, tx: sa.Connection, chat: Chat | None, labels: Labels) -> Labels:
        """Return the new runs' labels, once the chat and its images all have the same class."""
        files = records.get_many(tx, self.owner_id, [file.id for file in self.images.files])
        for file in files:
            labels |= Labels(data_class=file.data_class)
        for file in files:
            if file.data_class != labels.data_class:
                records.change(tx, self.owner_id, file.id, {"data_class": labels.data_class})
                origins.record_raising(tx, [f"file:{file.id}"], labels.data_class)
        if files and chat and chat.shared_project:
            # The next run copies the attachments into the workspace that the project shares.
            of_chat = labels | Labels.of_origin("chat", chat.id)
            projects.raise_labels(tx, chat.shared_project, of_chat)
        return labels

    def _record(
        self,
        tx: sa.Connection,
        turn: Turn,
        run_id: str,
        chat_id: str,
        parent: str | None,
        labels: Labels,
    ) -> None:
        text, files = self.images.question(turn)
        started = e.RunStarted(
            owner=self.owner_id,
            origin="import",
            chat=chat_id,
            parent=parent,
            agent=SUPERVISOR,
            model=turn.model,
            labels=labels,
            text=text,
            files=[
                e.Attachment(id=file.id, name=file.name, size=file.size, path=working_path(file))
                for file in files
            ],
        )
        bodies = [started, e.RunImported(), *self.images.answer(turn)]
        project(tx, self.ledger.append(tx, Head(run_id), bodies, turn.at))

    def _create(self, tx: sa.Connection, identity: dict[str, str], head: str | None) -> None:
        row = {
            "origin": "import",
            "agent": SUPERVISOR,
            "data_class": "private",
            "title": titles.first_words(self.source.title or "", 200),
            "pinned": bool(self.source.pinned),
            "archived": bool(self.source.archived),
            "seen_at": now(),
            "head_id": head,
        }
        tx.execute(chats.insert(), {**identity, **row})
