"""Send return events, which hold only a task's id and state, to the operator's addresses."""

import asyncio
import os
import subprocess
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import aiohttp
import orjson
import sqlalchemy as sa

from freehold.configuration.following import Current
from freehold.errors import FreeholdError, Unanswered
from freehold.home import resolve_path
from freehold.network.signing import signature
from freehold.notifications.channels.base import Unreachable, request
from freehold.notifications.outbox import UNSENT, OutboxSender, Send
from freehold.settings.tasks import ReturnSettings
from freehold.store.schema import Row
from freehold.tasks.tables import deliveries, tasks
from freehold.times.poller import Poller
from freehold.vault import Vault
from freehold.workspace.sandbox import kill

#: This makes 30 days of attempts, five minutes apart, whatever the clock does meanwhile.
MAX_ATTEMPTS = 30 * 86_400 // 300

_INHERITED = ("PATH", "HOME", "USER", "LANG", "CODEX_HOME", "XDG_RUNTIME_DIR")
_SSH_FAILED = 255
_NOT_CONNECTED = ("connect to host", "Could not resolve", "Permission denied", "Host key verif")


class ReturnSender(OutboxSender):
    """Sends return events from one queue for each task, so that a task's arrive in order."""

    table = deliveries
    retry_seconds = (1, 5, 15, 60, 300)
    kept_detail = slice(-300, None)  # A command's error is at the end of its output.

    def __init__(
        self, home: Path, addresses: Current[Mapping[str, ReturnSettings]], vault: Vault
    ) -> None:
        super().__init__(vault, Poller())
        self._home, self._addresses = home, addresses

    async def on_heartbeat(self) -> None:
        """Look for events that another process has stored."""
        self.poller.wake()

    def next_rows(self, tx: sa.Connection) -> dict[str, Row]:
        output = tasks.c.assignment["notify"].as_string().label("output")
        query = sa.select(deliveries, tasks.c.assignment, output, sa.literal(0).label("due_at"))
        query = query.join_from(deliveries, tasks).where(deliveries.c.status.in_(UNSENT))
        # The newest come first, so each task is left with its oldest.
        return {row.task_id: row for row in tx.execute(query.order_by(deliveries.c.id.desc()))}

    def prepare(self, tx: sa.Connection, row: Row) -> Send:
        return partial(self._send, row)

    def should_give_up(self, row: Row) -> bool:
        return bool(row.attempts >= MAX_ATTEMPTS)

    async def _send(self, event: Row) -> str:
        name, thread = event.output, event.assignment["thread"] or ""
        if (address := self._addresses().get(name)) is None:
            raise FreeholdError(f"There is no longer a return address {name}.")
        try:
            async with asyncio.timeout(address.timeout):
                if address.url and address.secret:
                    setting = f"returns.{name}.secret"
                    key = await asyncio.to_thread(self.vault.reveal, address.secret, setting)
                    return await _post(address.url, key, event, thread)
                return await _run(self._command(address, event, thread), over_ssh=bool(address.ssh))
        except TimeoutError:
            raise Unanswered(f"There was no answer in {address.timeout:g} seconds.") from None
        except (OSError, ValueError) as error:
            raise FreeholdError(str(error)) from error

    def _command(self, address: ReturnSettings, event: Row, thread: str) -> list[str]:
        if not (words := address.command):
            return [*ssh_command(self._home, address), event.task_id, event.state, thread]
        message = f"Freehold task {event.task_id} is {event.state}."
        values = {"task": event.task_id, "state": event.state, "thread": thread, "message": message}
        for name, value in values.items():
            words = [word.replace(f"{{{name}}}", value) for word in words]
        return words


def ssh_command(home: Path, address: ReturnSettings, *more_flags: str) -> list[str]:
    files = {"IdentityFile": address.identity, "UserKnownHostsFile": address.known_hosts}
    options = [f'{key}="{resolve_path(home, path)}"' for key, path in files.items() if path]
    options += ["BatchMode=yes", "IdentitiesOnly=yes", "StrictHostKeyChecking=yes"]
    flags = [word for option in (*options, "ConnectTimeout=10") for word in ("-o", option)]
    return ["ssh", "-T", *flags, *more_flags, "--", f"ssh://{address.ssh}"]


async def start_receiver(words: list[str]) -> asyncio.subprocess.Process:
    """Start a return address's command with few variables. Only its errors can be read."""
    return await asyncio.create_subprocess_exec(
        *words,
        env={name: os.environ[name] for name in _INHERITED if name in os.environ},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )


async def _post(url: str, key: str, event: Row, thread: str) -> str:
    body, at = orjson.dumps({"task_id": event.task_id, "state": event.state}), int(time.time())
    headers = {
        "Content-Type": "application/json",
        "Webhook-Id": event.id,
        "Webhook-Timestamp": str(at),
        "Webhook-Signature": signature(key, event.id, str(at), body),
    } | ({"Freehold-Thread": thread} if thread else {})
    timeout = aiohttp.ClientTimeout(connect=10)  # The address's own timeout limits the rest.
    async with request("POST", url, data=body, headers=headers, timeout=timeout) as reply:
        detail = f"HTTP {reply.status}"
    if reply.status < 300:
        return detail
    if reply.status in (429, 503):
        raise Unreachable(detail)
    raise FreeholdError(detail) if reply.status < 500 else Unanswered(detail)


async def _run(words: list[str], *, over_ssh: bool) -> str:
    process = await start_receiver(words)
    try:
        errors = (await process.communicate())[1].decode(errors="replace")
    except asyncio.CancelledError:
        kill(process)
        raise
    if not process.returncode:
        return "The command took it."
    if over_ssh and process.returncode == _SSH_FAILED:
        never_connected = any(sign in errors for sign in _NOT_CONNECTED)
        raise Unreachable(errors) if never_connected else Unanswered(errors)
    detail = f"Exit code {process.returncode}. {errors}"
    raise Unanswered(detail) if process.returncode < 0 else FreeholdError(detail)
