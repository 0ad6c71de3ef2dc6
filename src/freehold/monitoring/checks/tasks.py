"""Check what tasks depend on: repositories, return addresses, and the accounts they use."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import aiohttp

from freehold.configuration.sections import Key
from freehold.errors import FreeholdError, NotFound
from freehold.monitoring.checks.check import Check, CheckNote
from freehold.monitoring.checks.context import CheckContext
from freehold.settings.tasks import ReturnSettings
from freehold.tasks import checkout
from freehold.tasks.returns import ssh_command, start_receiver
from freehold.tasks.service import task_account
from freehold.workspace.sandbox import kill

SECTIONS = ("repositories", "returns")

_SECONDS = 10


def checks(context: CheckContext) -> Iterator[Check]:
    settings = context.settings
    if settings.tasks.model_fields_set & {"agent", "accounts"}:
        yield Check("tasks", partial(_tasks, context), "Correct that name under [tasks].")
    for name in settings.repositories:
        remedy = f"Put the repository back, or correct path and revision in [repositories.{name}]."
        check = partial(Check, f"repository {name}", remedy=remedy, entry=Key("repositories", name))
        if context.is_trial:
            yield check(partial(_is_repository, context, name), field="path")
        yield check(partial(_repository, context, name), field="revision")
    for name in settings.returns:
        remedy = f"See that its receiver is there, and check [returns.{name}]."
        probe, entry = partial(_return_address, context, name), Key("returns", name)
        yield Check(f"return address {name}", probe, remedy, entry=entry, field="url")


async def _tasks(context: CheckContext) -> str:
    table = context.settings.tasks
    if table.agent not in await asyncio.to_thread(context.agents):
        raise FreeholdError(f"tasks.agent: there is no agent {table.agent}.")
    for name in table.accounts.values():
        await context.vault.database.read(task_account, name)
    return "the agent and the accounts that [tasks] names exist"


async def _is_repository(context: CheckContext, name: str) -> None:
    with suppress(NotFound):  # That is the fault of the revision.
        await _repository(context, name)


async def _repository(context: CheckContext, name: str) -> str:
    table = context.settings.repositories[name]
    path = await asyncio.to_thread(checkout.source_path, context.home, table.path)
    if not await asyncio.to_thread(path.is_dir):
        raise FreeholdError(f"There is no folder {path}.")
    commit = await checkout.resolve(path, name, table.revision)
    return f"{table.revision} is the commit {commit[:12]}"


async def _return_address(context: CheckContext, name: str) -> str:
    table = context.settings.returns[name]
    if table.url and table.secret:
        await asyncio.to_thread(context.vault.reveal, table.secret, f"returns.{name}.secret")
        return f"{await _reach_url(table.url)} answers. No event was sent"
    if table.command:
        if not shutil.which(program := table.command[0]):
            raise FreeholdError(f"There is no program {program} that Freehold can run.")
        raise CheckNote(f"{program} is installed. It was not run, as that would deliver an event.")
    return await _sign_in_over_ssh(context, table)


async def _reach_url(url: str) -> str:
    """Send OPTIONS and return the host. A webhook can act on any GET, and HEAD runs its code."""
    host = urlsplit(url).netloc
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS)) as http,
            http.options(url, allow_redirects=False) as reply,
        ):
            status = reply.status
    except (aiohttp.ClientError, TimeoutError) as error:
        raise FreeholdError(f"{host} cannot be reached: {type(error).__name__}.") from error
    if status >= 500 and status != 501:  # With 501 it only says that it does not know OPTIONS.
        raise FreeholdError(f"{host} answered HTTP {status}.")
    return host


async def _sign_in_over_ssh(context: CheckContext, table: ReturnSettings) -> str:
    """Check that ssh can sign in. With -N it runs no command, so the receiver gets no event."""
    process = await start_receiver(ssh_command(context.home, table, "-N", "-o", "LogLevel=VERBOSE"))
    assert process.stderr
    last = "ssh ended without a word."
    try:
        async for line in process.stderr:
            if line.startswith(b"Authenticated to "):
                return f"{table.ssh} accepts the key. No event was sent"
            last = line.decode(errors="replace").strip() or last
    finally:
        if process.returncode is None:
            kill(process)
        await process.wait()
    raise FreeholdError(last)
