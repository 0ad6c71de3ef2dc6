"""`freehold serve`."""

import asyncio
import gc
import signal
import socket
import time

from freehold.accounts import passwords, people
from freehold.cli.hosting import hosting
from freehold.cli.installation import Installation
from freehold.cli.terminal import tell
from freehold.errors import FreeholdError
from freehold.server.listen import address_of, bind
from freehold.upkeep.retention import keep_tidy


def serve(host: str, port: int, role: str = "serve") -> None:
    installation = Installation()
    _become_host(installation)
    with bind(host, port) as listener:
        asyncio.run(_serve(installation, listener))


def _become_host(installation: Installation) -> None:
    told = False
    while not installation.try_to_host():
        if (other := installation.host()) and not other.temporary:
            raise FreeholdError(f"Freehold is already serving this home, at {other.address}.")
        if not told:
            tell("Waiting for another freehold command on this home to finish.")
            told = True
        time.sleep(0.2)


async def _serve(installation: Installation, listener: socket.socket) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with hosting(installation, listener, temporary=False) as app, app.automation.at_work():
        gc.freeze()
        gc.enable()
        tell(f"Freehold is ready at {address_of(listener)} (home: {installation.home})")
        with app.database.writing() as tx:
            link = None if people.has_admin(tx) else passwords.new_link(tx, None)
        if link:
            tell("Create the admin account with this one-time link:")
            tell(installation.public_address + link)
        checking = asyncio.create_task(app.check_agents())
        tidying = asyncio.create_task(keep_tidy(app))
        await stop.wait()
        tidying.cancel()
        checking.cancel()
        tell("Stopping. Unfinished runs will go on at the next start.")
