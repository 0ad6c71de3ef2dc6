"""Check command-line agents, schedule files, webhooks, bots and outputs."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from freehold.accounts import people
from freehold.automation.cli_agents.process import InstalledProgram, mounted_paths
from freehold.automation.cli_agents.service import check_model, check_mounts
from freehold.automation.schedules import files
from freehold.configuration.sections import Key
from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Check, CheckNote, ThoroughProbe
from freehold.monitoring.checks.context import CheckContext
from freehold.notifications.channels import base
from freehold.notifications.channels.apprise import Apprise
from freehold.policy.cedar import rules_of_schedule
from freehold.settings.channels import CHANNELS, CHAT_SERVICES
from freehold.store.schema import new_id

SECTIONS = ("outputs", "programs", *CHAT_SERVICES)

_SECONDS = 10


def checks(context: CheckContext) -> Iterator[Check]:
    settings = context.settings
    for name in settings.programs:
        remedy = f"Install it, or set command in [programs.{name}]."
        check = partial(Check, f"program {name}", remedy=remedy, entry=Key("programs", name))
        if context.is_trial:
            yield check(partial(asyncio.to_thread, check_model, settings, name), field="model")
            yield check(partial(asyncio.to_thread, _mounts, context, name), field="mounts")
        yield check(partial(_program, context, name), field="kind")
    for name, path in files.paths_in(context.home).items():
        yield Check(f"schedule {name}", partial(_schedule, context, path), f"Correct {path}.")
    for name in settings.webhooks:
        remedy = f"Check the account and the secret of [webhooks.{name}]."
        yield Check(f"webhook {name}", partial(_webhook, context, name), remedy)
    channels = base.open_channels(context.home, settings, context.vault)
    for service, channel in channels.items():
        if isinstance(channel, base.ChatChannel):
            remedy = f"See that {CHANNELS[service].title} is up, and check [{service}]."
            probe, entry = partial(_bot, context, service, channel), Key(service)
            yield Check(service, probe, remedy, entry=entry, field="url", secret_field="api_key")
    for name, output in settings.outputs.items():
        remedy = f"See that its service is up, and check [outputs.{name}]."
        arguments = context, name, channels[output.service]
        sending = ThoroughProbe("sends a message", partial(_send, *arguments))
        yield Check(
            f"output {name}",
            partial(_reach, *arguments),
            remedy,
            sending,
            entry=Key("outputs", name),
            field=(CHANNELS[output.service].required or ("service",))[-1],
            secret_field="token" if "token" in CHANNELS[output.service].optional else "",
        )


async def _account(context: CheckContext, name: str) -> people.Account:
    return await context.vault.database.read(people.named, name)


def _mounts(context: CheckContext, name: str) -> None:
    check_mounts(context.home, context.settings, name)
    mounted_paths(context.home, context.settings.programs[name])


async def _program(context: CheckContext, name: str) -> None:
    await asyncio.to_thread(InstalledProgram.find, context.home, context.settings.programs[name])
    raise CheckNote("it is installed. It was not run, since that costs money.")


async def _schedule(context: CheckContext, path: Path) -> str:
    owner, definition = await asyncio.to_thread(files.read, path)
    await _account(context, owner)
    await asyncio.to_thread(rules_of_schedule, definition.rules)
    if definition.agent not in await asyncio.to_thread(context.agents):
        raise FreeholdError(f"There is no agent {definition.agent}.")
    if context.app and (refused := context.app.automation.files.problems.get(path.name)):
        raise FreeholdError(refused)
    return f"{definition.title}, for {owner}"


async def _webhook(context: CheckContext, name: str) -> str:
    hook = context.settings.webhooks[name]
    await _account(context, hook.account)
    await asyncio.to_thread(context.vault.reveal, hook.secret, f"webhooks.{name}.secret")
    if not context.address:
        raise CheckNote("its account and secret exist, and no server is running to listen for it.")
    return f"it listens at /hooks/webhooks/{name}"


async def _bot(context: CheckContext, service: str, channel: base.ChatChannel) -> str:
    for name in context.settings.bots[service].accounts.values():
        await _account(context, name)
    return await channel.check_bot()


async def _output(context: CheckContext, name: str) -> base.Output:
    table = context.settings.outputs[name]
    return base.Output(name, table, await _account(context, table.owner) if table.owner else None)


async def _reach(context: CheckContext, name: str, channel: base.Channel) -> str:
    output = await _output(context, name)
    found = await channel.check(output)
    if not isinstance(channel, Apprise):
        return found
    if (server := channel.server(output)) is None:
        raise CheckNote(f"{found}. Only a test message can show that it works.")
    host, port = server
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), _SECONDS)
    except OSError as error:
        raise FreeholdError(f"{host} takes no connection on port {port}.") from error
    writer.close()
    return f"{found}, and its server takes connections"


async def _send(context: CheckContext, name: str, channel: base.Channel) -> str:
    site, text = context.settings.public_url or "", f"The output {name} works."
    message = base.OutgoingMessage(new_id(), site, "/inbox", "A test from Freehold", text)
    remark = await channel.send(await _output(context, name), message)
    return f"a test message was sent. {remark}".strip()
