"""ntfy, with buttons where the topic is closed to strangers."""

import asyncio
import time
from pathlib import Path

import orjson

from freehold.accounts.throttle import Throttle
from freehold.errors import FreeholdError, TooMany, Unanswered
from freehold.ledger.events import Json
from freehold.notifications.channels import base, text
from freehold.settings import Settings
from freehold.vault import Vault

OPEN_TOPIC = "Anyone can read this topic, so it gets no buttons or arguments."

# A longer message would become an attachment.
_MESSAGE_BYTES, _DETAIL_BYTES, _REQUEST_BYTES = 3500, 2500, 8000
_SECONDS_EACH, _PACE_SECONDS = 5, 300
_CLOSED_CACHE_SECONDS = 60
_DAILY_QUOTA = "42908"


class Ntfy(base.Channel):
    repeatable = True

    def __init__(self, home: Path, settings: Settings, vault: Vault) -> None:
        super().__init__(home, settings, vault)
        self._throttle = Throttle(_PACE_SECONDS, "")
        #: For each output, its topic is taken to be closed until this monotonic time.
        self._closed_until: dict[str, float] = {}

    async def send(self, output: base.Output, message: base.OutgoingMessage) -> str:
        try:
            self._throttle.take(output.settings.url or "", output.settings.burst)
        except TooMany as error:
            raise base.RetryLater(
                "It waits its turn, within ntfy's limit.", error.retry_after
            ) from None
        personal = bool(output.settings.owner and (message.details or message.buttons))
        # Ask twice, since ntfy can take the question for the owner's if both come at one instant.
        is_open = personal and await self._is_open(output) and await self._is_open(output)
        detailed = personal and not is_open and len(message.details.encode()) <= _DETAIL_BYTES
        room = _MESSAGE_BYTES
        # JSON's escapes count towards the limit on a request.
        while len(body := orjson.dumps(_body(output, message, detailed, room))) > _REQUEST_BYTES:
            detailed, room = detailed and room > _DETAIL_BYTES, room * 3 // 4
        try:
            await self._post(output, body)
        except base.RetryLater as error:
            if error.seconds and _DAILY_QUOTA in str(error):
                error.seconds = 3600
            raise
        return OPEN_TOPIC if is_open else ""

    async def check(self, output: base.Output) -> str:
        is_open = await self._is_open(output, must_be_ntfy=True)
        if output.settings.token:
            # Unlike a topic's /auth, this needs no right to read.
            url = f"{output.settings.url}/v1/account"
            async with base.request("GET", url, headers=await self._authorization(output)) as reply:
                await base.require_success(reply, _SECONDS_EACH)
        return OPEN_TOPIC if is_open and output.settings.owner else "ntfy answered."

    async def _is_open(self, output: base.Output, *, must_be_ntfy: bool = False) -> bool:
        """Ask with no key whether strangers can read the topic, and so could press its buttons."""
        if time.monotonic() < self._closed_until.get(output.name, 0):
            return False  # Asking counts towards ntfy's limit too.
        url = f"{output.settings.url}/{output.settings.topic}/auth"
        try:
            async with base.request("GET", url) as reply:
                if reply.status == 429 or reply.status >= 500:
                    await base.require_success(reply, _SECONDS_EACH)
                closed = reply.status in (401, 403)
                if must_be_ntfy and not closed and reply.content_type != "application/json":
                    raise FreeholdError(f"It did not answer as ntfy does (HTTP {reply.status}).")
        except Unanswered as error:
            raise base.Unreachable(str(error)) from error
        if closed:
            self._closed_until[output.name] = time.monotonic() + _CLOSED_CACHE_SECONDS
        return not closed

    async def _post(self, output: base.Output, body: bytes, *, retry: bool = True) -> None:
        url, headers = f"{output.settings.url}/", await self._authorization(output)
        async with base.request("POST", url, data=body, headers=headers) as reply:
            # ntfy can overlook a key, if a request with none comes from here at that moment.
            if reply.status == 403 and retry:
                await self._post(output, body, retry=False)
            else:
                await base.require_success(reply, _SECONDS_EACH)

    async def _authorization(self, output: base.Output) -> dict[str, str]:
        if not (secret := output.settings.token):
            return {}
        token = await asyncio.to_thread(self.vault.reveal, secret, f"outputs.{output.name}.token")
        return {"Authorization": f"Bearer {token}"}


def _body(output: base.Output, message: base.OutgoingMessage, detailed: bool, room: int) -> Json:
    details, buttons = (message.details, message.buttons) if detailed else ("", {})
    tail = "\n\n".join(filter(None, [text.plain(message.footer), text.visible(details)]))
    body = text.cut(text.plain(message.text[:room]), room - len(tail.encode()))
    url = f"{message.site}/hooks/tap"
    actions: list[Json] = [
        {"action": "http", "label": label, "url": url, "body": token, "clear": True}
        for label, token in buttons.items()
    ]
    if message.link and len(actions) < 3:
        actions.append({"action": "view", "label": "Open", "url": message.link})
    return {
        "topic": output.settings.topic,
        # A phone shows one notification for each sequence id, however often it is sent.
        "sequence_id": message.id,
        "title": text.cut(text.plain(text.one_line(message.title)), 250) or "Freehold",
        "message": "\n\n".join(filter(None, [body, tail])) or "Open Freehold to read it.",
        "priority": 4 if message.urgent else 3,
        "click": message.link,
        "actions": actions,
    }
