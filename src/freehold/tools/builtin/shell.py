"""Tools that run commands in the sandbox."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field

from freehold.labels import Labels
from freehold.ledger.events import CommandSeen, Effect, Json
from freehold.settings.hosts import Host
from freehold.skills.skills import MOUNT
from freehold.tools.tool import Result, SystemText, Tool, ToolContext
from freehold.workspace.commands import Command
from freehold.workspace.output import SHOWN_BYTES
from freehold.workspace.sandbox import Launch

#: At four bytes a character, this stays under Linux's limit on one argument.
MAX_ARGUMENT = 32_000

_MAX_WAIT = 600
_READ_ONLY = (
    "Only the workspace and /tmp can be written. Write there, or ask the user to have an admin "
    "install or change it"
)

Wait = Annotated[int, Field(ge=0, le=_MAX_WAIT, description="Seconds to wait for it")]


class Shell(Tool, frozen=True):
    """Run a bash command in the workspace. One that outlasts `wait` goes on in the background."""

    name = "shell"
    cue = r"`|\b(?:run|execute|install|command|terminal|shell|bash|git|unzip)\b"
    declared_effect = "workspace"
    timeout_seconds = _MAX_WAIT + 30

    command: Annotated[SystemText, Field(max_length=MAX_ARGUMENT)]
    network: bool = Field(False, description="Set if it needs the network; the user is asked")
    hosts: list[Host] = Field([], max_length=50, description="The only hosts that it needs")
    wait: Wait = 60

    @property
    def location(self) -> str:
        return "cloud" if self.network else "local"

    @property
    def destinations(self) -> list[str]:
        # The command is no destination, since it may run a script that the model can rewrite.
        return ["hosts"] if self.network else []

    @property
    def effect(self) -> Effect:
        return "outward" if self.network else self.declared_effect

    async def labels(self, context: ToolContext) -> Labels:
        return Labels.of_untrusted(f"the output of: {self.command}" if self.network else None)

    @property
    def identity(self) -> Json:
        return {"command": self.command.strip(), "network": self.network}

    def canonical(self, context: ToolContext) -> Self:
        # Nobody should be asked to approve a command that cannot run.
        context.services.commands.sandbox.require(context.workspace)
        return self

    async def run(self, context: ToolContext) -> Result:
        proxy = context.proxy(self.hosts) if self.network else None
        command = await start(context, Launch.shell(self.command, proxy=proxy))
        return await report(context, command, self.wait)


class CheckCommand(Tool, frozen=True):
    """Wait for a background command, and get its new output."""

    name = "check_command"
    declared_effect = "read"
    timeout_seconds = _MAX_WAIT + 30
    may_write: ClassVar = True  # The background command writes while this call waits for it.

    id: str
    wait: Wait = 60

    async def run(self, context: ToolContext) -> Result:
        command = context.services.commands.find(context.workspace, self.id)
        return await report(context, command, self.wait)


class StopCommand(Tool, frozen=True):
    """Stop a background command."""

    name = "stop_command"
    declared_effect = "workspace"

    id: str

    async def run(self, context: ToolContext) -> Result:
        command = context.services.commands.find(context.workspace, self.id)
        command.stop("you asked for that")
        return replace(await report(context, command, None), status="ok")


async def start(context: ToolContext, launch: Launch) -> Command:
    """Start a program in the run's sandbox, with the skills and tools that its owner has."""
    # An imported skill's files are there once it is loaded, which labels the chat.
    held = {n: s.folder for n, s in context.skills.items() if context.labels.covers(s.labels)}
    binds = {f"{MOUNT}/{name}": str(folder) for name, folder in held.items() if folder}
    # Code that asks for today's date should get the person's, and not the server's.
    zone = context.services.schedules.zone_of(context.owner)
    clock = {"TZ": zone} if _is_installed(zone) else {}
    launch = replace(launch, binds=binds, environment={**clock, **launch.environment})
    launch = context.services.documents.equip(launch, context.owner.grants)
    return await context.services.commands.start(context.workspace, context.run_id, launch)


def _is_installed(zone: str) -> bool:
    return Path("/usr/share/zoneinfo", zone).is_file()


async def report(
    context: ToolContext, command: Command, wait: int | None, quiet: bool = False
) -> Result:
    """Wait for a command, and give its new output. `quiet` leaves out an ordinary exit code."""
    await command.wait(wait)
    if command.exit_code is None:
        command.output.keep()
        status = f"still running as {command.id}: use check_command or stop_command"
    elif command.stopped:
        status = f"stopped, because {command.stopped}"
    else:
        status = f"exit code {command.exit_code}"
    output = command.output.take(context.room * 2 if context.small else SHOWN_BYTES)
    notes = [*command.proxy.refusals] if command.proxy else []
    if "Read-only file system" in output and not quiet:
        notes.append(_READ_ONLY)
    if lack := command.space_advice(output):
        notes.append(lack)
    if not (quiet and (command.exit_code == 0 or (command.exit_code == 1 and output))):
        notes.append(status)
    lines = [output.removesuffix("\n")] if output else []
    command.collected = command.exit_code is not None
    return Result(
        "\n".join([*lines, *(f"[{note}]" for note in notes)]),
        "error" if command.exit_code else "ok",
        facts=[CommandSeen(id=command.id, exit_code=command.exit_code)],
    )
