"""`freehold serve` and `freehold worker`."""

import asyncio
import gc
import os
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

from freehold.accounts import passwords, people
from freehold.app import App
from freehold.cli.hosting import hosting
from freehold.cli.installation import Installation
from freehold.cli.terminal import tell
from freehold.cluster.node import LEAD
from freehold.cluster.nodes import Role
from freehold.configuration.sharing.service import STARTED_AGAIN, NotPublished, OperatorFiles
from freehold.errors import FreeholdError
from freehold.machines.joining import NotCopiedYet, admit
from freehold.server.listen import address_of, bind
from freehold.store.reserve import Reserve
from freehold.upkeep.nightly.timer import BackupTimer
from freehold.upkeep.retention import run_retention


def serve(host: str, port: int, role: Role = "serve") -> None:
    installation = Installation()
    if role == "worker" and not installation.file.database:
        raise FreeholdError(
            "A worker needs PostgreSQL. On SQLite, freehold serve does all the work itself. "
            "To change over, see: freehold move --help. To join an installation from here, set the "
            "two variables that freehold machine add prints there."
        )
    _join(installation)
    if installation.file.database:
        _wait_for_first_home(installation, role)
    with bind(host, port) as listener, ExitStack() as starting:
        port = listener.getsockname()[1]
        starting.enter_context(Reserve(installation.home).lent())
        is_outdated = asyncio.run(_serve(installation, listener, role, starting.close))
    if is_outdated:
        arguments = "-m", "freehold", role, "--host", host, "--port", str(port)
        os.execve(sys.executable, [sys.executable, *arguments], os.environ | {STARTED_AGAIN: "1"})


def _wait_for_first_home(installation: Installation, role: Role) -> None:
    """Wait until the operator's files and the workspaces can reach this home."""
    told = ""
    with installation.vault() as vault:
        while True:
            try:
                files = OperatorFiles(installation.home, vault)
                installation.file = files.join(installation.file, is_worker=role == "worker")
                return admit(installation.home, vault.database, installation.file)
            except (NotPublished, NotCopiedYet) as error:
                if told != str(error):
                    tell(told := str(error))
            time.sleep(0.5)


def _join(installation: Installation) -> None:
    told = False
    while not installation.try_to_join():
        if (other := installation.host()) and not other.temporary:
            raise FreeholdError(f"Freehold is already serving this home, at {other.address}.")
        if not told:
            tell("Waiting for another freehold command on this home to finish.")
            told = True
        time.sleep(0.2)


async def _serve(
    installation: Installation, listener: socket.socket, role: Role, on_ready: Callable[[], None]
) -> bool:
    """Serve until told to stop. Return whether to start again, with the main home's new files."""
    signals = asyncio.Semaphore(0)
    told_to_stop = asyncio.Event()

    def stop() -> None:
        told_to_stop.set()
        signals.release()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    async with hosting(installation, listener, role) as app:
        node = app.node
        async with (
            node.run_as_leader(LEAD, app.automation.run_forever),
            node.run_as_leader("retention", lambda: run_retention(app)),
            node.run_as_leader(f"backups {node.home_id}", BackupTimer(app).run_forever),
        ):
            gc.freeze()
            gc.enable()
            link = None if role == "worker" else _admin_link(app)
            on_ready()
            name = "The worker" if role == "worker" else "Freehold"
            tell(f"{name} is ready at {address_of(listener)} (home: {installation.home})")
            if link:
                tell("Create the admin account with this one-time link:")
                tell(installation.public_address + link)
            checking = asyncio.create_task(app.check_agents())
            await _wait_for_first(signals.acquire(), app.operator_files.outdated.wait())
            if not told_to_stop.is_set():
                tell("The main home's files have changed, so this process will start again.")
            checking.cancel()
            node.begin_draining()
        tell("Stopping once each run has finished its step. Ctrl+C stops at once. None is lost.")
        deadline = asyncio.sleep(app.settings.cluster.drain_seconds)
        await _wait_for_first(_drained(app), deadline, signals.acquire())
    return not told_to_stop.is_set()


async def _drained(app: App) -> None:
    await app.executor.drained()
    # If no other process can take over a request's run, wait only for what is already finished.
    soon = time.monotonic() + 1
    while app.node.requests and (app.node.available_members or time.monotonic() < soon):  # noqa: ASYNC110
        await asyncio.sleep(0.05)


def _admin_link(app: App) -> str | None:
    with app.database.writing() as tx:
        return None if people.has_admin(tx) else passwords.new_link(tx, None)


async def _wait_for_first(*waits: Awaitable[object]) -> None:
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    _, others = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for other in others:
        other.cancel()
