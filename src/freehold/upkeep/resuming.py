"""Finish the raises, erasures, deletions and moves that a crash interrupted."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from freehold.app import App
from freehold.upkeep import erasure
from freehold.upkeep.raising import Raising

#: A store that is down must not keep Freehold from starting.
_PATIENCE_SECONDS = 15


@asynccontextmanager
async def resuming(app: App) -> AsyncIterator[None]:
    """Enter this before any request is served, and before any run goes on."""
    app.cleanups.work[erasure.ERASE_ACCOUNT] = partial(erasure.resume, app)
    app.cleanups.work[erasure.DELETE_FOLDERS] = partial(erasure.delete_folders, app)
    await Raising(app).follow()
    resumed = asyncio.create_task(app.cleanups.resume())
    try:
        await asyncio.wait([resumed], timeout=_PATIENCE_SECONDS)
        async with app.node.alone("cleanups", app.cleanups.retry_forever):
            yield
    finally:
        resumed.cancel()
        await app.cleanups.close()
