"""What every kind of tool server shares: grants, credentials, and each person's list of tools."""

import asyncio
import logging
import math
import os
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from freehold.accounts.people import Account
from freehold.cluster.background import cancel_and_wait
from freehold.errors import FreeholdError, Outage, Service, Unanswered, Unavailable
from freehold.home import resolve_path
from freehold.labels import Labels
from freehold.ledger.events import Effect, Json
from freehold.policy import standing
from freehold.services import Services
from freehold.settings.servers import McpSettings, ServerSettings, ServiceSettings, WebSettings
from freehold.settings.values import Credential
from freehold.tools.content.archive import archive_images
from freehold.tools.servers import schemas, web
from freehold.tools.servers.definitions import ToolDefinition, alias_of, matches_any
from freehold.tools.tool import (
    Outcome,
    Question,
    Result,
    Spec,
    ToolCall,
    ToolContext,
    declare,
    digest_of,
)

if TYPE_CHECKING:
    from freehold.tools.servers.oauth import SignIns

MAX_TOOLS = 5000

_REFRESH_WAIT_SECONDS = 1
_LONG_REFRESH_WAIT_SECONDS = 15
#: These arguments hold what is sent. Any other argument is taken to say where it goes.
_CONTENT = (
    *("body", "caption", "comment", "content", "description", "message", "note", "subject"),
    *("summary", "text", "title"),
)
_QUERIES = ("q", "query", "search", "keywords", "limit", "count", "page", "offset", "cursor")
_EMPTY: Sequence[Any] = (None, "", [], {})

log = logging.getLogger(__name__)


class NeedsSignIn(FreeholdError):
    """The owner has to sign in to the server."""


class NeedsSecret(FreeholdError):
    """The owner has to store a secret of their own."""


@dataclass
class _Listing:
    definitions: list[ToolDefinition] = field(default_factory=list)
    specs: list[Spec] = field(default_factory=list)
    failure: FreeholdError | None = None
    at: float = -math.inf
    task: asyncio.Task[None] | None = None


@dataclass(frozen=True)
class ServerCall(ToolCall):
    server: "Server"
    tool: ToolDefinition
    given: Json

    @classmethod
    def parse(cls, server: "Server", tool: ToolDefinition, arguments: Json) -> Self:
        schemas.check(tool.schema, arguments)
        return cls(server, tool, arguments)

    @property
    def name(self) -> str:
        return f"{self.server.name}__{self.tool.name}"

    @property
    def arguments(self) -> Json:
        return self.given

    @property
    def effect(self) -> Effect:
        return self.server.effect_of(self.name)

    @property
    def location(self) -> str:
        return self.server.settings.location

    @property
    def identity(self) -> Json:
        return {
            name: value
            for name, value in self.given.items()
            if value not in (*_EMPTY, self.tool.parameters.get(name, {}).get("default"))
        }

    @property
    def destinations(self) -> list[str]:
        given = {name: value for name, value in self.given.items() if value not in _EMPTY}
        listed = self.server.destinations_of(self.tool.name)
        # A list with a wrong name would leave the real destination unwatched.
        if listed is not None and {*listed} <= self.tool.parameters.keys():
            return [name for name in given if name in listed]
        content = (*_CONTENT, *_QUERIES) if self.effect == "read" else _CONTENT
        # A `message` that is an object can hold its own recipients.
        return [
            name
            for name, value in given.items()
            if not isinstance(value, bool)
            and (name not in content or isinstance(value, dict | list))
        ]

    async def labels(self, context: ToolContext) -> Labels:
        stored = Labels.of_stored(self.server.name, self.server.settings.data_class)
        return stored | Labels.of_untrusted(f"the result of {self.name}")

    def preview(self, context: ToolContext) -> str:
        return f"These arguments go to the {self.location} tool server {self.server.name}."

    async def run(self, context: ToolContext) -> Outcome:
        return await self._finish(self.server.call(self, context), context)

    async def resume(self, context: ToolContext, resume: str, answer: Json | None) -> Outcome:
        return await self._finish(self.server.resume(self, context, resume, answer), context)

    async def _finish(self, request: Awaitable[Result | Question], context: ToolContext) -> Outcome:
        with self.server.masking(context.owner):
            try:
                outcome = await request
            except (FreeholdError, TimeoutError):
                raise
            except Exception as error:
                # Whatever a server sends, the run goes on, and knows that the request has left.
                log.exception("The reply of %s could not be read; see freehold.log.", self.name)
                raise Unanswered(f"The reply of {self.name} could not be read.") from error
        outcome = replace(outcome, text=self.server.mask(context.owner, outcome.text))
        if isinstance(outcome, Result) and outcome.images:
            title = f"{self.server.name} {self.tool.name}"[:200]
            return await archive_images(context, outcome, title, await self.labels(context))
        return outcome


