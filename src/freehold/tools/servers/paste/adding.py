"""Try the servers of a paste, show what each asks for, and keep them once an admin confirms."""

import asyncio
import glob
import itertools
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import BaseModel

from freehold.accounts.people import Account
from freehold.configuration.editor import Edit, SettingsEditor
from freehold.configuration.merging import ROOTS
from freehold.configuration.sections import Key
from freehold.errors import Conflict, FreeholdError, Invalid
from freehold.services import Services
from freehold.settings import Settings
from freehold.settings.servers import SERVER_SECTIONS, check_name
from freehold.settings.values import Location
from freehold.tools.servers.definitions import ToolDefinition
from freehold.tools.servers.load import load_servers, names_of
from freehold.tools.servers.paste import entries
from freehold.tools.servers.paste.entries import Question
from freehold.tools.servers.paste.folders import Folder, folders_of, with_roots
from freehold.tools.servers.programs import installing, launchers
from freehold.tools.servers.programs.installing import Progress
from freehold.tools.servers.server import NeedsSignIn

Network = Literal["none", "public"]

_TAKEN = "Give this one another name, or remove that one first."
_SIGN_IN = (
    "It shows its tools only after a sign-in. Add it, and sign in on the Tools page. "
    "Each tool asks first until you sort them."
)
_TRIED_READ_ONLY = (
    "It was tried with its folders read-only. Trying again gives it the access that is shown."
)
_OLD_TRANSPORT = (
    " This looks like MCP's older SSE transport, which Freehold does not speak. "
    "Most servers have a newer address too, which ends in /mcp."
)


class Choices(BaseModel, extra="forbid"):
    """What an admin decides about one pasted server. All that is left out has a default."""

    name: str | None = None
    #: The answers to its questions, by their ids.
    answers: dict[str, str] = {}
    #: For each folder, whether the server may change it.
    writable: dict[str, bool] = {}
    network: Network = "none"
    location: Location | None = None
    #: The tools that run without asking. By default, those which say that they only read.
    read_only: list[str] | None = None
    groups: list[str] = []
    #: By default, whoever adds it.
    accounts: list[str] | None = None


class SortedTool(BaseModel):
    name: str
    description: str
    #: Whether it runs without asking.
    read_only: bool
    #: Whether its server says that it only reads.
    hinted_read_only: bool

    @classmethod
    def of(cls, tool: ToolDefinition, *, read_only: bool) -> "SortedTool":
        return cls(
            name=tool.name,
            description=tool.description[:500],
            read_only=read_only,
            hinted_read_only=tool.claims_to_only_read,
        )


class Offer(BaseModel):
    """A pasted server: what it asks for, and its tools."""

    #: The key of its choices, which is also the name that it gets by default.
    id: str
    name: str
    url: str | None = None
    command: str | None = None
    location: Location = "local"
    network: Network = "none"
    #: Why it seems to need the network, if it does.
    network_reason: str | None = None
    folders: list[Folder] = []
    #: The names of the values that are kept as secrets.
    secrets: list[str] = []
    questions: list[Question] = []
    notes: list[str] = []
    #: This is null until the server has listed them.
    tools: list[SortedTool] | None = None
    #: What keeps it from being added, by field. An empty key is the server as a whole.
    problems: dict[str, str] = {}


#: A server, with its entry for the settings.
_Draft = tuple[Offer, dict[str, Any]]


class _Rehearsed(FreeholdError):
    """This ends a change after its trial, so that nothing of it is kept."""


