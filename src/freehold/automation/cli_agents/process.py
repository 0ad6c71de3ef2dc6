"""Run a program in the sandbox until it ends, or has to be ended."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from freehold.automation.cli_agents.relay import SandboxRelay
from freehold.errors import FreeholdError, NotFound
from freehold.home import resolve_path
from freehold.ledger.events import Json
from freehold.models.apis.decoding import json_or_none
from freehold.settings.automation import ProgramSettings
from freehold.settings.page import PagePath, path_for_use
from freehold.workspace import mounts
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import PATH, Launch, OpenMount, Sandbox, kill

#: The relay is on the sandbox's own loopback, and is no proxy.
_DIRECT = {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
_STDERR_BYTES = 1000


def mounted_paths(home: Path, settings: ProgramSettings) -> list[Path]:
    named = [path_for_use(home, path) for path in settings.mounts]
    if missing := [path for path in named if not path.exists()]:
        raise NotFound(f"Its mount {missing[0]} does not exist.")
    return named


@dataclass(frozen=True)
class InstalledProgram:
    """An installed program's command, and the paths that it must be able to read."""

    words: Sequence[str]
    readable: Sequence[str]
    #: A tool server could swap these for links, so they are mounted by their descriptors.
    from_page: Sequence[str] = ()

    @classmethod
    def find(cls, home: Path, settings: ProgramSettings) -> Self:
        first, *arguments = settings.command or [settings.kind]
        program, readable = mounts.of_program(
            str(resolve_path(home, first)) if "/" in first else first
        )
        # An npm package's launcher finds the real program in a package beside its own.
        packages = [p for p in Path(program).resolve().parents if p.name == "node_modules"][-1:]
        readable = [path for path in readable if not any(map(Path(path).is_relative_to, packages))]
        named = mounted_paths(home, settings)
        words, readable = [program, *arguments], [*readable, *map(str, packages)]
        if not any(isinstance(path, PagePath) for path in settings.mounts):
            return cls(words, [*readable, *map(str, named)])
        return cls(words, readable, [str(one) for one in named if {*named}.isdisjoint(one.parents)])

    def launch(
        self,
        arguments: Sequence[str],
        more: Mapping[str, str],
        relay: SandboxRelay,
        open_mounts: Sequence[OpenMount],
    ) -> Launch:
        search = ":".join([*(path for path in self.readable if path.endswith("/bin")), PATH])
        return Launch(
            [*self.words, *arguments],
            proxy=relay,
            open_mounts=open_mounts,
            environment={"PATH": search, **_DIRECT, **more},
            readable=self.readable,
            keeps_stdin_open=True,
        )


@dataclass(frozen=True)
class ProcessResult:
    code: int
    #: These are the lines of stdout that are JSON objects, and the end of stderr.
    events: list[Json]
    errors: str


async def run(
    sandbox: Sandbox,
    workspace: Workspace,
    launch: Launch,
    relay: SandboxRelay,
    prompt: str,
    minutes: float,
) -> ProcessResult:
    """Run the program, and raise if it had to be stopped. No process is ever left behind."""
    process = await sandbox.start(workspace, launch)
    communicating = asyncio.create_task(_communicate(process, prompt, sandbox.limits.output_mib))
    halted = asyncio.create_task(relay.halted.wait())
    try:
        await asyncio.wait(
            [communicating, halted], timeout=minutes * 60, return_when=asyncio.FIRST_COMPLETED
        )
        late = not communicating.done()
    finally:
        halted.cancel()
        if process.returncode is None:
            kill(process)
        await asyncio.gather(communicating, return_exceptions=True)
    if relay.refusals:
        raise FreeholdError(next(iter(relay.refusals)))
    if late:
        raise FreeholdError(f"It reached its limit of {minutes:g} minutes (max_minutes).")
    return communicating.result()


async def _communicate(
    process: asyncio.subprocess.Process, prompt: str, max_mib: int
) -> ProcessResult:
    assert process.stdin
    assert process.stdout
    assert process.stderr
    process.stdin.write(prompt.encode())
    process.stdin.close()

    async def read(stream: asyncio.StreamReader) -> bytearray:
        # Read on after a kill, since a pipe that nobody reads is never seen to close.
        data = bytearray()
        while chunk := await stream.read(1 << 16):
            if len(data) <= max_mib << 20:
                data += chunk
            elif process.returncode is None:
                kill(process)
        return data

    output, errors = await asyncio.gather(read(process.stdout), read(process.stderr))
    code = await process.wait()
    if max(len(output), len(errors)) > max_mib << 20:
        raise FreeholdError(f"It printed over {max_mib} MiB (sandbox.output_mib).")
    tail = errors[-_STDERR_BYTES:].decode(errors="replace").strip()
    return ProcessResult(code, await asyncio.to_thread(_events_in, output), tail)


def _events_in(output: bytearray) -> list[Json]:
    lines = map(json_or_none, bytes(output).splitlines())
    return [event for event in lines if isinstance(event, dict)]