class Server(ABC):
    kind: ClassVar[str]
    #: How long a list of tools is cached.
    list_seconds: ClassVar[float] = math.inf

    def __init__(self, name: str, settings: ServerSettings, services: Services) -> None:
        self.name = name
        self.settings = settings
        self.services = services
        self.sign_ins: SignIns | None = None
        self.grant = f"tools:{name}"
        #: The page can give a name to another address. So what belongs to a stored server is kept
        #: under this digest too: approvals, and people's secrets and sign-ins.
        digest = digest_of([self.kind, name, settings.address])
        self.mark = digest[:20] if settings.is_stored else ""
        self.identity = f"{name}-{self.mark}" if self.mark else name
        self.title = f"{name} ({settings.description})" if settings.description else name
        if settings.data_class == "local-only":
            self.title += ", found only by its name"
        self._listings: defaultdict[str, _Listing] = defaultdict(_Listing)
        self._revealed: defaultdict[str, dict[str, str]] = defaultdict(dict)

    @abstractmethod
    async def list_tools(self, owner: Account) -> list[ToolDefinition]: ...

    @abstractmethod
    async def call(self, call: ServerCall, context: ToolContext) -> Result | Question:
        """Raise `Unanswered` if the request may have been carried out with no reply."""

    async def resume(
        self, call: ServerCall, context: ToolContext, resume: str, answer: Json | None
    ) -> Result | Question:
        raise FreeholdError(f"The tool server {self.name} can no longer take this answer.")

    async def probe(self, owner: Account) -> None:  # noqa: B027
        """Raise if the server cannot be used, where listing its tools would not show that."""

    async def ping(self, owner: Account) -> None:
        """Raise `Outage` while the server is down. This must have no effect on it."""
        await self._require_listing(owner)

    def outage(self, message: str, *, was_sent: bool = False, retry_after: float = 0) -> Outage:
        service = Service("tools", self.name)
        return Outage(message, service, was_sent=was_sent, retry_after=retry_after)

    def release(self, run_id: str) -> None:  # noqa: B027
        """Let go of whatever is held for a run that has ended."""

    def folder_of(self, owner: Account) -> str | None:
        """Return the name of the workspace in which it keeps a person's data, if it has one."""
        return None

    async def has_folders(self) -> bool:
        """Return whether this machine has all the folders that the server works on."""
        match self.settings:
            case McpSettings(mounts=mounts, writable=writable) if mounts or writable:
                paths = [*mounts, *writable]
            case ServiceSettings(path=path) if path:
                paths = [path]
            case _:
                return True
        folders = [resolve_path(self.services.home, path) for path in paths]
        return await asyncio.to_thread(all, map(os.path.exists, folders))

    async def list_for_peer(self, owner: Account) -> list[tuple[Any, ...]]:
        """List the tools for a machine that lacks the folders, and so cannot mask the secrets."""
        with self.masking(owner):
            found = await self.list_tools(owner)
        return [astuple(self._masked(owner, tool)) for tool in found]

    def holds(self, run_id: str) -> bool:
        """Return whether a connection in this process waits for the run's answer to a question."""
        return False

    @property
    def patience(self) -> float:
        return self.settings.timeout

    def retire(self, successor: "Server | None") -> None:  # noqa: B027
        """Let go of everything that no call is using, and of the rest as each call ends."""

    async def close(self) -> None:
        await cancel_and_wait(listing.task for listing in self._listings.values() if listing.task)

    def is_granted(self, owner: Account) -> bool:
        by_group = not {*self.settings.groups}.isdisjoint(owner.groups)
        by_name = owner.name in self.settings.accounts
        return not owner.disabled and (by_group or by_name or self.grant in owner.grants)

    def personal_name(self, credential: Credential) -> str | None:
        """Return the name under which each person stores this secret for this server."""
        if credential.personal and self.mark:
            return f"{credential.personal[:43]}.{self.mark}"
        return credential.personal

    def effect_of(self, tool: str) -> Effect:
        name = tool.removeprefix(f"{self.name}__")
        return "read" if matches_any(name, self.settings.read_only) else "outward"

    def destinations_of(self, tool: str) -> Sequence[str] | None:
        """Return the tool's destination arguments, or None if they have to be inferred."""
        return self.settings.destinations.get(tool)

    def known(self, owner: Account) -> list[Spec]:
        return self._listings[owner.id].specs

    def definitions(self, owner: Account) -> list[ToolDefinition]:
        """Return the offered tools as the server last listed them, with its secrets masked."""
        listed = {tool.name: tool for tool in self._listings[owner.id].definitions}
        return [
            replace(tool, description=self.mask(owner, tool.description))
            for name, tool in listed.items()
            if matches_any(name, self.settings.only)
        ]

    async def require_tools(self, owner: Account) -> list[ToolDefinition]:
        """List the tools now. Raise with the server's own words, which are not for a model."""
        await asyncio.wait([self._refresh(owner)])
        if failure := self.failure(owner):
            raise failure
        return self.definitions(owner)

    def failure(self, owner: Account) -> FreeholdError | None:
        listing = self._listings[owner.id]
        if listing.at == -math.inf:
            return self.outage(f"The tool server {self.name} has not answered yet.")
        return listing.failure

    def describe_failure(self, owner: Account) -> str | None:
        """Describe the failure for a model, without the server's own words, which are untrusted."""
        ours, theirs, _ = str(self.failure(owner) or "").partition(": ")
        return f"{ours}. The [Tools page](/tools) says why." if theirs else ours or None

    async def refresh_tools(
        self, owner: Account, *, again: bool = True, patient: bool = False
    ) -> None:
        """Refresh the list of tools, without letting a slow server hold up a chat."""
        first = self._listings[owner.id].task is None
        if first or again:
            seconds = _LONG_REFRESH_WAIT_SECONDS if first or patient else _REFRESH_WAIT_SECONDS
            await asyncio.wait([self._refresh(owner)], timeout=seconds)

    async def find(self, owner: Account, name: str, *, fresh: bool) -> Spec | None:
        """Return a tool's spec. With `fresh`, a server that is down fails before any approval."""
        listing = self._listings[owner.id]
        if fresh or not listing.specs:
            await self._require_listing(owner)
        return next((spec for spec in listing.specs if name in (spec.alias, spec.name)), None)

    async def reveal(
        self, owner: Account, values: Mapping[str, Credential | str]
    ) -> dict[str, str]:
        return {
            key: value if isinstance(value, str) else await self._reveal(owner, key, value)
            for key, value in values.items()
        }

    async def web_credentials(self, owner: Account, settings: WebSettings) -> web.Credentials:
        headers = dict(settings.headers)
        if token := settings.token:
            prefix = token.prefix or "Bearer "
            headers["Authorization"] = token.model_copy(update={"prefix": prefix})
        revealed = await self.reveal(owner, headers)
        for name, value in revealed.items():
            web.check_header(name, value)
        return revealed, await self.reveal(owner, settings.query)

    def mask(self, owner: Account, text: str) -> str:
        return self.services.vault.mask(text, owner.id, self._revealed[owner.id].values())

    def mask_schema(self, owner: Account, value: Any) -> Any:
        """Mask the texts in a schema. Short secrets are left, since they could be its keywords."""
        if isinstance(value, dict):
            return {key: self.mask_schema(owner, inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.mask_schema(owner, inner) for inner in value]
        return self.services.vault.mask(value, owner.id) if isinstance(value, str) else value

    @contextmanager
    def masking(self, owner: Account) -> Iterator[None]:
        """Mask secrets in the errors of this block, which can quote what the server was sent."""
        try:
            yield
        except FreeholdError as error:
            raise error.with_message(self.mask(owner, str(error))) from None

    def spec_of(self, tool: ToolDefinition) -> Spec:
        name = f"{self.name}__{tool.name}"
        description = tool.description[: schemas.MAX_DESCRIPTION]
        return Spec(
            name=name,
            declaration=declare(alias_of(name), description, schemas.simplify(tool.schema)),
            parse=partial(ServerCall.parse, self, tool),
            grants=frozenset({self.grant}),
            timeout_seconds=self.settings.timeout,
            server=self.name,
            server_class=self.settings.data_class,
            definition=[tool.description, tool.schema, tool.details, *filter(None, [self.mark])],
        )

    async def _reveal(self, owner: Account, key: str, credential: Credential) -> str:
        vault, setting = self.services.vault, f"{self.kind}.{self.name}: {key}"
        if (personal := self.personal_name(credential)) is None:
            value = await asyncio.to_thread(vault.reveal, credential, setting)
        elif stored := await vault.database.read(vault.get, owner.id, personal):
            value = vault.learn(owner.id, stored)
        else:
            raise NeedsSecret(
                f"The tool server {self.name} needs the user's secret {personal}. "
                "They can store it on the [Tools page](/tools), and must not type it in the chat."
            )
        self._revealed[owner.id][credential.model_dump_json()] = value
        return credential.prefix + value

    async def _require_listing(self, owner: Account) -> None:
        await asyncio.wait([self._refresh(owner)])
        if message := self.describe_failure(owner):
            if isinstance(failure := self.failure(owner), Outage):
                raise failure.with_message(message)
            raise Unavailable(message)

    def _refresh(self, owner: Account) -> asyncio.Task[None]:
        listing = self._listings[owner.id]
        stale = listing.failure or time.monotonic() - listing.at >= self.list_seconds
        if listing.task is None or (listing.task.done() and stale):
            listing.task = asyncio.create_task(self._list(owner, listing))
        return listing.task

    async def _list(self, owner: Account, listing: _Listing) -> None:
        vault = self.services.vault
        try:
            with self.masking(owner):
                found = await asyncio.wait_for(self._list_anywhere(owner), self.patience)
            if len(found) > MAX_TOOLS:
                raise Unavailable(f"The tool server {self.name} has over {MAX_TOOLS} tools.")
            if found != listing.definitions:
                specs = await asyncio.to_thread(self._specs, owner, found)
                fingerprints = {spec.name: spec.fingerprint for spec in specs}
                await vault.database.write(standing.void_changed, owner.id, fingerprints)
                listing.definitions, listing.specs = found, specs
            listing.failure = None
        except TimeoutError:
            late = f"did not list its tools in {self.patience:g} seconds"
            listing.failure = self.outage(f"The tool server {self.name} {late}.")
        except Unanswered as error:  # Listing has no effect, so it can simply be tried again.
            listing.failure = self.outage(str(error))
        except FreeholdError as error:
            listing.failure = error
        except Exception:
            # Whatever one server sends, or one package does, the other tools must go on working.
            log.exception("The tools of %s could not be read; see freehold.log.", self.name)
            listing.failure = Unavailable(f"The tools of {self.name} could not be read.")
        listing.at = time.monotonic()

    async def _list_anywhere(self, owner: Account) -> list[ToolDefinition]:
        """List the tools here, unless only another machine has the server's folders."""
        node = self.services.node
        if node and node.bus.peers and not await self.has_folders():
            answers = await node.bus.ask_all("has folders", self.name)
            if node_id := min(filter(answers.get, answers), default=None):
                try:
                    listed = await node.bus.ask(node_id, "list tools", self.name, owner.id)
                except Outage as error:  # It arrives without the name of its service.
                    raise self.outage(str(error)) from None
                return [ToolDefinition(*fields) for fields in listed]
        return await self.list_tools(owner)

    def _masked(self, owner: Account, tool: ToolDefinition) -> ToolDefinition:
        description = self.mask(owner, tool.description)
        return replace(tool, description=description, schema=self.mask_schema(owner, tool.schema))

    def _specs(self, owner: Account, found: list[ToolDefinition]) -> list[Spec]:
        offered = {tool.name: tool for tool in found if matches_any(tool.name, self.settings.only)}
        return [self.spec_of(self._masked(owner, tool)) for _, tool in sorted(offered.items())]
