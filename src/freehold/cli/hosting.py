"""Run Freehold in this process."""

import asyncio
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from freehold.app import App, running
from freehold.cli.installation import Installation, ServerProcess
from freehold.cli.terminal import download_bar, tell
from freehold.cluster import presence
from freehold.cluster.background import in_background
from freehold.cluster.nodes import Role
from freehold.errors import FreeholdError
from freehold.home import MIRROR
from freehold.models.local.artifacts import has_built_in
from freehold.monitoring.logs import start_logging
from freehold.monitoring.watching import monitored
from freehold.server.listen import address_of, serving
from freehold.settings.models import BUILT_IN_PROFILE
from freehold.upkeep.homes.tending import look_after_homes
from freehold.upkeep.leftovers import remove_leftovers
from freehold.upkeep.resuming import resuming


@asynccontextmanager
async def hosting(
    installation: Installation, listener: socket.socket, role: Role
) -> AsyncIterator[App]:
    """Start the app and serve it on `listener`. `try_to_join` must have succeeded first."""
    start_logging(installation.home, installation.file, tell)
    # Uploads use temporary files. The system's folder for them is shared, and may be in memory.
    scratch = installation.home / "tmp"
    scratch.mkdir(exist_ok=True)
    tempfile.tempdir = str(scratch)
    remove_leftovers(installation.home)
    async with (
        running(installation.home, installation.file, role) as app,
        monitored(app),
        _with_running_servers(app),
        resuming(app),
        in_background(look_after_homes(app)),
        serving(app, listener),
    ):
        app.executor.ready.set()
        if role != "worker":
            host = ServerProcess(address=address_of(listener), temporary=role == "command")
            presence.announce(installation.home, app.node.id, host.model_dump_json())
        if app.sandbox.problem:
            tell(app.sandbox.problem)
        default_model = asyncio.create_task(_start_default_model(app))
        lease_watch = asyncio.create_task(_cancel_if_lease_lost(app, asyncio.current_task()))
        try:
            yield app
        except asyncio.CancelledError:
            if app.node.evicted.is_set():
                raise FreeholdError(
                    "This process was silent for longer than cluster.lease_seconds, and the others "
                    "have taken over its runs. Start it again."
                ) from None
            raise
        finally:
            default_model.cancel()
            lease_watch.cancel()
            presence.withdraw(installation.home, app.node.id)


async def _cancel_if_lease_lost(app: App, host: asyncio.Task[object] | None) -> None:
    await app.node.evicted.wait()
    if host:
        host.cancel()


@asynccontextmanager
async def _with_running_servers(app: App) -> AsyncIterator[None]:
    """Look for model servers before the first request, and before any download could begin."""
    is_worker = app.node.role == "worker"  # It may be on another machine than the rest.
    for server in [] if is_worker else await app.model_changes.adopt_running_servers():
        count = len(server.models())
        models = "1 model" if count == 1 else f"{count or 'no'} models"
        tell(f"Found {server.name} at {server.table.url}, with {models} for chats.")
    if any(server.listing is None for server in app.catalogue.servers.values()):
        await app.catalogue.refresh(seconds=3)
    yield


async def _start_default_model(app: App) -> None:
    catalogue = app.catalogue
    now, runtime = catalogue.routing_conditions(), catalogue.runtime
    if now.default not in runtime.managed_engines or now.default in now.barred:
        return
    has_own_server = any(one.table.location == "local" for one in catalogue.servers.values())
    is_unasked = catalogue.settings.profiles[now.default] is BUILT_IN_PROFILE
    if is_unasked and (app.home / MIRROR).exists() and not has_built_in(app.home):
        return  # The main home may be about to get a server. The first run here downloads it.
    if has_own_server and is_unasked and not has_built_in(app.home):
        return  # The server has no model yet. The admin may rather pull one into it.
    if starting := runtime.start(now.default):
        with download_bar() as show:
            while not starting.done():
                if (progress := runtime.download_for(now.default)) and progress.total:
                    show(progress.label, progress.done, progress.total)
                await asyncio.wait([starting], timeout=0.2)
