"""Have an Ollama pull a model from its registry."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import aiohttp

from freehold.errors import Invalid, ModelError
from freehold.models.apis.decoding import json_or_none
from freehold.models.apis.table import APIS
from freehold.models.changes import ModelChanges
from freehold.models.local.download import DownloadProgress
from freehold.models.pulling.plan import Fit, Plan, fit_of
from freehold.models.servers.server import ModelServer
from freehold.settings.values import is_loopback

_REGISTRY = "registry.ollama.ai"
_NAME = re.compile(
    r"(?:(?:(?P<host>\w[\w.-]*(?::\d{1,5})?)/)?(?P<owner>\w[\w.-]*)/)?"
    r"(?P<model>\w[\w.-]*)(?::(?P<tag>\w[\w.-]*))?",
    re.ASCII,
)
#: People paste the command or the address that Ollama's library shows.
_PASTED = re.compile(r"^(ollama\s+(run|pull)\s+|https://(ollama\.com/(library/)?)?)")
_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
#: Ollama says nothing while it checks a large file's digest.
_SILENCE = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=1800)


class OllamaPlan(Plan):
    def __init__(
        self, changes: ModelChanges, server: ModelServer, title: str, size: int | None, plain: bool
    ) -> None:
        """With `plain`, the registry is on this machine, and is asked without TLS."""
        self._changes, self._server, self._plain = changes, server, plain
        self.title, self.size = title, size
        if size is None:
            words = "Its registry did not say how large it is, so it may not fit."
            self.fit = Fit(verdict="unknown", words=words)
        elif is_loopback(server.table.url):
            self.fit = fit_of(size, _models_folder())
        else:
            words = (
                f"It is a download of {size / 1e9:.1f} GB. {server.name} is on another machine, "
                "which needs somewhat more memory than that."
            )
            self.fit = Fit(verdict="unknown", words=words)

    async def carry_out(self, show: Callable[[DownloadProgress], None], author: str) -> str:
        server, catalogue = self._server, self._changes.catalogue
        try:
            await self._pull(show)
        except (aiohttp.ClientError, TimeoutError):
            raise ModelError(f"The connection to {server.name} was lost. Pull it again.") from None
        await catalogue.servers.get(server.name, server).list_now()
        await self._changes.settle_default(author)
        for name, (holder, listed) in catalogue.listed.items():
            if holder.name == server.name and listed.id.lower() == self.title.lower():
                return name
        raise ModelError(f"{server.name} has {self.title} now, but it is not a model for chats.")

    async def _pull(self, show: Callable[[DownloadProgress], None]) -> None:
        """Closing the connection stops the pull. Ollama keeps what it has, and later goes on."""
        server, layers = self._server, dict[str, tuple[int, int]]()
        assert server.listing
        async with self._changes.catalogue.http.post(
            f"{server.listing.url.removesuffix('/v1')}/api/pull",
            json={"model": self.title, "insecure": self._plain},
            headers=APIS["openai"].headers(server.key),
            timeout=_SILENCE,
            allow_redirects=False,
        ) as response:
            async for line in response.content:
                match report := json_or_none(line):
                    case {"error": error}:
                        raise ModelError(f"{server.name} could not pull it: {str(error)[:300]}")
                    case {"status": "success"}:
                        return
                    case {"digest": str(digest), "total": int(total)} if total > 0:
                        layers[digest] = report.get("completed", 0), total
                        done, begun = map(sum, zip(*layers.values(), strict=True))
                        whole = max(begun, self.size or 0)
                        show(DownloadProgress(title=self.title, done=done, total=whole))
        raise ModelError(f"{server.name} stopped before it had all of {self.title}.")


async def plan_for_ollama(changes: ModelChanges, server: ModelServer, name: str) -> OllamaPlan:
    if (server.listing or await server.list_now()).kind != "ollama":
        problem = f"{server.name} is not an Ollama, so it cannot pull models."
        raise Invalid.at("server", problem)
    if not (named := _NAME.fullmatch(name := _PASTED.sub("", name))):
        problem = "Write it as Ollama's library does, such as qwen3.5:4b."
        raise Invalid.at("name", problem)
    host, owner, tag = named["host"] or _REGISTRY, named["owner"] or "library", named["tag"]
    plain = is_loopback(f"//{host}")
    url = f"{'http' if plain else 'https'}://{host}/v2/{owner}/{named['model']}"
    size = await _size_at(changes.catalogue.http, f"{url}/manifests/{tag or 'latest'}", name)
    title = name.removeprefix(f"{_REGISTRY}/").removeprefix("library/")
    return OllamaPlan(changes, server, title if tag else f"{title}:latest", size, plain)


async def _size_at(http: aiohttp.ClientSession, url: str, name: str) -> int | None:
    """Read a model's manifest. Ollama may reach a registry that Freehold cannot."""
    with suppress(aiohttp.ClientError, TimeoutError, ValueError, KeyError, TypeError):
        limit = aiohttp.ClientTimeout(total=10)
        async with http.get(url, headers={"Accept": _MANIFEST}, timeout=limit) as response:
            if response.status == 404:
                problem = f"There is no model {name} to pull. Check its name and its tag."
                raise Invalid.at("name", problem)
            manifest = json_or_none(await response.read())
            return sum(int(layer["size"]) for layer in manifest["layers"]) or None
    return None


def _models_folder() -> Path | None:
    """Ollama does not say where it keeps its models, so this looks in the usual places."""
    usual = ("~/.ollama/models", "/usr/share/ollama/.ollama/models", "/var/lib/ollama")
    for folder in filter(None, (os.environ.get("OLLAMA_MODELS"), *usual)):
        with suppress(OSError, RuntimeError):
            if (path := Path(folder).expanduser()).is_dir():
                return path
    return None
