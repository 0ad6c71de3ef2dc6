"""Work that nobody attends, and the notifications that tell of it."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from freehold.accounts import people
from freehold.automation.cli_agents.process import Installed
from freehold.automation.schedules import files
from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Check, CheckNote, Extra
from freehold.monitoring.checks.reaching import reach_port
from freehold.monitoring.checks.subject import CheckContext
from freehold.notifications.channels.apprise import Apprise
from freehold.notifications.channels.output import (
    Channel,
    ChatChannel,
    OutgoingMessage,
    Output,
    open_channels,
)
from freehold.policy.cedar import rules_of_schedule
from freehold.settings.channels import CHANNELS
from freehold.store.schema import new_id


def checks(subject: CheckContext) -> Iterator[Check]:
    settings = subject.settings
    for name in settings.programs:
        remedy = f"Install it, or set command in [programs.{name}]."
        yield Check(f"program {name}", partial(_program, subject, name), remedy)
    for name, path in files.paths_in(subject.home).items():
        yield Check(f"schedule {name}", partial(_schedule, subject, path), f"Correct {path}.")
    for name in settings.webhooks:
        remedy = f"Check the account and the secret of [webhooks.{name}]."
        yield Check(f"webhook {name}", partial(_webhook, subject, name), remedy)
    channels = open_channels(subject.home, settings, subject.vault)
    for service, channel in channels.items():
        if isinstance(channel, ChatChannel):
            remedy = f"See that {CHANNELS[service].title} is up, and check [{service}]."
            yield Check(service, partial(_bot, subject, service, channel), remedy)
    for name, output in settings.outputs.items():
        remedy = f"See that its service is up, and check [outputs.{name}]."
        arguments = subject, name, channels[output.service]
        sending = Extra("sends a message", partial(_send, *arguments))
        yield Check(f"output {name}", partial(_reach, *arguments), remedy, sending)


async def _account(subject: CheckContext, name: str) -> people.Account:
    return await subject.vault.database.read(people.named, name)


async def _program(subject: CheckContext, name: str) -> None:
    await asyncio.to_thread(Installed.find, subject.home, subject.settings.programs[name])
    raise CheckNote("it is installed. It was not run, since that costs money.")


async def _schedule(subject: CheckContext, path: Path) -> str:
    owner, definition = await asyncio.to_thread(files.read, path)
    await _account(subject, owner)
    await asyncio.to_thread(rules_of_schedule, definition.rules)
    if definition.agent not in await asyncio.to_thread(subject.agents):
        raise FreeholdError(f"There is no agent {definition.agent}.")
    if subject.app and (refused := subject.app.automation.files.problems.get(path.name)):
        raise FreeholdError(refused)
    return f"{definition.title}, for {owner}"


async def _webhook(subject: CheckContext, name: str) -> str:
    await _account(subject, (hook := subject.settings.webhooks[name]).account)
    await asyncio.to_thread(subject.vault.reveal, hook.secret, f"webhooks.{name}.secret")
    if not subject.address:
        raise CheckNote("its account and secret exist, and no server is running to listen for it.")
    return f"it listens at /hooks/webhooks/{name}"


async def _bot(subject: CheckContext, service: str, channel: ChatChannel) -> str:
    for name in subject.settings.bots[service].accounts.values():
        await _account(subject, name)
    return await channel.check_bot()


async def _output(subject: CheckContext, name: str) -> Output:
    table = subject.settings.outputs[name]
    return Output(name, table, await _account(subject, table.owner) if table.owner else None)


async def _reach(subject: CheckContext, name: str, channel: Channel) -> str:
    found = await channel.check(output := await _output(subject, name))
    if isinstance(channel, Apprise):
        if (server := channel.server(output)) is None:
            raise CheckNote(f"{found}. Only a test message can show that it works.")
        await reach_port(*server)
        return f"{found}, and its server takes connections"
    return found


async def _send(subject: CheckContext, name: str, channel: Channel) -> str:
    site, text = subject.settings.public_url or "", f"The output {name} works."
    message = OutgoingMessage(new_id(), site, "/inbox", "A test from Freehold", text)
    remark = await channel.send(await _output(subject, name), message)
    return f"a test message was sent. {remark}".strip()
