"""Measure and trace this process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from freehold.app import App


@asynccontextmanager
async def monitored(app: App) -> AsyncIterator[None]:
    yield
