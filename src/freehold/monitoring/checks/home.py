"""Check the basics: the disk, the database, the processes, the home's files and the sandbox."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from freehold.agents import rules_of
from freehold.cluster import nodes, presence
from freehold.configuration.store import SettingsStore
from freehold.context.layers import Layers
from freehold.errors import FreeholdError
from freehold.ledger.chain import Ledger
from freehold.monitoring.checks.check import Check, CheckNote
from freehold.monitoring.checks.context import CheckContext
from freehold.network.egress import Egress
from freehold.network.proxy import Proxy
from freehold.policy.cedar import Rulebook
from freehold.policy.files import read_files
from freehold.settings import load_settings
from freehold.settings.monitoring import TraceSettings
from freehold.skills.skills import Skills
from freehold.store.disk import Disk
from freehold.store.reserve import Reserve
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import Launch

DATABASE_REMEDY = "See that the database is up, and that database in freehold.toml names it."

_MIN_FREE_BYTES = 200 << 20
_STORED_REMEDY = (
    "Correct each on the page Admin > Settings, or remove it with: freehold settings remove KEY"
)
_DISK_REMEDY = (
    "Free some space, or move the home to a larger disk. The page Admin > Storage shows how much "
    "each person holds."
)


def checks(context: CheckContext) -> Iterator[Check]:
    for name, probe, remedy in (
        ("disk", _disk, _DISK_REMEDY),
        ("database", _database, DATABASE_REMEDY),
        ("stored settings", _stored_settings, _STORED_REMEDY),
        ("processes", _processes, "Restart it. Any other process takes its runs over meanwhile."),
        ("policy", _policy, "Correct the file in policies/, and run: freehold policy check"),
        ("agents", _agents, "Correct or remove the file that is named."),
        ("skills", _skills, "Correct or remove that skill's folder in skills/."),
    ):
        yield Check(name, partial(asyncio.to_thread, probe, context), remedy)
    remedy = "Once bubblewrap works, restart Freehold. See docs/sandbox.md."
    yield Check("sandbox", partial(_sandbox, context), remedy)
    if traces := context.settings.monitoring.traces:
        remedy = "See that the collector is up, and check the url and keys of [monitoring.traces]."
        yield Check("traces", partial(_traces, context, traces), remedy)


def _disk(context: CheckContext) -> str:
    disk = Disk.of(context.home)
    # On a full disk, `freehold doctor` itself has borrowed the reserve.
    disk = replace(disk, free_bytes=max(0, disk.free_bytes - Reserve(context.home).owed))
    if not disk.is_low:
        return disk.describe()
    warning = f"The home's disk is almost full, with {disk.describe()}."
    if disk.spare <= 0 or disk.free < _MIN_FREE_BYTES:
        raise FreeholdError(warning)
    raise CheckNote(f"{warning} {_DISK_REMEDY}")


def _database(context: CheckContext) -> str:
    with context.vault.database.writing() as tx:
        Ledger.open(tx, context.home)
        return f"{tx.dialect.name}, with the current schema and the ledger's key"


def _stored_settings(context: CheckContext) -> str | None:
    if context.app:
        store = context.app.settings_store
    else:
        store = SettingsStore(context.home, load_settings(context.home), context.vault)
    if store.problems:
        lines = (f"{key} is not in force: {error}" for key, error in store.problems.items())
        raise FreeholdError(" ".join(lines))
    stored = [key for key, entry in store.entries.items() if entry.value is not None]
    if overridden := [str(key) for key in stored if key in store.locked]:
        raise CheckNote(f"freehold.toml wins over what the page set for {', '.join(overridden)}.")
    return f"{len(stored)} in force" if stored else None


def _processes(context: CheckContext) -> str:
    with context.vault.database.reading() as tx:
        known = nodes.alive(tx)
    # One that crashed keeps its row until another process notices.
    here = presence.machine()
    living = [n for n in known if n.machine != here or presence.is_locked(context.home, n.id)]
    if not living:
        raise CheckNote("none is running. Start one with: freehold serve")
    for node in living:
        if (seconds := node.silent_ms / 1000) > context.settings.cluster.lease_seconds:
            raise FreeholdError(
                f"{node.role} on {node.machine} has been silent for {seconds:.0f} s."
            )
    kinds = Counter(f"{node.role} {node.version} on {node.machine}" for node in living)
    listed = ", ".join(f"{count} of {kind}" if count > 1 else kind for kind, count in kinds.items())
    if len({node.version for node in living}) > 1:
        raise CheckNote(f"{listed}. Their versions differ.")
    return listed


def _policy(context: CheckContext) -> str:
    rulebook = Rulebook(read_files(context.home), rules_of(context.agents()))
    return f"valid, with the digest {rulebook.digest[:12]}"


def _agents(context: CheckContext) -> str:
    Layers.load(context.home)
    return ", ".join(context.agents())


def _skills(context: CheckContext) -> str:
    shared, problems = Skills(context.home).shared()
    if problems:
        raise FreeholdError(" ".join(problems))
    return f"{len(shared)} shared"


async def _sandbox(context: CheckContext) -> str:
    with tempfile.TemporaryDirectory(dir=context.home) as folder:
        workspace = Workspace(Path(folder))
        with closing(Proxy(Egress([]), lambda *_: asyncio.sleep(0))) as proxy:
            launch = Launch.shell("echo works > proof", proxy=proxy)
            await (await context.services.sandbox.start(workspace, launch)).communicate()
        with workspace.reading("proof") as proof:
            return f"a command ran in it and wrote {proof.read().decode().strip()!r} to a file"


async def _traces(context: CheckContext, settings: TraceSettings) -> str:
    from freehold.monitoring.collector import Collector

    await Collector(settings, context.vault).send([])
    content = f"the content of {' and '.join(settings.readable)} runs" if settings.content else ""
    return f"the {settings.location} collector answers, and gets {content or 'no content'}"
