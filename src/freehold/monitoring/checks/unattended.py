"""Work that nobody attends, and the notifications that tell of it."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from freehold.accounts import people
from freehold.automation.cli_agents.process import Installed
from freehold.automation.courier import output_of
from freehold.automation.schedules import files
from freehold.errors import FreeholdError
from freehold.monitoring.checks.check import Check, Extra, Note
from freehold.monitoring.checks.reaching import reach_port
from freehold.monitoring.checks.subject import Subject
from freehold.notifications.channels.apprise import Apprise
from freehold.notifications.channels.output import Message, Output
from freehold.notifications.channels.zulip import Bot, Zulip
from freehold.policy.cedar import rules_of_schedule
from freehold.store.schema import new_id


def checks(subject: Subject) -> Iterator[Check]:
    settings = subject.settings
    for name in settings.programs:
        remedy = f"Install it, or set command in [programs.{name}]."
        yield Check(f"program {name}", partial(_program, subject, name), remedy)
    for name, path in files.paths_in(subject.home).items():
        yield Check(f"schedule {name}", partial(_schedule, subject, path), f"Correct {path}.")
    for name in settings.webhooks:
        remedy = f"Check the account and the secret of [webhooks.{name}]."
        yield Check(f"webhook {name}", partial(_webhook, subject, name), remedy)
    if settings.zulip:
        remedy = "See that Zulip is up, and check [zulip]."
        yield Check("zulip", partial(_zulip, subject, Bot(settings.zulip, subject.vault)), remedy)
    for name in settings.outputs:
        remedy = f"See that its service is up, and check [outputs.{name}]."
        sending = Extra("sends a message", partial(_send, subject, name))
        yield Check(f"output {name}", partial(_reach, subject, name), remedy, sending)


async def _account(subject: Subject, name: str) -> people.Account:
    return await subject.vault.database.read(people.named, name)


async def _program(subject: Subject, name: str) -> None:
    await asyncio.to_thread(Installed.find, subject.home, subject.settings.programs[name])
    raise Note("it is installed. It was not run, since that costs money.")


async def _schedule(subject: Subject, path: Path) -> str:
    owner, definition = await asyncio.to_thread(files.read, path)
    await _account(subject, owner)
    await asyncio.to_thread(rules_of_schedule, definition.rules)
    if definition.agent not in await asyncio.to_thread(subject.agents):
        raise FreeholdError(f"There is no agent {definition.agent}.")
    if subject.app and (refused := subject.app.automation.files.problems.get(path.name)):
        raise FreeholdError(refused)
    return f"{definition.title}, for {owner}"


async def _webhook(subject: Subject, name: str) -> str:
    await _account(subject, (hook := subject.settings.webhooks[name]).account)
    await asyncio.to_thread(subject.vault.reveal, hook.secret, f"webhooks.{name}.secret")
    if not subject.address:
        raise Note("its account and secret exist, and no server is running to listen for it.")
    return f"it listens at /hooks/webhooks/{name}"


async def _zulip(subject: Subject, bot: Bot) -> str:
    for name in bot.settings.accounts.values():
        await _account(subject, name)
    return await bot.check()


async def _output(subject: Subject, name: str) -> Output:
    settings, table = subject.settings, subject.settings.outputs[name]
    if table.owner:
        await _account(subject, table.owner)
    if table.service == "zulip" and settings.zulip:
        bot = Bot(settings.zulip, subject.vault)
        if table.channel:
            return Zulip(bot, table.channel, table.topic)
        return Zulip(bot, [bot.user_of(await _account(subject, table.owner or ""))])
    return output_of(subject.home, name, table, subject.vault)


async def _reach(subject: Subject, name: str) -> str:
    found = await (output := await _output(subject, name)).check()
    if isinstance(output, Zulip):
        to = f"the user {output.to[0]}" if isinstance(output.to, list) else output.to
        return f"{found}, which writes to {to}"
    if isinstance(output, Apprise):
        if (server := output.server()) is None:
            raise Note(f"{found}. Only a test message can show that it works.")
        await reach_port(*server)
        return f"{found}, and its server takes connections"
    return found


async def _send(subject: Subject, name: str) -> str:
    site, text = subject.settings.public_url or "", f"The output {name} works."
    message = Message(new_id(), site, "/inbox", "A test from Freehold", text)
    remark = await (await _output(subject, name)).send(message)
    return f"a test message was sent. {remark}".strip()
