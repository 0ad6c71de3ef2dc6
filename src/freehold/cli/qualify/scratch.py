"""A throwaway home with a server of its own, so that jobs cannot touch anyone's real data."""

import asyncio
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from freehold.accounts import people, tokens
from freehold.cli.client import Client, client_at
from freehold.cli.qualify.house import READ_ONLY, House, open_house
from freehold.errors import FreeholdError
from freehold.ledger.events import Json
from freehold.settings.values import MEMBERS
from freehold.store.database import Database
from freehold.store.migrate import open_database
from freehold.store.schema import new_id

#: The share of one core below which the server and its engines count as idle.
_IDLE_SHARE = 0.15
_SAMPLE_SECONDS = 0.25
_MAX_WAIT_SECONDS = 600
_POLICY = """@id("only-the-pages-of-the-jobs")
@reason("That address cannot be reached from here.")
forbid (principal, action, resource == Tool::"fetch")
unless {{ context.arguments has url && context.arguments.url like "{site}/*" }};
"""


@dataclass
class Scratch:
    home: Path
    address: str
    house: House
    server: psutil.Process
    _database: Database
    #: The ports of the model servers that it uses. A profile has none.
    model_ports: Collection[int] = ()

    async def until_idle(self, seconds: float) -> None:
        await until_idle(self.server, seconds, self.model_ports)

    @asynccontextmanager
    async def new_person(self) -> AsyncIterator[Client]:
        """Add a member and connect as them. Their messages count as their own words."""
        account = await self._database.write(people.add, f"person-{new_id()[-8:].lower()}")
        token = await self._database.write(tokens.issue, "terminal", account.id)
        async with client_at(self.address, token) as client:
            yield client


async def until_idle(process: psutil.Process, seconds: float, ports: Collection[int] = ()) -> None:
    """Wait until a process and its children have used almost no CPU for `seconds`.

    While it is connected to one of these ports, a model server there may be reading for it.
    """
    began = busy_at = time.monotonic()
    used = _cpu_seconds(process)
    while time.monotonic() - busy_at < seconds and busy_at - began < _MAX_WAIT_SECONDS:
        await asyncio.sleep(_SAMPLE_SECONDS)
        before, used = used, _cpu_seconds(process)
        is_waiting = ports and any(
            c.raddr and c.raddr[1] in ports for c in process.net_connections()
        )
        if is_waiting or abs(used - before) > _IDLE_SHARE * _SAMPLE_SECONDS:
            busy_at = time.monotonic()


def _cpu_seconds(parent: psutil.Process) -> float:
    total = 0.0
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:2])
    return total


@asynccontextmanager
async def open_scratch(
    settings: Json, links: Mapping[str, Path], environment: Mapping[str, str]
) -> AsyncIterator[Scratch]:
    """Start a throwaway home. `links` maps paths in it to the files that it borrows."""
    with tempfile.TemporaryDirectory(prefix="freehold-jobs-") as folder:
        async with open_house() as house:
            home, log = Path(folder, "home"), Path(folder, "output")
            _write_home(home, settings, links, house.address)
            with await asyncio.to_thread(log.open, "wb") as output:
                server = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", "freehold", "serve", "--port", "0"),
                    env={**os.environ, **environment, "FREEHOLD_HOME": str(home)},
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
            try:
                address = await _address(server, log)
                with open_database(home, None) as database:
                    process = psutil.Process(server.pid)
                    yield Scratch(home, address, house, process, database, _model_ports(settings))
            finally:
                with suppress(ProcessLookupError):
                    server.terminate()
                await server.wait()


def _model_ports(settings: Json) -> list[int]:
    urls = [urlsplit(model["url"]) for model in settings.get("models", {}).values()]
    return [url.port or (443 if url.scheme == "https" else 80) for url in urls]


def merged(first: Json, second: Json) -> Json:
    """Merge two tables of settings. Where they differ, the second wins."""
    both = {
        key: merged(first[key], value)
        for key, value in second.items()
        if isinstance(value, dict) and isinstance(first.get(key), dict)
    }
    return first | second | both


def _write_home(home: Path, settings: Json, links: Mapping[str, Path], site: str) -> None:
    (home / "policies").mkdir(parents=True)
    (home / "policies" / "jobs.cedar").write_text(_POLICY.format(site=site))
    for name, target in links.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(target)
    server = {
        "url": f"{site}/mcp",
        "description": "Lights, heating and lists",
        "read_only": READ_ONLY,
        "groups": [MEMBERS],
    }
    own = {
        "mcp": {"home": server},
        "network": {"allow_hosts": [site.removeprefix("http://")]},
        "cluster": {"drain_seconds": 0},
    }
    lines = [f"{key} = {_toml(value)}\n" for key, value in merged(own, settings).items()]
    (home / "freehold.toml").write_text("".join(lines), encoding="utf-8")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_toml(key)} = {_toml(one)}" for key, one in value.items() if one is not None)
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


async def _address(server: asyncio.subprocess.Process, log: Path) -> str:
    while True:
        ended = server.returncode is not None
        output = await asyncio.to_thread(log.read_text, errors="replace")
        if ended:
            raise FreeholdError(f"The server for the jobs did not start: {output[-2000:].strip()}")
        if ready := re.search(r"ready at (\S+) ", output):
            return ready[1]
        await asyncio.sleep(0.1)
