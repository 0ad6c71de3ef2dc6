"""Build a prompt by applying a branch's events in order. Answered messages are never changed."""

import hashlib
from collections.abc import Sequence
from typing import Any, assert_never

from freehold.ledger import events
from freehold.ledger.events import Attachment, Body, Json, PromptBuilt, ProposedCall
from freehold.memory.quotes import marked_in
from freehold.models.apis.api import SIGNED, unsigned
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.prompted import NOTE
from freehold.models.apis.request import REASONING, content_of, images_in
from freehold.workspace.files import renamed_path

_NO_REPLY = "(Interrupted before replying.)"
_IMAGE_READ = "[The image that was read.]"
_MAX_FILES, _MAX_RENAMES = 8, 20


class Prompt:
    def __init__(self) -> None:
        self.system: str | None = None
        self.tools: list[Json] = []
        self.history: list[Json] = []
        #: How much of the history a model has answered, and so has in its cache.
        self.answered = 0
        #: What no request has carried yet: Freehold's notes, and the person's words and images.
        self.notes: list[str] = []
        self._new_instructions: list[str] = []
        self.unread: list[str] = []
        self.images: list[str] = []
        self.attachments: list[Attachment] = []
        #: The name of each image whose text no model has been given, by the digest of its address.
        self.picture_names: dict[str, str] = {}
        #: The instructions and the time that the model was last told.
        self.instructions = self.clock = ""
        #: The person's latest message, which a compaction keeps word for word.
        self.request = ""
        #: The latest request whose size the server reported, and that size.
        self.measured: tuple[events.ModelRequested, int] | None = None
        self._asked: events.ModelRequested | None = None
        #: Every memory that the branch has had, those whose marks it holds now, and the forgotten
        #: ones that have been taken out.
        self.memories, self.recalled, self.dropped = set[str](), set[str](), set[str]()
        #: The links of the canonical passages that it has been given since it was last built.
        self.passages: set[str] = set()
        #: The skills loaded since the prompt was last built, each with the digest of its text.
        self.skills: dict[str, str] = {}
        #: The system message and the tools are still those of an earlier agent.
        self.handed_over = False
        #: Whether this is the short prompt of a small model.
        self.small = False
        #: The latest files that the branch was given or has written, oldest first.
        self.files: list[str] = []
        self.format = 1
        #: How much of the history a request has carried. That much may no longer change.
        self._sent = 0

    @property
    def preamble(self) -> list[Json]:
        return [{"role": "system", "content": self.system}] if self.system else []

    @property
    def messages(self) -> list[Json]:
        return [*self.preamble, *self.history, *self._unread_messages()]

    @property
    def unread_message(self) -> Json | None:
        if not self.unread:
            return None
        text = "\n\n".join([*self.notes, *self._new_instructions, *self.unread])
        return {"role": "user", "content": content_of(text, self.images)}

    def pictures_without_text(self) -> list[tuple[str, str]]:
        """Return the name and URL of each picture whose text no model was given, oldest first."""
        addresses = [image for message in self.history for image in images_in(message)]
        return [
            (name, address)
            for address in dict.fromkeys([*addresses, *self.images])
            if (name := self.picture_names.get(_digest(address)))
        ]

    def side_request(
        self, shared: int | None, messages: list[Json]
    ) -> tuple[list[Json], list[Json]]:
        """Return a side request's messages and tools. It starts with `shared` chat messages."""
        if shared is None:
            return messages, []
        return [*self.preamble, *self.history[:shared], *messages], self.tools

    def built(self, system: str, tools: list[Json], **changes: Any) -> PromptBuilt:
        """Return the event that rebuilds this prompt with new instructions and tools."""
        kept: Json = {
            "notes": self.notes,
            "unread": self.unread,
            "images": self.images,
            "attachments": self.attachments,
            "clock": self.clock,
            "request": self.request,
            "small": self.small,
            "files": self.files,
            "format": 2,
            "picture_names": self.picture_names,
            "memories": sorted(self.memories),
            "dropped": sorted(self.dropped),
        }
        # Signed thinking holds only after the very prompt that it followed.
        messages = [*map(unsigned, changes.pop("messages", self.history))]
        return PromptBuilt(system=system, tools=tools, messages=messages, **kept | changes)

    def apply(self, body: Body) -> None:
        match body:
            case PromptBuilt():
                self._rebuild(body)
            case events.RunStarted():
                self._start(body)
            case events.RunSteered():
                self.unread.append(_user_text(body))
                self._attach(body.files)
            case events.RunImported():
                self._flush()
            case events.InstructionsChanged():
                self.instructions = body.instructions
                self._new_instructions = [body.note]
            case events.MessageFiled(position=None):
                self.unread = [body.text]
            case events.MessageFiled(position=int(position)):
                self.history[position] = self.history[position] | {"content": body.text}
                if self.history[position]["role"] == "user":
                    self.request = body.text
            case events.ModelRequested():
                self._send(body)
            case events.ModelReplied():
                self._receive(body)
            case events.CallFinished():
                self._add_result(body)
            case events.RunEnded():
                self._end(body)
            case _:
                self._apply_addition(body)

    def _apply_addition(self, body: Body) -> None:
        match body:
            case events.HandedOver():
                self.handed_over = True
            case events.ChildrenCollected():
                self.unread.append(f"[{body.text}\n]")
            case events.ContextPacked():
                self.notes += filter(None, [body.note])
                self.memories |= {*body.memories}
                self.recalled |= {*body.memories}
                self.passages |= {*body.passages}
            case events.Remembered():
                self.memories |= {body.memory, *body.beside}
                self.recalled |= {*body.beside}
            case events.SkillLoaded():
                self.notes += filter(None, [body.note])
                self.skills[body.name] = body.digest
            case events.NoteAdded() | events.ReplyCorrected():
                self._note(f"[{body.note}]")
            case events.PicturesRead():
                self._add_picture_texts(body.note)
            case events.FilesChanged():
                self._remember_files([*body.changed, *body.created], gone=body.removed)
            case _ if not isinstance(body, events.KnownEvent):
                assert_never(body)

    def _add_result(self, result: events.CallFinished) -> None:
        self.history.append({"role": "tool", "tool_call_id": result.call, "content": result.text})
        if result.image:  # Servers take images only in a user's message.
            images = [result.image, *result.more_images]
            self.unread.append(_IMAGE_READ)
            self.images += images
            self._name_pictures(images, result.picture_name)

    def _name_pictures(self, addresses: list[str], name: str) -> None:
        if name:
            self.picture_names |= dict.fromkeys(map(_digest, addresses), name)

    def _add_picture_texts(self, note: str) -> None:
        self.picture_names = {}
        if note and self.unread:
            self.notes.append(f"[{note}\n]")
        elif note:
            self._note(f"[{note}\n]")

    def _note(self, note: str) -> None:
        """Add a note to the newest message if that is unsent, and otherwise as a new message."""
        self._flush()
        newest = self.history[-1] if len(self.history) > self._sent else None
        if newest and newest["role"] != "assistant":
            self.history[-1] = newest | {NOTE: f"{newest.get(NOTE, '')}\n{note}".lstrip()}
            return
        if self.history and self.history[-1]["role"] != "assistant":
            self.history.append(assistant("(No reply.)"))
        self.history.append({"role": "user", "content": note})

    def _attach(self, files: list[Attachment]) -> None:
        self.attachments += files
        self._remember_files([file.path for file in files])

    def _remember_files(self, paths: list[str], gone: Sequence[str] = ()) -> None:
        older = [path for path in self.files if path not in paths and path not in gone]
        self.files = [*older, *paths][-_MAX_FILES:]

    def _rename_files(self, renamed: dict[str, str]) -> None:
        self.files = [renamed_path(path, renamed) for path in self.files]
        told = [f"{old} is now {new}" for old, new in renamed.items()][:_MAX_RENAMES]
        more = " Others have a number added in the same way." if len(renamed) > _MAX_RENAMES else ""
        self.notes.append(
            f"[This chat has moved, and its own files have new names: {'; '.join(told)}.{more} "
            "A file that has one of the old names belongs to another chat.]"
        )

    def _unread_messages(self) -> list[Json]:
        if (said := self.unread_message) is None:
            return []
        if self.format > 1 and {*self.unread} == {_IMAGE_READ}:
            return [said]
        return following(self.history, said)

    def _end(self, ended: events.RunEnded) -> None:
        if ended.conclusion and ended.answer:
            self.history.append(assistant(ended.answer))
        elif ended.state == "cancelled" and ended.partial.strip():
            self.history.append(assistant(ended.partial))

    def _rebuild(self, built: PromptBuilt) -> None:
        self.system, self.instructions, self.tools = built.system, built.system, built.tools
        self.attachments, self.handed_over = list(built.attachments), False
        self.small, self.files, self._sent = built.small, list(built.files), 0
        self.format, self.passages = built.format, set()
        self.picture_names = dict(built.picture_names)
        self.memories, self.dropped, self.skills = {*built.memories}, {*built.dropped}, {}
        marked = marked_in([built.messages, built.notes]) if built.memories else set()
        self.recalled = self.memories & marked
        self.history, self.answered, self.measured = list(built.messages), 0, None
        self.notes, self.unread = list(built.notes), list(built.unread)
        self.images = list(built.images)
        self.clock, self.request, self._new_instructions = built.clock, built.request, []

    def _start(self, started: events.RunStarted) -> None:
        self.history += started.history
        earlier = [image for message in started.history for image in images_in(message)]
        self._name_pictures([*earlier, *started.images], "an earlier picture")
        if started.renamed:
            self._rename_files(started.renamed)
        if said := _user_text(started):
            self.unread.append(said)
            self.images += started.images
            self._attach(started.files)
            if started.clock and started.clock != self.clock:
                day, _, time = started.clock.rpartition(", ")
                self.notes.append(f"[{time if self.clock.startswith(day) else started.clock}]")
                self.clock = started.clock

    def _send(self, asked: events.ModelRequested) -> None:
        self._asked, self.attachments = asked, []
        self._flush()
        self._sent = len(self.history)

    def _flush(self) -> None:
        if unread := self._unread_messages():
            self.history += unread
            self.request = "\n\n".join(self.unread)
            self.notes, self._new_instructions, self.unread, self.images = [], [], [], []

    def _receive(self, reply: events.ModelReplied) -> None:
        self.answered = len(self.history)
        if self._asked and reply.prompt_tokens:
            self.measured = self._asked, reply.prompt_tokens
        if reply.text.strip() or reply.calls:
            message = assistant(reply.text)
            if reply.calls:
                message["tool_calls"] = [_replayable(call) for call in reply.calls]
            if reply.reasoning or reply.signed:
                message[REASONING] = reply.reasoning
            if reply.signed:
                message[SIGNED] = reply.signed
            self.history.append(message)


def _user_text(body: events.RunStarted | events.RunSteered) -> str:
    """Return the person's message. Attachments are only named, for the model to read."""
    attached = [f"[Attached, in the workspace: {f.path} ({f.size} bytes)]" for f in body.files]
    return "\n".join([*attached, body.text or ""]).strip("\n") if attached else body.text or ""


def _digest(address: str) -> str:
    return hashlib.sha256(address.encode()).hexdigest()


def tool_names(tools: list[Json]) -> set[str]:
    return {tool["function"]["name"] for tool in tools}


def assistant(text: str) -> Json:
    return {"role": "assistant", "content": text}


def following(history: list[Json], said: Json) -> list[Json]:
    """Return a user message, after a filler reply where strict templates need one."""
    if history and history[-1]["role"] != "assistant":
        return [assistant(_NO_REPLY), said]
    return [said]


def _replayable(call: ProposedCall) -> Json:
    # Servers parse the calls in the history, and one broken call would fail every later request.
    whole = isinstance(json_or_none(call.arguments), dict)
    function = {"name": call.name or "unnamed", "arguments": call.arguments if whole else "{}"}
    return {"id": call.id, "type": "function", "function": function}
