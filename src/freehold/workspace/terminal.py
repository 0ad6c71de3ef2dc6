"""A person's own shell in a workspace, under the same sandbox as the agent's, with no network."""

import asyncio
import os
import termios
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from freehold.errors import FreeholdError
from freehold.workspace.commands import Command, Commands
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import Launch

_SETTINGS = "TERM=xterm-256color HISTFILE= PS1='\\w \\$ '"
_REOPEN = "Once there is room, open the terminal again to use it."


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        os.set_blocking(descriptor, False)

    async def read(self) -> bytes:
        """Return the shell's next output, or empty bytes once the shell has ended."""
        loop = asyncio.get_running_loop()
        while True:
            try:
                return os.read(self._descriptor, 1 << 16)
            except BlockingIOError:
                ready = asyncio.Event()
                loop.add_reader(self._descriptor, ready.set)
                try:
                    await ready.wait()
                finally:
                    loop.remove_reader(self._descriptor)
            except OSError:
                return b""

    async def write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                await asyncio.sleep(0.02)

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self._descriptor, (rows, columns))


@asynccontextmanager
async def open_terminal(
    commands: Commands, workspace: Workspace, add_mounts: Callable[[Launch], Launch]
) -> AsyncIterator[Terminal]:
    master, slave = os.openpty()
    shell: Command | None = None
    try:
        try:
            # The agent writes the workspace, so no start-up file there is trusted.
            line = f"{_SETTINGS} exec setsid -cw bash --norc -i <&{slave} >&0 2>&0"
            launch = add_mounts(Launch.shell(line, descriptors=[slave]))
            shell = await commands.start(workspace, "", launch)
            if shell.watch and (limit := shell.watch.first_limit).is_near:
                os.write(slave, f"{limit.advice} {_REOPEN}\n".encode())
        finally:
            os.close(slave)
        yield Terminal(master)
        if shell.watch and shell.watch.stopped_program:
            raise FreeholdError(f"The terminal ran out of space. {shell.watch.limit.advice}")
    finally:
        if shell:
            shell.stop("its terminal was closed")
        os.close(master)
