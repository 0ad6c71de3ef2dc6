"""One configured command-line agent: whether it may run, and running it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from freehold.accounts import people
from freehold.automation.cli_agents import process
from freehold.automation.cli_agents.adapter import Adapter, LaunchOptions
from freehold.automation.cli_agents.claude import Claude
from freehold.automation.cli_agents.codex import Codex
from freehold.automation.cli_agents.meter import OutOfTurns, TurnMeter
from freehold.automation.cli_agents.process import InstalledProgram, ProcessResult
from freehold.automation.cli_agents.relay import Headers, McpReply, SandboxRelay
from freehold.automation.cli_agents.upstream import Upstream
from freehold.errors import Forbidden, FreeholdError
from freehold.ledger.events import AsideReplied, RunStarted
from freehold.models.model import Model
from freehold.models.transport import open_session
from freehold.runs.decisions import Principal
from freehold.services import Services
from freehold.settings.automation import ProgramSettings
from freehold.settings.models import ModelSettings
from freehold.store.schema import new_id
from freehold.tools.servers import host_paths
from freehold.tools.tool import Result, ToolContext
from freehold.workspace.sandbox import PROXY_PORT, OpenMount

#: This is the folder of programs' workspaces. It cannot be a chat's id.
SCRATCH = "+programs"
ADAPTERS: dict[str, Adapter] = {"claude": Claude(), "codex": Codex()}

#: A result starts with this if the program had begun, and failed while its model was down.
OUTAGE = "Its model was down, which does not count against the schedule."
_NOT_REPEATED = "It may have done part of its work, so it is not run again by itself."

McpHandler = Callable[[Principal, Headers, bytes], Awaitable[McpReply]]

_RELAY = f"http://127.0.0.1:{PROXY_PORT}"
#: A reply needs some limit, or its cost would have none.
_DEFAULT_MAX_OUTPUT = 16_000


@dataclass(frozen=True)
class CliAgent:
    name: str
    settings: ProgramSettings
    model: Model
    provider: ModelSettings
    key: str | None
    services: Services
    mcp: "asyncio.Future[McpHandler]"

    @property
    def kind(self) -> Adapter:
        return ADAPTERS[self.settings.kind]

    def scopes(self, started: RunStarted) -> frozenset[str]:
        # `/mcp` has all of the memory or none, and a task would have it too.
        limited = started.memory != "write" or started.needs.memory is not None
        return frozenset(self.settings.scopes) - ({"memory"} if limited else set())

    def require(self, context: ToolContext) -> InstalledProgram:
        """Raise unless the program can run here. Policy decides whether the data may leave."""
        if context.started.needs.location == "local":
            raise Forbidden(f"This agent needs a local model, and {self.name} uses a cloud one.")
        if refusal := self.model.refusal_reason(context.owner, "public", picked=True):
            raise Forbidden(refusal)
        self.services.sandbox.require(context.workspace)
        return InstalledProgram.find(self.services.home, self.settings)

    async def run(self, context: ToolContext, prompt: str) -> Result:
        """Raise `Outage` if its model is down and it has done nothing, so that it can run again."""
        meter = TurnMeter(self.model, self.settings.max_turns, context)
        options = LaunchOptions(
            model=self.provider.model or self.model.name,
            max_output=self.provider.max_output or _DEFAULT_MAX_OUTPUT,
            max_turns=self.settings.max_turns,
            relay=_RELAY,
            mcp=f"{_RELAY}/mcp" if self.scopes(context.started) else None,
        )
        async with open_session() as http:
            upstream = Upstream(http, self.provider, self.key, self.kind.api_class, options, meter)
            try:
                result = Result(self._answer_in(await self._invoke(context, prompt, upstream)))
            except FreeholdError as error:
                failure = f"The command-line agent {self.name} failed. {error}"
                if outage := upstream.outage:
                    if not upstream.has_begun:
                        raise outage from None
                    failure = f"{OUTAGE} {outage} {failure} {_NOT_REPEATED}"
                result = Result(failure, "error")
        summary = f"{self.name} took {meter.turns} of {meter.max_turns} turns on {self.model.name}."
        usage = AsideReplied(purpose="program", text=summary, **meter.spent.spent)
        return Result(result.text, result.status, facts=[usage])

    async def _invoke(self, context: ToolContext, prompt: str, upstream: Upstream) -> ProcessResult:
        installed = await asyncio.to_thread(self.require, context)
        scopes, kind, options = self.scopes(context.started), self.kind, upstream.options
        workspace = self.services.workspaces.of(f"{SCRATCH}/{new_id()}", context.owner.name)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(asyncio.to_thread, workspace.delete)
            relay = SandboxRelay(
                upstream, partial(self._call_mcp, context, scopes) if scopes else None
            )
            stack.push_async_callback(relay.wait_closed)
            stack.callback(relay.close)
            mounts = [
                OpenMount(stack.enter_context(host_paths.opened(self.services, path)), path)
                for path in installed.from_page
            ]
            launch = installed.launch(
                kind.arguments(options), kind.environment(options), relay, mounts
            )
            minutes = self.settings.max_minutes
            return await process.run(
                self.services.sandbox, workspace, launch, relay, prompt, minutes
            )

    async def _call_mcp(
        self, context: ToolContext, scopes: frozenset[str], headers: Headers, body: bytes
    ) -> McpReply:
        """Answer a request to `/mcp`. The account is read again, in case a grant was revoked."""
        owner = await context.services.database.read(people.get, context.owner.id)
        if refusal := self.model.refusal_reason(owner, "private", picked=True):
            raise Forbidden(refusal)
        person = Principal(owner, "api", limited=True, scopes=scopes, is_a_model=True)
        return await (await asyncio.shield(self.mcp))(person, headers, body)

    def _answer_in(self, ended: ProcessResult) -> str:
        ending = self.kind.ending(ended.events)
        if ending and ending.out_of_turns:
            raise OutOfTurns(self.settings.max_turns)
        if ending and ending.failed:
            raise FreeholdError(f"It said: {ending.text}")
        if ending is None or ended.code:
            lacking = "" if ending else " and no result"
            raise FreeholdError(
                f"It exited with code {ended.code}{lacking}. {ended.errors}".strip()
            )
        if not ending.text.strip():
            raise FreeholdError("It answered with nothing.")
        return ending.text