@dataclass
class Adding:
    editor: SettingsEditor
    author: str
    #: The account that the servers are tried as.
    tester: Account
    #: The names of the accounts that get a server by default.
    accounts: Sequence[str]
    progress: Progress = lambda _: None
    #: The roots that the operator adds in the same change.
    new_roots: list[str] = field(default_factory=list)

    async def preview(
        self, pasted: Mapping[str, Any], choices: Mapping[str, Choices]
    ) -> list[Offer]:
        """Install and start each server that is ready for it, and keep nothing."""
        tried = await self._try_all(pasted, choices, is_confirmed=False)
        return [offer for offer, _ in tried]

    async def describe(
        self, pasted: Mapping[str, Any], choices: Mapping[str, Choices]
    ) -> list[Offer]:
        """Return what each server asks for, without starting any."""
        return [offer for offer, _ in await asyncio.to_thread(self._describe_all, pasted, choices)]

    async def add(self, pasted: Mapping[str, Any], choices: Mapping[str, Choices]) -> list[Offer]:
        """Keep all the servers as one change, or raise and keep none."""
        tried = await self._try_all(pasted, choices, is_confirmed=True)
        require_ready([offer for offer, _ in tried])
        edits = {Key("mcp", offer.name): Edit(value, 0) for offer, value in tried}
        # Each server has just been tried.
        await replace(self.editor, trials=[]).save(edits | self._root_edits(), self.author)
        return [offer for offer, _ in tried]

    async def _try_all(
        self, pasted: Mapping[str, Any], choices: Mapping[str, Choices], *, is_confirmed: bool
    ) -> list[_Draft]:
        drafts = await asyncio.to_thread(self._describe_all, pasted, choices)
        if is_confirmed:
            require_ready([offer for offer, _ in drafts])
        for offer, value in (draft for draft in drafts if not draft[0].problems):
            chosen = choices.get(offer.id, Choices())
            try:
                await self._try(offer, value, chosen, is_confirmed=is_confirmed)
            except FreeholdError as error:
                offer.problems[""] = str(error)
        return drafts

    def _describe_all(
        self, pasted: Mapping[str, Any], choices: Mapping[str, Choices]
    ) -> list[_Draft]:
        by_id: dict[str, Any] = {}
        for given, entry in pasted.items():
            name = entries.name_for(given, entry)
            numbered = (f"{name}-{number}" for number in itertools.count(2))
            key = next(one for one in itertools.chain([name], numbered) if one not in by_id)
            by_id[key] = entry
        if unknown := choices.keys() - by_id.keys():
            raise Invalid(f"There are choices for {min(unknown)}, which is not in the paste.")
        drafts, taken = list[_Draft](), self._taken_names()
        for key, entry in by_id.items():
            chosen = choices.get(key, Choices())
            offer = Offer(id=key, name=chosen.name or key, network=chosen.network)
            _check_name(offer, taken)
            taken.add(offer.name)
            try:
                drafts.append((offer, self._describe(offer, entry, chosen)))
            except FreeholdError as error:
                offer.problems[""] = str(error)
                drafts.append((offer, {}))
        return drafts

    def _taken_names(self) -> set[str]:
        store = self.editor.store
        # An entry that is not in force keeps its name.
        stored = (key for key, entry in store.entries.items() if entry.value is not None)
        return {*names_of(store.current), *(k.name for k in stored if k.section in SERVER_SECTIONS)}

    def _describe(self, offer: Offer, entry: Any, chosen: Choices) -> dict[str, Any]:
        """Fill in what the server asks for, and return its entry for the settings."""
        server = entries.convert(entry, chosen.answers)
        offer.secrets, offer.questions, offer.notes = server.secrets, server.questions, server.notes
        value = server.value
        offer.url = value.get("url")
        offer.command = None if offer.url else shlex.join(value["command"])
        for question in (one for one in server.questions if not one.answered):
            example = f" in place of {question.placeholder}" if question.placeholder else ""
            offer.problems[f"answers.{question.id}"] = f"{question.label} needs a value{example}."
        if not all(question.answered for question in server.questions):
            return value
        if offer.url:
            offer.location = chosen.location or entries.location_of(offer.url)
        else:
            offer.location = chosen.location or ("local" if offer.network == "none" else "cloud")
            offer.folders = folders_of(
                value, chosen.writable, self.editor.store.home, self._settings
            )
            offer.network_reason = _reason_for_network(offer)
            if offer.network != "none":
                value["network"] = offer.network
        for at, folder in enumerate(offer.folders):
            if folder.problem:
                remedy = f" To allow it, run this on Freehold's machine: {folder.command}"
                offer.problems[f"folders.{at}"] = folder.problem + (remedy if folder.root else "")
        accounts = self.accounts if chosen.accounts is None else chosen.accounts
        if not (accounts or chosen.groups):
            offer.problems["groups"] = "Choose who gets it."
        people = {"groups": chosen.groups, "accounts": [*accounts]}
        return value | {"location": offer.location} | {k: v for k, v in people.items() if v}

    async def _try(
        self, offer: Offer, value: dict[str, Any], chosen: Choices, *, is_confirmed: bool
    ) -> None:
        """List the server's tools, and complete its entry with its folders and its rule."""
        # Until an admin has agreed, a program can change nothing.
        agreed = [
            folder.model_copy(update={"writable": folder.writable and is_agreed})
            for folder in offer.folders
            for is_agreed in [is_confirmed or folder.path in chosen.writable]
        ]
        try:
            tools = await self._tools_of(offer.name, value | _mounts(agreed))
        except NeedsSignIn:
            offer.notes.append(_SIGN_IN)
            return
        except FreeholdError as error:
            if agreed != offer.folders:
                offer.notes.append(_TRIED_READ_ONLY)
            is_old = (offer.url or "").rstrip("/").endswith("/sse")
            raise error.with_message(str(error) + (_OLD_TRANSPORT if is_old else "")) from None
        reading = chosen.read_only
        if reading is None:
            reading = [tool.name for tool in tools if tool.claims_to_only_read]
        if unknown := {*reading} - {tool.name for tool in tools}:
            offer.problems["read_only"] = f"It has no tool named {min(unknown)}."
        offer.tools = [SortedTool.of(tool, read_only=tool.name in reading) for tool in tools]
        if offer.command and any(tool.claims_to_reach_out for tool in tools):
            offer.network_reason = "Some of its tools say that they reach the outside world."
        if all(tool.claims_to_only_read for tool in tools):
            for folder in offer.folders:
                folder.writable = chosen.writable.get(folder.path, False)
        value |= _mounts(offer.folders)
        if reading:
            # These are patterns, so a tool that is named * would otherwise stand for them all.
            value["read_only"] = [glob.escape(name) for name in reading]

    async def _tools_of(self, name: str, value: dict[str, Any]) -> list[ToolDefinition]:
        """Go through a change as far as its trial, which has the secrets and the checked entry."""
        tools: list[ToolDefinition] = []

        async def trial(draft: Settings, keys: list[Key]) -> None:
            tools.extend(await self._list(draft, name))
            raise _Rehearsed

        edits = {Key("mcp", name): Edit(value, 0)} | self._root_edits()
        with suppress(_Rehearsed):
            await replace(self.editor, trials=[trial]).save(edits, self.author)
        return tools

    async def _list(self, draft: Settings, name: str) -> list[ToolDefinition]:
        store = self.editor.store
        services = Services(store.home, draft, store.vault)
        async with services.exit_stack:
            if command := draft.mcp[name].command:
                await services.sandbox.probe()
                installing.require_sandbox(services)
                if package := launchers.parse(command):
                    await installing.install(services, package, self.progress)
            self.progress(f"Asking {name} for its tools.")
            server = (await asyncio.to_thread(load_servers, services))[name]
            if folder := server.folder_of(self.tester):
                workspace = services.workspaces.of(folder)
                if not workspace.root.exists():
                    services.exit_stack.push_async_callback(asyncio.to_thread, workspace.delete)
            return await services.closed_at_exit(server).require_tools(self.tester)

    @property
    def _settings(self) -> Settings:
        return with_roots(self.editor.store.current, self.new_roots)

    def _root_edits(self) -> dict[Key, Edit]:
        return {ROOTS: Edit([*self._settings.roots])} if self.new_roots else {}


