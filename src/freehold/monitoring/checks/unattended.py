"""Work that nobody attends, and the notifications that tell of it."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from freehold.accounts import people
from freehold.automation import schedule_files
from freehold.automation.courier import output_of
from freehold.automation.outputs.output import Message, Output
from freehold.automation.outputs.zulip import Bot, Zulip
from freehold.automation.programs.process import Installed
from freehold.monitoring.checks.check import Check, Extra
from freehold.monitoring.checks.subject import Subject
from freehold.store.schema import new_id


def checks(subject: Subject) -> Iterator[Check]:
    settings = subject.settings
    for name in settings.programs:
        remedy = f"Install it, or set command in [programs.{name}]."
        yield Check(f"program {name}", partial(_program, subject, name), remedy)
    for name, path in schedule_files.paths_in(subject.home).items():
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


async def _program(subject: Subject, name: str) -> str:
    await asyncio.to_thread(Installed.find, subject.home, subject.settings.programs[name])
    return "it is installed. It was not run, since that costs money."


async def _schedule(subject: Subject, path: Path) -> str:
    owner, definition = await asyncio.to_thread(schedule_files.read, path)
    await _account(subject, owner)
    return f"{definition.title}, for {owner}"


async def _webhook(subject: Subject, name: str) -> str:
    await _account(subject, (hook := subject.settings.webhooks[name]).account)
    await asyncio.to_thread(subject.vault.reveal, hook.secret, f"webhooks.{name}.secret")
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
    if isinstance(output := await _output(subject, name), Zulip):  # The bot has its own check.
        to = output.to
        return f"to the Zulip user {to[0]}" if isinstance(to, list) else f"to the channel {to}"
    return await output.check()


async def _send(subject: Subject, name: str) -> str:
    site, text = subject.settings.public_url or "", f"The output {name} works."
    message = Message(new_id(), site, "/inbox", "A test from Freehold", text)
    remark = await (await _output(subject, name)).send(message)
    return f"a test message was sent. {remark}".strip()
