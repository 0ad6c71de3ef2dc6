"""Look for a model server that already runs on this machine, before anything is downloaded."""

import asyncio
import ipaddress
import os
from urllib.parse import urlsplit

import aiohttp

from freehold.configuration.store import SettingsStore
from freehold.errors import Invalid
from freehold.models.servers.listing import Lister, Listing
from freehold.models.transport import open_session
from freehold.settings.model_servers import ModelServerSettings, ServerKind, is_private_host

#: Where Ollama, LM Studio and llama-server listen unless they are told otherwise.
USUAL_ADDRESSES = ("http://127.0.0.1:11434", "http://127.0.0.1:1234", "http://127.0.0.1:8080")
TITLES: dict[ServerKind, str] = {
    "ollama": "Ollama",
    "lm-studio": "LM Studio",
    "llama-server": "llama-server",
}

_MODEL_SECTIONS = {"model_servers", "models", "profiles"}
_OLLAMA_PORT = 11434
_SECONDS = 3


def has_model_settings(store: SettingsStore) -> bool:
    """An entry that was removed counts too, so a server that an admin removed stays away."""
    sections = store.file.model_fields_set | {key.section for key in store.entries}
    return not sections.isdisjoint(_MODEL_SECTIONS)


def ollama_address(variable: str) -> str:
    """Read `OLLAMA_HOST` as Ollama does. An address that means all interfaces becomes loopback."""
    scheme, has_scheme, rest = variable.strip().strip("\"'").strip().rpartition("://")
    usual_port = (
        {"http": 80, "https": 443}.get(scheme, _OLLAMA_PORT) if has_scheme else _OLLAMA_PORT
    )
    place, slash, path = rest.partition("/")
    host, colon, port = place.rpartition(":")
    if not colon or place.endswith("]") or (":" in host and not host.endswith("]")):
        host, port = place, ""
    host = host.strip("[]") or "127.0.0.1"
    try:
        if (address := ipaddress.ip_address(host)).is_unspecified:
            host = "127.0.0.1" if address.version == 4 else "::1"
    except ValueError:
        pass
    number = int(port) if port.isdecimal() and 0 < int(port) < 65536 else usual_port
    host = f"[{host}]" if ":" in host else host
    return f"{scheme or 'http'}://{host}:{number}{slash}{path}".rstrip("/")


async def find_servers() -> dict[str, ModelServerSettings]:
    """Return the servers that answer, each under the name of its program."""
    named = os.environ.get("OLLAMA_HOST", "").strip()
    addresses = [ollama_address(named)] if named else USUAL_ADDRESSES
    async with open_session() as http:
        answers = await asyncio.gather(*(_look_at(http, address) for address in addresses))
    found: dict[str, ModelServerSettings] = {}
    for table, listing in filter(None, answers):
        # Any program may have one of the usual ports, so it must be one of the three.
        if named or listing.kind in TITLES:
            title = TITLES.get(listing.kind, "Model server")
            found[f"{title} {urlsplit(table.url).port}" if title in found else title] = table
    return found


async def _look_at(
    http: aiohttp.ClientSession, address: str
) -> tuple[ModelServerSettings, Listing] | None:
    try:
        is_own = is_private_host(urlsplit(address).hostname or "")
        table = ModelServerSettings(url=address, location="local" if is_own else "cloud")
        return table, await Lister(http, table, None, _SECONDS).ask()
    except (Invalid, ValueError):
        return None
