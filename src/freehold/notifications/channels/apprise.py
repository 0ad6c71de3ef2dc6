"""Pushover, mail and the other services that Apprise knows."""

import asyncio
import logging
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from freehold.errors import FreeholdError
from freehold.ledger.events import Json
from freehold.notifications.channels import text
from freehold.notifications.channels.output import Message, Output, RetryLater, Unreachable
from freehold.settings.values import Secret
from freehold.vault import Vault

if TYPE_CHECKING:
    import apprise

# Apprise gives a service's status only in the words of a warning.
_STATUS = re.compile(r"error=(\d{3})\b")

logging.getLogger("apprise").propagate = False


@dataclass
class Apprise(Output):
    name: str
    address: Secret
    vault: Vault

    async def send(self, message: Message) -> str:
        await asyncio.to_thread(self._send, message)
        return ""

    async def check(self) -> str:
        return f"Apprise knows it as {self._services('')[0].service_name}"

    def server(self) -> tuple[str, int] | None:
        """Return the host and port of its server, where its address gives them."""
        service: Any = self._services("")[0]
        host = getattr(service, "smtp_host", None) or service.host
        return (host, service.port) if service.port and "host" in service.template_tokens else None

    def _services(self, site: str) -> "apprise.Apprise":
        import apprise  # With its plug-ins, it takes a second.

        key = f"outputs.{self.name}.address"
        named: Json = {"app_id": "Freehold", "app_desc": "Freehold", "app_url": site}
        asset = apprise.AppriseAsset(
            **named, image_url_mask="", image_url_logo="", async_mode=False
        )
        services = apprise.Apprise(asset=asset)
        if not services.add(self.vault.reveal(self.address, key)) or len(services) != 1:
            raise FreeholdError(f"{key}: it must be one address that Apprise knows.")
        return services

    def _send(self, message: Message) -> None:
        services = self._services(message.site)
        title = text.plain(text.one_line(message.title))[:200]
        kept = "\n\n".join(filter(None, [text.plain(message.footer), message.link]))
        room = (
            services[0].body_maxlen
            - len(kept)
            - 4
            - (0 if services[0].title_maxlen else len(title))
        )
        said = text.cut(text.plain(message.text[:room]), room)
        result = services.notify(f"{said}\n\n{kept}".strip(), title, body_format="text")
        if result:
            return
        warned = " ".join(entry.message for entry in result.logs()) or "Apprise could not send it."
        if not (found := _STATUS.search(warned)):
            raise Unreachable(warned)
        if (status := int(found[1])) == 429:
            raise RetryLater(warned, 300)
        raise (RetryLater if status >= 500 else FreeholdError)(warned)
