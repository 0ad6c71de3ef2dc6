"""Log failed runs, send traces and try new settings, for as long as a process runs."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from freehold.app import App
from freehold.ledger.events import Event, RunEnded
from freehold.monitoring.checks.tool_names import try_agents_and_policies
from freehold.monitoring.checks.trials import try_entries
from freehold.monitoring.logs import log_as

# Outside Freehold's own logger, which also writes to the terminal.
log = logging.getLogger("runs")


@asynccontextmanager
async def monitored(app: App) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()

    def note_failure(events: list[Event]) -> None:
        if type(last := events[-1].body) is RunEnded and last.state == "failed":
            loop.call_soon_threadsafe(_log_failure, events[-1].run_id)

    log_as(app.node.id)
    app.vault.mask_settings(app.settings)
    app.settings_editor.trials.append(partial(try_agents_and_policies, app))
    app.settings_editor.trials.append(partial(try_entries, app))
    async with AsyncExitStack() as stack:
        app.journal.observers.append(note_failure)
        stack.callback(app.journal.observers.remove, note_failure)
        if settings := app.settings.monitoring.traces:
            from freehold.monitoring.traces import Traces

            await stack.enter_async_context(Traces(settings, app.vault).following(app.journal))
        yield


def _log_failure(run_id: str) -> None:
    # Its error can quote the chat, and the log outlasts a deleted chat.
    log.warning("A run failed. To see why: freehold explain %s", run_id, extra={"run_id": run_id})
