"""Zulip: a channel's topic, or a direct message."""

import asyncio
import time
from dataclasses import dataclass

import aiohttp
import orjson

from freehold.accounts.people import Account, fold_name
from freehold.errors import FreeholdError
from freehold.ledger.events import Json
from freehold.notifications.channels import text
from freehold.notifications.channels.output import (
    Message,
    Output,
    RetryLater,
    request,
    require_success,
    seconds_in,
)
from freehold.settings.automation import ZulipSettings
from freehold.vault import Vault

# Past these, Zulip cuts a message or a topic and says nothing.
_CHARACTERS, _TOPIC = 10_000, 60
_DETAILS = 5000


@dataclass
class Bot:
    settings: ZulipSettings
    vault: Vault
    #: On the monotonic clock.
    _spent_until: float = 0

    def account_of(self, sender_id: int, address: str) -> str | None:
        known = {key.lower(): name for key, name in self.settings.accounts.items()}
        return known.get(str(sender_id)) or known.get(address.lower())

    def user_of(self, account: Account) -> int | str:
        for key, name in self.settings.accounts.items():
            if fold_name(name) == account.name:
                return int(key) if key.isdecimal() else key
        raise FreeholdError(f"zulip.accounts names no Zulip user for {account.name}.")

    async def post(self, form: Json) -> None:
        if (wait := self._spent_until - time.monotonic()) > 0:
            raise RetryLater("It waits its turn, within Zulip's limit.", wait)
        url = f"{self.settings.url}/api/v1/messages"
        async with request("POST", url, data=form, headers=await self._key()) as reply:
            if reply.headers.get("X-RateLimit-Remaining") == "0":
                reset = seconds_in(reply.headers.get("X-RateLimit-Reset"))
                self._spent_until = time.monotonic() + min(reset - time.time(), 60)
            await require_success(reply, 60)

    async def check(self) -> str:
        self.vault.reveal(self.settings.token, "zulip.token")
        async with request(
            "GET", f"{self.settings.url}/api/v1/users/me", headers=await self._key()
        ) as reply:
            await require_success(reply, 60)
        return f"it knows the bot {self.settings.email}"

    async def _key(self) -> dict[str, str]:
        key = await asyncio.to_thread(self.vault.reveal, self.settings.api_key, "zulip.api_key")
        return {"Authorization": aiohttp.encode_basic_auth(self.settings.email, key)}


@dataclass(frozen=True)
class Zulip(Output):
    bot: Bot
    #: A channel's name or id, or the people of a direct message.
    to: int | str | list[int | str]
    topic: str | None = None

    async def send(self, message: Message) -> str:
        form = {
            "content": self._content(message),
            "type": "direct",
            "to": orjson.dumps(self.to).decode(),
        }
        if not isinstance(self.to, list):
            topic = text.one_line(message.thread)[:_TOPIC] or "Freehold"
            form |= {
                "type": "stream",
                "to": str(self.to),
                "topic": topic if self.topic is None else self.topic,
            }
        await self.bot.post(form)
        return ""

    async def check(self) -> str:
        return await self.bot.check()

    def _content(self, message: Message) -> str:
        details = message.details and text.fenced(message.details)
        alone = isinstance(self.to, list) and len(self.to) == 1 and len(details) <= _DETAILS
        # After the #, a token reaches no server's log, and no preview.
        links = [
            f"[{label}]({message.site}/tap#{token})"
            for label, token in message.buttons.items()
            if alone
        ]
        links += [f"[Open in Freehold]({message.link})"] * bool(message.link)
        head = text.for_zulip(text.one_line(message.title)).replace("*", "")
        tail = [text.for_zulip(message.footer), details * alone, " · ".join(links)]
        room = _CHARACTERS - len(head) - sum(map(len, tail)) - 20
        said = text.for_zulip(message.text[:room])
        if len(said) > room or len(message.text) > room:
            # Only at the end of a word, so that no code span is left open.
            said = "".join(said[:room].rsplit(None, 1)[:-1]) + " …"
        return "\n\n".join(filter(None, [head and f"**{head}**", said, *tail]))
