"""Finish the raises, erasures, deletions and moves that a crash or an outage interrupted."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from freehold.app import App
from freehold.errors import Unavailable
from freehold.upkeep import erasure
from freehold.upkeep.raising import Raising

#: A store that is down must not keep Freehold from starting.
_STARTUP_WAIT_SECONDS = 15
_RETRY_SECONDS = 30


@asynccontextmanager
async def resuming(app: App) -> AsyncIterator[None]:
    """Enter this before any request is served, and before any run goes on."""
    app.cleanups.work[erasure.ERASE_ACCOUNT] = partial(erasure.resume, app)
    app.cleanups.work[erasure.DELETE_FOLDERS] = partial(erasure.delete_folders, app)
    await _follow_raises(app)
    app.settings_store.follow(lambda settings: _follow_raises(app), "collections")
    resumed = asyncio.create_task(app.cleanups.resume())
    try:
        await asyncio.wait([resumed], timeout=_STARTUP_WAIT_SECONDS)
        async with app.node.run_as_leader("cleanups", partial(_retry_forever, app)):
            yield
    finally:
        resumed.cancel()
        await app.cleanups.close()


async def _retry_forever(app: App) -> None:
    while True:
        await asyncio.sleep(_RETRY_SECONDS)
        await _follow_raises(app)
        await app.cleanups.retry()


async def _follow_raises(app: App) -> None:
    # While nothing can be written, no run can record a request, and so none is sent.
    with suppress(Unavailable):
        await Raising(app).follow()