def require_ready(offers: Sequence[Offer]) -> None:
    """Raise unless every server can be added. Each field's path starts with its server's id."""
    faults = [(offer.id, *problem) for offer in offers for problem in offer.problems.items()]
    message = " ".join(f"{key}: {problem}" for key, _, problem in faults[:5])
    if faults and all(problem.endswith(_TAKEN) for _, _, problem in faults):
        raise Conflict(message)
    if faults:
        fields = {f"{key}.{at}".rstrip("."): problem for key, at, problem in faults}
        raise Invalid(message, fields=fields)


def _check_name(offer: Offer, taken: Collection[str]) -> None:
    try:
        check_name(offer.name)
    except ValueError as error:
        offer.problems["name"] = f"{str(error).capitalize()}."
    if offer.name in taken:
        offer.problems["name"] = f"There is already a tool server named {offer.name}. {_TAKEN}"


def _reason_for_network(offer: Offer) -> str | None:
    if offer.secrets:
        return "It takes a secret, which is usually for a service on the internet."
    return "Its command names an address." if "://" in (offer.command or "") else None


def _mounts(folders: Sequence[Folder]) -> dict[str, list[str]]:
    mounts: dict[str, list[str]] = {}
    for folder in folders:
        mounts.setdefault("writable" if folder.writable else "mounts", []).append(folder.path)
    return mounts
