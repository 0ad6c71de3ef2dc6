"""ntfy, with buttons where the topic is closed to strangers."""

import asyncio
import time
from dataclasses import dataclass

import orjson

from freehold.accounts.throttle import Throttle
from freehold.errors import TooMany, Unanswered
from freehold.ledger.events import Json
from freehold.notifications.channels import text
from freehold.notifications.channels.output import (
    Message,
    Output,
    RetryLater,
    Unreachable,
    request,
    require_success,
)
from freehold.settings.automation import OutputSettings
from freehold.vault import Vault

OPEN_TOPIC = "Anyone can read this topic, so it gets no buttons or arguments."

# A longer message would become an attachment.
_MESSAGE_BYTES, _DETAIL_BYTES, _REQUEST_BYTES = 3500, 2500, 8000
_SECONDS_EACH, _PACE_SECONDS = 5, 300
_BELIEVED_SECONDS = 60
_DAILY_QUOTA = "42908"


def new_pace() -> Throttle:
    return Throttle(_PACE_SECONDS, "")


@dataclass
class Ntfy(Output):
    repeatable = True

    name: str
    settings: OutputSettings
    vault: Vault
    #: Shared by every topic.
    pace: Throttle
    _closed_until: float = 0

    async def send(self, message: Message) -> str:
        try:
            self.pace.take(self.settings.url or "", self.settings.burst)
        except TooMany as error:
            raise RetryLater("It waits its turn, within ntfy's limit.", error.retry_after) from None
        personal = bool(self.settings.owner and (message.details or message.buttons))
        # Twice, since ntfy can take it for the owner's, if they ask in the same instant.
        is_open = personal and await self.is_open() and await self.is_open()
        alone = personal and not is_open and len(message.details.encode()) <= _DETAIL_BYTES
        room = _MESSAGE_BYTES
        # JSON's escapes count towards the limit on a request.
        while len(body := orjson.dumps(self._body(message, alone, room))) > _REQUEST_BYTES:
            alone, room = alone and room > _DETAIL_BYTES, room * 3 // 4
        await self._post(body)
        return OPEN_TOPIC * is_open

    async def check(self) -> str:
        is_open = await self.is_open()
        if self.settings.token:
            # Unlike a topic's /auth, this needs no right to read.
            async with request(
                "GET", f"{self.settings.url}/v1/account", headers=await self._key()
            ) as reply:
                await require_success(reply, _SECONDS_EACH)
        return OPEN_TOPIC if is_open and self.settings.owner else "ntfy answered."

    async def is_open(self) -> bool:
        """Whoever can read a button can press it. So ask, with no key, whether strangers can."""
        if time.monotonic() < self._closed_until:  # Asking counts towards ntfy's limit too.
            return False
        try:
            async with request("GET", f"{self.settings.url}/{self.settings.topic}/auth") as reply:
                if reply.status == 429 or reply.status >= 500:
                    await require_success(reply, _SECONDS_EACH)
                closed = reply.status in (401, 403)
        except Unanswered as error:
            raise Unreachable(str(error)) from error
        self._closed_until = time.monotonic() + _BELIEVED_SECONDS * closed
        return not closed

    async def _post(self, body: bytes, *, again: bool = True) -> None:
        try:
            async with request(
                "POST", f"{self.settings.url}/", data=body, headers=await self._key()
            ) as reply:
                # ntfy can overlook a key, if a request with none comes from here at that moment.
                if reply.status == 403 and again:
                    return await self._post(body, again=False)
                return await require_success(reply, _SECONDS_EACH)
        except RetryLater as error:
            if error.seconds and _DAILY_QUOTA in str(error):
                error.seconds = 3600
            raise

    async def _key(self) -> dict[str, str]:
        if not (secret := self.settings.token):
            return {}
        token = await asyncio.to_thread(self.vault.reveal, secret, f"outputs.{self.name}.token")
        return {"Authorization": f"Bearer {token}"}

    def _body(self, message: Message, alone: bool, room: int) -> Json:
        kept = "\n\n".join(
            filter(None, [text.plain(message.footer), text.visible(message.details) * alone])
        )
        said = text.cut(text.plain(message.text[:room]), room - len(kept.encode()))
        actions: list[Json] = [
            {
                "action": "http",
                "label": label,
                "url": f"{message.site}/hooks/tap",
                "body": token,
                "clear": True,
            }
            for label, token in message.buttons.items()
            if alone
        ]
        if message.link and len(actions) < 3:
            actions.append({"action": "view", "label": "Open", "url": message.link})
        return {
            "topic": self.settings.topic,
            # A phone shows one notification for each of these, however often it is sent.
            "sequence_id": message.id,
            "title": text.cut(text.plain(text.one_line(message.title)), 250) or "Freehold",
            "message": "\n\n".join(filter(None, [said, kept])) or "Open Freehold to read it.",
            "priority": 4 if message.urgent else 3,
            "click": message.link,
            "actions": actions,
        }
