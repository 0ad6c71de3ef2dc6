"""Zulip: send to a channel's topic or as a direct message, and read the bot's outgoing webhook."""

import asyncio
import hmac
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import aiohttp
import orjson
from pydantic import BaseModel, Field, ValidationError

from freehold.accounts.people import fold_name
from freehold.errors import FreeholdError, Invalid, Unauthenticated, describe
from freehold.ledger.events import Json
from freehold.models.apis.decoding import json_or_none
from freehold.notifications.channels import base, text
from freehold.settings import Settings
from freehold.vault import Vault

# Past these lengths, Zulip silently cuts a message or a topic.
_MAX_CHARACTERS, _MAX_TOPIC = 10_000, 60
_MAX_DETAILS = 5000
_MARKUP = re.compile(r"[@\[\]<#/]\S|\S[@\[\]/]|[\[\]]|\w\.[^\W\d]{2}|\$\$|~~~")

#: A message goes to a channel, by its name or id, or to the people of a direct conversation.
Recipient = int | str | list[int | str]


class _Posted(BaseModel):
    id: int
    sender_id: int
    sender_email: str = ""
    type: str
    stream_id: int = 0
    subject: str = ""
    display_recipient: str | list[dict[str, Any]] = ""


class _WebhookCall(BaseModel):
    data: str
    bot_email: str = ""
    bot_full_name: Annotated[str, Field(max_length=200)] = ""
    message: _Posted

    def conversation(self) -> Json:
        posted, recipient = self.message, self.message.display_recipient
        sender = {"sender": posted.sender_id}
        if posted.type == "stream":
            return sender | {
                "stream": posted.stream_id,
                "channel": recipient,
                "topic": posted.subject,
            }
        everyone = recipient if isinstance(recipient, list) else []
        ids = [user.get("id") for user in everyone if user.get("email") != self.bot_email]
        users = {posted.sender_id, *(user_id for user_id in ids if isinstance(user_id, int))}
        return sender | {"users": sorted(users)}


class Zulip(base.ChatChannel):
    def __init__(self, home: Path, settings: Settings, vault: Vault) -> None:
        super().__init__(home, settings, vault)
        assert settings.zulip
        self._bot = settings.zulip
        #: The bot has used up its rate limit until this time on the monotonic clock.
        self._limited_until = 0.0

    async def send(self, output: base.Output, message: base.OutgoingMessage) -> str:
        return await self._post(self._recipient(output), output.settings.topic, message)

    async def reply(
        self, conversation: Json, message: base.OutgoingMessage, *, privately: bool
    ) -> str:
        if privately:
            return await self._post([conversation["sender"]], None, message)
        to = conversation.get("users") or conversation["stream"]
        return await self._post(to, conversation.get("topic"), message)

    async def check(self, output: base.Output) -> str:
        to = self._recipient(output)
        name = f"the user {to[0]}" if isinstance(to, list) else to
        return f"{await self.check_bot()}, which writes to {name}"

    async def check_bot(self) -> str:
        self.vault.reveal(self._bot.token, "zulip.token")
        url = f"{self._bot.url}/api/v1/users/me"
        async with base.request("GET", url, headers=await self._authorization()) as reply:
            await base.require_success(reply, 60)
        return f"it knows the bot {self._bot.email}"

    def parse(self, headers: Mapping[str, str], body: bytes, token: str) -> base.IncomingMessage:
        fields = json_or_none(body)
        given = str(fields.get("token")) if isinstance(fields, dict) else ""
        if not hmac.compare_digest(token.encode(), given.encode()):
            raise Unauthenticated("That is not the token of this bot.")
        try:
            call = _WebhookCall.model_validate(fields)
        except ValidationError as error:
            raise Invalid(f"{describe(error.errors())}.") from error
        posted, accounts = call.message, {key.lower(): n for key, n in self._bot.accounts.items()}
        account = accounts.get(str(posted.sender_id)) or accounts.get(posted.sender_email.lower())
        mention = rf"@_?\*\*{re.escape(call.bot_full_name)}(\|\d+)?\*\*[,:]?"
        words = re.sub(mention, "", call.data).strip()
        return base.IncomingMessage(str(posted.id), account, words, call.conversation())

    def respond(self, refusal: str | None) -> Json:
        return {"content": refusal} if refusal else {"response_not_required": True}

    def _recipient(self, output: base.Output) -> Recipient:
        if output.settings.channel:
            return output.settings.channel
        assert output.account
        for user, name in self._bot.accounts.items():
            if fold_name(name) == output.account.name:
                return [int(user) if user.isdecimal() else user]
        raise FreeholdError(f"zulip.accounts names no Zulip user for {output.account.name}.")

    async def _post(self, to: Recipient, topic: str | None, message: base.OutgoingMessage) -> str:
        if (wait := self._limited_until - time.monotonic()) > 0:
            raise base.RetryLater("It waits its turn, within Zulip's limit.", wait)
        form = {"content": _content(message, is_private=isinstance(to, list) and len(to) == 1)}
        if isinstance(to, list):
            form |= {"type": "direct", "to": orjson.dumps(to).decode()}
        else:
            if topic is None:
                topic = text.one_line(message.thread)[:_MAX_TOPIC] or "Freehold"
            form |= {"type": "stream", "to": str(to), "topic": topic}
        url = f"{self._bot.url}/api/v1/messages"
        async with base.request(
            "POST", url, data=form, headers=await self._authorization()
        ) as reply:
            if reply.headers.get("X-RateLimit-Remaining") == "0":
                reset = base.seconds_in(reply.headers.get("X-RateLimit-Reset"))
                self._limited_until = time.monotonic() + min(reset - time.time(), 60)
            await base.require_success(reply, 60)
        return ""

    async def _authorization(self) -> dict[str, str]:
        key = await asyncio.to_thread(self.vault.reveal, self._bot.api_key, "zulip.api_key")
        return {"Authorization": aiohttp.encode_basic_auth(self._bot.email, key)}


def escape(words: str) -> str:
    """Put each word with markup in a code span, since Zulip has no escape character."""

    def as_code(word: re.Match[str]) -> str:
        return f"`{text.without_mentions(word[0])}`" if _MARKUP.search(word[0]) else word[0]

    return text.WORD.sub(as_code, text.visible(words).replace("`", "'"))


def _fenced(words: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", words))])
    return f"{fence}text\n{text.visible(words)}\n{fence}"


def _content(message: base.OutgoingMessage, *, is_private: bool) -> str:
    details, buttons = message.details and _fenced(message.details), message.buttons
    if not is_private or len(details) > _MAX_DETAILS:
        details, buttons = "", {}
    # After the #, a token reaches no server's log, and no preview.
    links = [f"[{label}]({message.site}/tap#{token})" for label, token in buttons.items()]
    if message.link:
        links.append(f"[Open in Freehold]({message.link})")
    title = escape(text.one_line(message.title)).replace("*", "")
    tail = [escape(message.footer), details, " · ".join(links)]
    room = _MAX_CHARACTERS - len(title) - sum(map(len, tail)) - 20
    body = escape(message.text[:room])
    if len(body) > room or len(message.text) > room:
        # Cut at the end of a word, so that no code span is left open.
        body = "".join(body[:room].rsplit(None, 1)[:-1]) + " …"
    return "\n\n".join(filter(None, [title and f"**{title}**", body, *tail]))
