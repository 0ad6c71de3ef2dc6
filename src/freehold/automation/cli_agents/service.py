"""The tool that runs a command-line agent. Its whole run counts as one outward call."""

import asyncio
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import ClassVar, Self

from freehold.automation.cli_agents.program import ADAPTERS, SCRATCH, CliAgent, McpHandler
from freehold.errors import Forbidden, FreeholdError
from freehold.home import resolve_path
from freehold.knowledge import knowledge
from freehold.labels import Labels
from freehold.ledger.events import RunStarted
from freehold.memory import records
from freehold.services import Services
from freehold.settings import Settings
from freehold.tools.tool import Result, Spec, Tool, ToolContext
from freehold.worker.planned_calls import RUN_PROGRAM

_STORES = {"knowledge": knowledge.STORE, "memory": records.STORE, "tasks": "the tasks"}
#: This allows for starting and cleaning up, so the program's limit comes before the gateway's.
_GRACE_SECONDS = 60


class RunProgram(Tool, frozen=True):
    """Have a command-line agent do the work, in a sandbox of its own."""

    name = RUN_PROGRAM
    declared_effect = "outward"
    location: ClassVar = "cloud"
    destinations: ClassVar = ("program",)
    # The grant of the program's model is checked instead.
    grants = frozenset()

    program: str
    prompt: str

    _program: CliAgent

    async def labels(self, context: ToolContext) -> Labels:
        read = (Labels.of_stored(store, "private") for store in self._stores(context))
        return reduce(or_, read, Labels.of_untrusted(f"the command-line agent {self.program}"))

    def preview(self, context: ToolContext) -> str:
        program, limits = self._program, self._program.settings
        stores = self._stores(context)
        access = f" It can use {', '.join(stores)}, and send what it reads there." if stores else ""
        return (
            f"{limits.kind} sends this prompt to the cloud model {program.model.name}, and works "
            f"for up to {limits.max_turns} turns and {limits.max_minutes:g} minutes.{access}"
        )

    def canonical(self, context: ToolContext) -> Self:
        if self.program != self._program.name:
            raise Forbidden(f"This run's command-line agent is {self._program.name}.")
        # Nobody should be asked to approve a program that cannot run.
        self._program.require(context)
        return self

    async def run(self, context: ToolContext) -> Result:
        return await self._program.run(context, self.prompt)

    def _stores(self, context: ToolContext) -> list[str]:
        stores = [_STORES[scope] for scope in sorted(self._program.scopes(context.started))]
        return stores + [f"the files in {path}" for path in self._program.settings.mounts]


class CliAgents:
    def __init__(self, services: Services, file: Settings) -> None:
        self._services = services
        #: The server sets this, perhaps after a run that was queued before a restart needs it.
        self.mcp: asyncio.Future[McpHandler] = asyncio.get_running_loop().create_future()
        for name in file.programs:  # A fault in the file shows at the start, and not in a run.
            check_mounts(services.home, file, name)
            check_model(file, name)
        # A crash may have left workspaces behind.
        services.workspaces.of(SCRATCH).delete()

    def duties(self, started: RunStarted) -> list[Spec]:
        wanted = started.terms.program if started.terms and not started.root else None
        settings = self._services.settings
        is_offered = wanted and wanted.name in settings.programs
        return [self._spec(settings, wanted.name)] if wanted and is_offered else []

    def _spec(self, settings: Settings, name: str) -> Spec:
        services, table = self._services, settings.programs[name]
        check_mounts(services.home, settings, name)
        check_model(settings, name)
        hosted = services.catalogue.cloud_model(table.model)
        program = CliAgent(name, table, hosted.model, hosted.table, hosted.key, services, self.mcp)
        return replace(
            RunProgram.spec_with(program=program),
            timeout_seconds=table.max_minutes * 60 + _GRACE_SECONDS,
            # An approval ends if the program would reach more, or send it elsewhere.
            definition=[
                table.model_dump(exclude={"max_turns", "max_minutes"}),
                program.provider.url,
            ],
        )


def check_model(settings: Settings, name: str) -> None:
    table = settings.programs[name]
    server, api = settings.cloud_server_of(table.model), ADAPTERS[table.kind].api_class.api
    given = server.presumed_api if server else settings.models[table.model].api
    # Codex speaks the Responses API to a provider, whichever of OpenAI's two the settings name.
    if ("openai" if given == "responses" else given) != api:
        raise FreeholdError(
            f'programs.{name}.model: {table.kind} needs a model with api = "{api}".'
        )


def check_mounts(home: Path, settings: Settings, name: str) -> None:
    """Refuse mounts of the home or of local-only data, since a program sends what it reads."""
    folders = [
        *((s.path, s.data_class) for s in settings.services.values()),
        *((r.path, r.data_class) for r in settings.repositories.values()),
        *((c.folder, c.data_class) for c in settings.collections.values()),
    ]
    local_only = [
        resolve_path(home, path).resolve() for path, c in folders if path and c == "local-only"
    ]
    for path in settings.programs[name].mounts:
        mount = resolve_path(home, path).resolve()
        overlaps = any(
            mount.is_relative_to(kept) or kept.is_relative_to(mount) for kept in local_only
        )
        if overlaps or mount.is_relative_to(home):
            raise FreeholdError(
                f"programs.{name}.mounts: {path} is in the home, or has local-only data."
            )
