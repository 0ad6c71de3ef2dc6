"""What every engine is launched from, and what it gives back."""

import asyncio
import hashlib
import re
import shutil
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import orjson

from freehold.errors import ModelError
from freehold.home import resolve_path
from freehold.ledger.events import Json
from freehold.models.apis.refusals import NotReady
from freehold.models.local.artifacts import Artifact
from freehold.models.local.weights import Weights
from freehold.processes.child import Child
from freehold.settings.models import ProfileSettings

_LOAD_SECONDS = 3600
#: Only the end of a log says why an engine stopped.
_LAST_LINES = 60
_NO_MEMORY = re.compile(
    r"out ?of ?(device)?memory|(cannot|failed to|unable to) allocate"
    r"|(insufficient|not enough) memory|std::bad_alloc|MemoryError",
    re.IGNORECASE,
)
_PORT_TAKEN = re.compile(r"address already in use|couldn't bind", re.IGNORECASE)


class OutOfMemory(NotReady):
    """The engine found too little memory as it started, or was killed as if it had."""


@dataclass(frozen=True)
class LaunchPlan:
    home: Path
    name: str
    profile: ProfileSettings
    artifact: Artifact
    weights: Weights
    draft: Artifact | None
    draft_weights: Weights | None
    context: int
    key: str
    #: The folder through which prefixes are saved and restored, where Freehold can keep them.
    links: Path | None
    projector: Path | None

    @property
    def path(self) -> Path:
        return self.artifact.path_to_load(self.home)

    @property
    def log(self) -> Path:
        return self.home / "models" / f"engine-{self.name}.log"

    async def failure_of(self, child: Child) -> ModelError:
        """Say why an engine ended before it was ready, and whether a later try may work."""
        if await child.was_killed():
            return OutOfMemory("Its engine was killed as it started, perhaps for lack of memory.")
        lines = self.log.read_text(errors="replace").splitlines()[-_LAST_LINES:]
        errors = "\n".join(line for line in lines if "warning" not in line.lower())
        if _NO_MEMORY.search(errors):
            return OutOfMemory(f"Its engine ran out of memory as it started; see {self.log}.")
        if _PORT_TAKEN.search(errors):
            return NotReady("Another program took the port that was chosen for its engine.")
        return self.failure

    @property
    def failure(self) -> ModelError:
        hint = ""
        if self.artifact.repository:
            hint = " If the file is damaged, delete it and it will be downloaded again."
        if self.profile.speculation in ("draft", "mtp"):
            hint = f' These weights may not suit speculation = "{self.profile.speculation}".'
        return ModelError(
            f"The engine could not load {self.path}; the cause is in {self.log}.{hint}"
        )


@dataclass(frozen=True)
class Launched:
    child: Child
    address: str
    #: The settings that decide what the bytes of a cached prefix mean.
    representation: Json
    #: The other settings with which it was started.
    details: Json


def identity_of(representation: Json) -> str:
    canonical = orjson.dumps(representation, option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(canonical).hexdigest()[:24]


def find_program(home: Path, profile: ProfileSettings, usual: str) -> str | None:
    named = profile.program or usual
    return shutil.which(resolve_path(home, named) if "/" in named else named)


def require_program(plan: LaunchPlan, usual: str) -> str:
    if program := find_program(plan.home, plan.profile, usual):
        return program
    raise ModelError(
        f"There is no program {plan.profile.program or usual}. "
        f"Install it, or set profiles.{plan.name}.program."
    )


async def output_of(*command: str) -> str:
    """Return what a command prints, which is nothing if it cannot be run."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = await asyncio.to_thread(
            subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True, timeout=120
        )
        return (done.stdout + done.stderr).decode(errors="replace")
    return ""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def serve(
    http: aiohttp.ClientSession,
    plan: LaunchPlan,
    command: Sequence[str],
    environment: Mapping[str, str],
    address: str,
) -> Child:
    """Start a program, and wait until its server is ready."""
    child = await Child.start_program(command, environment, plan.log)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOAD_SECONDS):
                while child.is_alive:
                    with suppress(aiohttp.ClientError):
                        async with http.get(f"{address}/health") as reply:
                            if reply.status == 200:
                                return child
                    await asyncio.sleep(0.1)
                raise await plan.failure_of(child)
        raise plan.failure
    except BaseException:
        await child.stop()
        raise
