"""The doctor's checks of unattended work. None of them sends a message."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

from freehold.accounts import people
from freehold.automation import schedule_files
from freehold.automation.courier import output_of
from freehold.automation.outputs.zulip import Bot
from freehold.automation.programs.process import Installed
from freehold.settings import Settings
from freehold.vault import Vault

Check = Callable[[], Awaitable[str | None]]


def checks(home: Path, settings: Settings, vault: Vault) -> Iterator[tuple[str, Check]]:
    async def account(name: str | None) -> None:
        if name:
            await vault.database.read(people.named, name)

    async def schedule(path: Path) -> str:
        owner, definition = schedule_files.read(path)
        await account(owner)
        return f"{definition.title}, for {owner}"

    async def webhook(name: str) -> str:
        await account((hook := settings.webhooks[name]).account)
        vault.reveal(hook.secret, f"webhooks.{name}.secret")
        return f"it listens at /hooks/webhooks/{name}"

    async def output(name: str) -> str:
        await account((table := settings.outputs[name]).owner)
        if table.channel:
            return f"to the channel {table.channel}"
        if table.service == "zulip" and settings.zulip:
            owner = await vault.database.read(people.named, table.owner or "")
            return f"to the Zulip user {Bot(settings.zulip, vault).user_of(owner)}"
        return await output_of(home, name, table, vault).check()

    async def zulip(bot: Bot) -> str:
        for name in bot.settings.accounts.values():
            await account(name)
        return await bot.check()

    async def program(name: str) -> str:
        Installed.find(home, settings.programs[name])
        return "it is installed. It was not run, since that costs money."

    yield from ((f"program {name}", partial(program, name)) for name in settings.programs)
    for name, path in schedule_files.paths_in(home).items():
        yield f"schedule {name}", partial(schedule, path)
    yield from ((f"webhook {name}", partial(webhook, name)) for name in settings.webhooks)
    if settings.zulip:
        yield "zulip", partial(zulip, Bot(settings.zulip, vault))
    yield from ((f"output {name}", partial(output, name)) for name in settings.outputs)
