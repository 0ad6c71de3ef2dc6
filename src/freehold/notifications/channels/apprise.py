"""Pushover, mail and the other services that Apprise knows."""

import asyncio
import logging
import re
from typing import TYPE_CHECKING, Any

from freehold.configuration import secrets
from freehold.errors import FreeholdError
from freehold.ledger.events import Json
from freehold.notifications.channels import base, text

if TYPE_CHECKING:
    import apprise

# Apprise gives a service's status only in the words of a warning.
_STATUS = re.compile(r"error=(\d{3})\b")

#: These act on Freehold's own machine, so an address from the page may not use them.
_LOCAL = {"blink1", "dbus", "gio", "glib", "gnome", "kde", "macosx", "qt", "syslog", "windows"}
#: The options that an address from the page may have. Some of the others name a file to read.
_PAGE_OPTIONS = {
    *("avatar", "bcc", "cc", "channel", "cto", "emojis", "expire", "footer", "format", "from"),
    *("image", "method", "mode", "name", "overflow", "pass", "port", "preview", "priority"),
    *("region", "reply", "retry", "rto", "silent", "smtp", "sound", "tags", "thread", "to"),
    *("token", "topic", "user", "verify"),
}

logging.getLogger("apprise").propagate = False


class Apprise(base.Channel):
    async def send(self, output: base.Output, message: base.OutgoingMessage) -> str:
        await asyncio.to_thread(self._send, output, message)
        return ""

    async def check(self, output: base.Output) -> str:
        return f"Apprise knows it as {self._services(output, '')[0].service_name}"

    def server(self, output: base.Output) -> tuple[str, int] | None:
        """Return the host and port of the output's server, if its address gives them."""
        service: Any = self._services(output, "")[0]
        host = getattr(service, "smtp_host", None) or service.host
        return (host, service.port) if service.port and "host" in service.template_tokens else None

    def _services(self, output: base.Output, site: str) -> "apprise.Apprise":
        import apprise  # Importing it with its plug-ins takes a second.

        assert output.settings.address
        key = f"outputs.{output.name}.address"
        named: Json = {"app_id": "Freehold", "app_desc": "Freehold", "app_url": site}
        asset = apprise.AppriseAsset(
            **named, image_url_mask="", image_url_logo="", async_mode=False
        )
        services = apprise.Apprise(asset=asset)
        address = self.vault.reveal(output.settings.address, key)
        if (output.settings.address.stored or "").startswith(secrets.PREFIX):
            _require_harmless(address)
        if not services.add(address) or len(services) != 1:
            raise FreeholdError(f"{key}: it must be one address that Apprise knows.")
        return services

    def _send(self, output: base.Output, message: base.OutgoingMessage) -> None:
        services = self._services(output, message.site)
        title = text.plain(text.one_line(message.title))[:200]
        footer = "\n\n".join(filter(None, [text.plain(message.footer), message.link]))
        room = services[0].body_maxlen - len(footer) - 4
        if not services[0].title_maxlen:  # Apprise then puts the title in the body.
            room -= len(title)
        body = text.cut(text.plain(message.text[:room]), room)
        result = services.notify(f"{body}\n\n{footer}".strip(), title, body_format="text")
        if result:
            return
        reason = " ".join(entry.message for entry in result.logs()) or "Apprise could not send it."
        if not (found := _STATUS.search(reason)):
            raise base.Unreachable(reason)
        if (status := int(found[1])) == 429:
            raise base.RetryLater(reason, 300)
        raise base.RetryLater(reason) if status >= 500 else FreeholdError(reason)


def _require_harmless(address: str) -> None:
    schemes = re.findall(r"(\w+)://", address.lower())
    # A name that begins with + - or : is a header or a parameter for the service itself.
    options = re.findall(r"[?&;](?![-+:]\w)([^=?&;]*)=", address.lower())
    if not _LOCAL.isdisjoint(schemes) or not _PAGE_OPTIONS.issuperset(options):
        raise FreeholdError(
            "That service, or one of its options, can be set only in freehold.toml, since it may "
            "use Freehold's own machine or read its files."
        )
