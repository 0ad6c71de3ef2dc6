"""Keep a process's settings in step with the database."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import sqlalchemy as sa

from freehold.agents import roster
from freehold.configuration import history, secrets
from freehold.configuration.merging import Merged, locked_keys, merge
from freehold.configuration.old_agents import import_agents
from freehold.configuration.old_folders import import_folders
from freehold.configuration.old_model_files import import_model_files
from freehold.configuration.old_switch_files import import_switch_files
from freehold.configuration.sections import SECTIONS, Key
from freehold.errors import FreeholdError, Unavailable
from freehold.home import operator_folder
from freehold.settings import Settings
from freehold.vault import Vault

#: A follower applies new settings. Requests wait for it, so it leaves slow work to a task.
Follower = Callable[[Settings], Awaitable[None] | None]

_POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


class SettingsStore:
    #: The settings in force. A change replaces the object, so read it again for each use.
    current: Settings
    #: Each stored entry's newest row, whether or not the entry is in force.
    entries: dict[Key, history.Entry]
    #: The stored entries that are not in force, and why.
    problems: dict[Key, FreeholdError]

    def __init__(self, home: Path, file: Settings, vault: Vault) -> None:
        self.home, self.file, self.vault, self.database = home, file, vault, vault.database
        #: The entries that `freehold.toml` sets, which cannot be changed here.
        self.locked = locked_keys(file)
        self._followers: list[tuple[Follower, set[str]]] = []
        self._applying = asyncio.Lock()
        import_switch_files(home, vault)
        import_folders(home, self.database)
        import_agents(home, self.database)
        import_model_files(home, vault)
        with self.database.reading() as tx:
            self._version = self._adopt(*self._read(tx))

    @cached_property
    def agent_files(self) -> dict[str, roster.Source]:
        """The operator's agents. Like `freehold.toml`, they are read once."""
        return roster.read_files(operator_folder(self.home))

    def follow(self, follower: Follower, *sections: str) -> None:
        """Call `follower` after each change to one of these sections, or to any if none is named.

        Followers are called in the order in which they were added.
        """
        self._followers.append((follower, {*(sections or SECTIONS)}))

    async def refresh(self) -> None:
        """Apply what any process has changed. If nothing has, this costs one short query."""
        if await self.database.read_inline(history.version) == self._version:
            return
        # A caller that is cancelled must not leave a change half applied.
        await asyncio.shield(self._apply())

    async def refresh_forever(self) -> None:
        """Notice what a command has changed, even if no request or run comes to ask."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(Unavailable, OSError):
                await self.refresh()

    def why_final(self, change: history.Change) -> str | None:
        """Return why a change cannot be rolled back, or None if it can."""
        for key, after in change.after.items():
            if key.section not in SECTIONS:
                return f"{key} is no longer a setting."
            if key in self.locked:
                return f"{key} is set in freehold.toml now."
            if (self.entries[key].value if key in self.entries else None) != after:
                return "It has been changed meanwhile, or was rolled back already."
        return None

    async def _apply(self) -> None:
        async with self._applying:
            if await self.database.read_inline(history.version) == self._version:
                return
            before, old_entries = self.current, self.entries
            version = self._adopt(*await self.database.read(self._read))
            changed = {s for s in SECTIONS if getattr(before, s) != getattr(self.current, s)}
            # Tables compare equal if one only spells out a default, which can still matter.
            changed |= {
                k.section for k, entry in self.entries.items() if entry != old_entries.get(k)
            }
            for follower, sections in self._followers:
                if sections & changed:
                    await self._call(follower)
            self._version = version

    async def _call(self, follower: Follower) -> None:
        """A follower that fails must not keep the others from the change."""
        try:
            if work := follower(self.current):
                await work
        except (FreeholdError, OSError) as error:
            log.error("A change of the settings could not be applied in this process. %s", error)
        except Exception:
            log.exception("A change of the settings met an internal error; see freehold.log.")

    def _read(self, tx: sa.Connection) -> tuple[dict[Key, history.Entry], Merged]:
        entries = history.entries(tx)
        values = {key: entry.value for key, entry in entries.items()}
        return entries, merge(self.home, self.file, values, secrets.in_vault(tx))

    def _adopt(self, entries: dict[Key, history.Entry], merged: Merged) -> int:
        self.entries, self.current, self.problems = entries, merged.settings, merged.problems
        return max((entry.version for entry in entries.values()), default=0)
