"""Return events: a task's id and state, and nothing else, to an address that the operator named."""

import asyncio
import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import aiohttp
import orjson
import sqlalchemy as sa

from freehold.errors import FreeholdError, Unavailable
from freehold.home import located
from freehold.network.signing import signature
from freehold.settings.tasks import ReturnSettings
from freehold.tasks.tables import deliveries, tasks
from freehold.vault import Vault
from freehold.workspace.sandbox import kill

#: `pending` means that the address is down or busy, and is worth another try.
Outcome = tuple[Literal["sent", "pending", "failed", "uncertain"], str]

#: The last one repeats.
RETRY_SECONDS = (1, 5, 15, 60, 300)
#: That makes 30 days of trying, whatever the clock does meanwhile.
MAX_ATTEMPTS = 30 * 86_400 // RETRY_SECONDS[-1]

_INHERITED = ("PATH", "HOME", "USER", "LANG", "CODEX_HOME", "XDG_RUNTIME_DIR")
_SSH_FAILED = 255
_NOT_CONNECTED = ("connect to host", "Could not resolve", "Permission denied", "Host key verif")


class Returns:
    def __init__(self, home: Path, addresses: Mapping[str, ReturnSettings], vault: Vault) -> None:
        self._home = home
        self._addresses = addresses
        self._vault = vault
        self._database = vault.database
        self._loop = asyncio.get_running_loop()
        self._at_work = False
        #: For each task, the latest of its senders, which take turns.
        self._senders: dict[str, asyncio.Task[None]] = {}

    async def run_forever(self) -> None:
        """For one process at a time."""
        await self._write(_recover)
        self._at_work = True
        try:
            for task_id in await self._write(_pending):
                self._send_soon(task_id)
            await asyncio.Future()
        finally:
            self._at_work = False
            await self._close()

    async def look(self) -> None:
        """For events that another process has stored."""
        if self._at_work:
            for task_id in await self._database.read(_pending) - self._senders.keys():
                self._send_soon(task_id)

    async def _close(self) -> None:
        # One that is under way gets a moment, or it would be uncertain for no good reason.
        if senders := [*self._senders.values()]:
            await asyncio.wait(senders, timeout=2)
            for sender in senders:
                sender.cancel()
            await asyncio.gather(*senders, return_exceptions=True)

    def announce(self, task_id: str) -> None:
        """Say, from any thread, that the task has a new event."""
        self._loop.call_soon_threadsafe(self._send_soon, task_id)

    def _send_soon(self, task_id: str) -> None:
        if not self._at_work:
            return
        sender = asyncio.create_task(self._send_all(task_id, self._senders.get(task_id)))
        self._senders[task_id] = sender
        sender.add_done_callback(
            lambda _: self._senders.get(task_id) is sender and self._senders.pop(task_id)
        )

    async def _send_all(self, task_id: str, before: asyncio.Task[None] | None) -> None:
        if before:
            await asyncio.gather(before, return_exceptions=True)
        while event := await self._write(_take_next, task_id):
            status, detail = await self._try(event)
            if status == "pending" and event.attempts >= MAX_ATTEMPTS:
                status = "failed"
            detail = self._vault.mask(" ".join(detail.replace("\0", "").split()), "")[-300:]
            await self._write(_note, event.id, status=status, detail=detail)
            if status == "pending":
                await asyncio.sleep(RETRY_SECONDS[min(event.attempts, len(RETRY_SECONDS) - 1)])

    async def _write(self, *work: Any, **values: Any) -> Any:
        while True:
            try:
                return await self._database.write(*work, **values)
            except Unavailable:
                await asyncio.sleep(5)

    async def _try(self, event: sa.Row[Any]) -> Outcome:
        name, thread = event.assignment["notify"], event.assignment["thread"] or ""
        if (address := self._addresses.get(name)) is None:
            return "failed", f"There is no longer a return address {name}."
        try:
            async with asyncio.timeout(address.timeout):
                if address.url and address.secret:
                    key = await asyncio.to_thread(
                        self._vault.reveal, address.secret, f"returns.{name}.secret"
                    )
                    return await _post(address.url, key, event, thread)
                return await _run(self._words(address, event, thread), over_ssh=bool(address.ssh))
        except TimeoutError:
            return "uncertain", f"There was no answer in {address.timeout:g} seconds."
        except (FreeholdError, OSError, ValueError) as error:
            return "failed", str(error)

    def _words(self, address: ReturnSettings, event: sa.Row[Any], thread: str) -> list[str]:
        if address.command:
            message = f"Freehold task {event.task_id} is {event.state}."
            values = {
                "task": event.task_id,
                "state": event.state,
                "thread": thread,
                "message": message,
            }
            words = address.command
            for name, value in values.items():
                words = [word.replace(f"{{{name}}}", value) for word in words]
            return words
        return [*ssh_command(self._home, address), event.task_id, event.state, thread]


def ssh_command(home: Path, address: ReturnSettings, *more_flags: str) -> list[str]:
    files = {"IdentityFile": address.identity, "UserKnownHostsFile": address.known_hosts}
    options = [f'{key}="{located(home, path)}"' for key, path in files.items() if path]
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


async def _post(url: str, key: str, event: sa.Row[Any], thread: str) -> Outcome:
    body, at = orjson.dumps({"task_id": event.task_id, "state": event.state}), int(time.time())
    headers = {
        "Content-Type": "application/json",
        "Webhook-Id": event.id,
        "Webhook-Timestamp": str(at),
        "Webhook-Signature": signature(key, event.id, str(at), body),
    } | ({"Freehold-Thread": thread} if thread else {})
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(connect=10)) as http,
            http.post(url, data=body, headers=headers, allow_redirects=False) as reply,
        ):
            status = reply.status
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
        return "pending", "No connection could be made."
    except aiohttp.ClientError:
        return "uncertain", "The connection broke off."
    if status in (429, 503):
        return "pending", f"HTTP {status}"
    return "sent" if status < 300 else "failed" if status < 500 else "uncertain", f"HTTP {status}"


async def _run(words: list[str], *, over_ssh: bool) -> Outcome:
    process = await start_receiver(words)
    try:
        said = (await process.communicate())[1].decode(errors="replace")
    except asyncio.CancelledError:
        kill(process)
        raise
    if process.returncode == 0:
        return "sent", "The command took it."
    if over_ssh and process.returncode == _SSH_FAILED:
        return "pending" if any(sign in said for sign in _NOT_CONNECTED) else "uncertain", said
    killed = (process.returncode or 0) < 0
    return "uncertain" if killed else "failed", f"Exit code {process.returncode}. {said}"


def _recover(tx: sa.Connection) -> None:
    lost = {"status": "uncertain", "detail": "Freehold stopped while it was being sent."}
    tx.execute(deliveries.update().filter_by(status="sending").values(lost))


def _pending(tx: sa.Connection) -> set[str]:
    return set(tx.scalars(sa.select(deliveries.c.task_id).filter_by(status="pending")))


def _take_next(tx: sa.Connection, task_id: str) -> sa.Row[Any] | None:
    due = sa.select(deliveries, tasks.c.assignment).join(tasks).order_by(deliveries.c.id)
    event = tx.execute(due.where(tasks.c.id == task_id, deliveries.c.status == "pending")).first()
    if event:
        _note(tx, event.id, status="sending", attempts=event.attempts + 1)
    return event


def _note(tx: sa.Connection, delivery_id: str, **changes: Any) -> None:
    tx.execute(deliveries.update().filter_by(id=delivery_id), changes)
