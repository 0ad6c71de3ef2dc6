"""Change the stored settings. An edit is validated and tried, and only then kept."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import orjson
import sqlalchemy as sa
from pydantic import JsonValue

from freehold.configuration import agents_and_policies, history, secrets
from freehold.configuration.destinations import MovedSecrets
from freehold.configuration.faults import invalid
from freehold.configuration.merging import BACKUP_ROOTS, ROOTS, merge
from freehold.configuration.sections import SECTIONS, Key, section_named
from freehold.configuration.store import SettingsStore
from freehold.errors import Conflict, Forbidden, FreeholdError, Invalid, NotFound, Unavailable
from freehold.home import operator_folder
from freehold.policy.files import valid_files
from freehold.settings import Settings
from freehold.store.database import advisory_lock
from freehold.vault import INSTALLATION

#: The author of a change that a command on Freehold's machine made. No account has this name.
OPERATOR = "(command line)"
#: A trial gets the settings as they would be, and the entries that change. It raises to refuse.
Trial = Callable[[Settings, list[Key]], Awaitable[None]]
Entries = Mapping[Key, history.Entry]
#: The limits of one entry as JSON, and of the entries of one section.
MAX_ENTRY_BYTES, MAX_ENTRIES = 256 << 10, 500

#: A new secret is in the vault while its entry is tried. After a crash it expires.
_TRIAL_SECONDS = 3600
#: A guard raises unless an entry may send these secrets somewhere new.
_Guard = Callable[[sa.Connection, MovedSecrets, Key], None]


@dataclass(frozen=True)
class Edit:
    #: The entry's new value, as in `freehold.toml`. None removes it.
    value: JsonValue
    #: The version of the entry that was edited, or 0 for a new one. None replaces any version.
    base: int | None = None


@dataclass
class SettingsEditor:
    store: SettingsStore
    #: Each is called before a change is kept. A command that runs without a server has none.
    trials: list[Trial] = field(default_factory=list)
    #: This returns once the other processes have applied a change.
    announce: Callable[[], Awaitable[object]] | None = None

    async def save(self, edits: Mapping[Key, Edit], author: str) -> None:
        """Make all the edits as one change, or raise and make none."""
        new_secrets: dict[str, str] = {}
        edits = {
            key: Edit(secrets.extract(_storable(edit.value), new_secrets), edit.base)
            for key, edit in edits.items()
        }

        def guard(tx: sa.Connection, moved: MovedSecrets, key: Key) -> None:
            moved.require_typed(new_secrets)
            if author != OPERATOR:
                moved.require_unclaimed(tx)

        await self.store.refresh()
        await self._try_and_keep(edits, new_secrets, author, guard)

    async def roll_back(self, version: int, author: str) -> None:
        """Undo one change, by a new one. Raise unless its entries are as it left them."""
        changes = await self.store.database.read(history.changes, version, 1)
        await self.store.refresh()
        if not changes:
            raise NotFound("There is no such change.")
        if reason := self.store.why_final(changes[0]):
            raise Conflict(reason)
        entries = self.store.entries
        edits = {key: Edit(old, entries[key].version) for key, old in changes[0].before.items()}

        def guard(tx: sa.Connection, moved: MovedSecrets, key: Key) -> None:
            """The installation's secrets need none, since they were typed for this very value."""
            if author == OPERATOR:
                return
            if changes[0].after[key] is None:
                moved.require_unused_since(tx, version, edits[key].value)
            else:
                moved.require_unclaimed(tx)

        await self._try_and_keep(edits, {}, author, guard)

    def _draft(
        self, entries: Entries, edits: Mapping[Key, Edit], known_secrets: set[str], author: str
    ) -> Settings:
        """Return the settings as they would be after the edits, or raise if they may not be."""
        home, file = self.store.home, self.store.file
        for key, edit in edits.items():
            self._require_editable(key, edit, entries.get(key), author)
        before = {key: entry.value for key, entry in entries.items()}
        after = before | {key: edit.value for key, edit in edits.items()}
        _require_room(before, after)
        merged = merge(home, file, after, known_secrets)
        for key in edits:
            if key in merged.problems:
                raise merged.problems[key]
        old = merge(home, file, before, known_secrets)
        for key, error in merged.problems.items():
            # The operator may take a folder away from the entries that use it.
            if key not in old.problems and not edits.keys() & {ROOTS, BACKUP_ROOTS}:
                raise Conflict(f"That would break {key}, so change that first. {error}")
        draft = merged.settings
        if agents_and_policies.concerns_agents(old.settings, draft):
            agents_and_policies.check_agents(self.store.agent_files, old.settings, draft)
        if draft.policies != old.settings.policies:
            files = valid_files(operator_folder(home), home)
            agents_and_policies.check_policies(files, draft, edits)
        return draft

    def _require_editable(
        self, key: Key, edit: Edit, entry: history.Entry | None, author: str
    ) -> None:
        exists = entry is not None and entry.value is not None
        if key.section not in SECTIONS and exists and edit.value is None:
            return  # Another version of Freehold had that section.
        if section_named(key.section).mark.is_for_operator and author != OPERATOR:
            raise Forbidden(f"{key} can be changed only by a command on Freehold's machine.")
        if key in self.store.locked and not (exists and edit.value is None):
            raise Conflict(f"{key} is set in freehold.toml, so it can be changed only there.")
        # A removed entry counts both as new and as the version that removed it.
        bases = (None, entry.version if entry else 0, *(() if exists else (0,)))
        if key.name and edit.base == 0 and edit.base not in bases:
            raise Conflict(f"{key} exists already.")
        if edit.base not in bases:
            raise Conflict(f"{key} has been changed meanwhile, so nothing was saved.")

    async def _try_and_keep(
        self,
        edits: Mapping[Key, Edit],
        new_secrets: dict[str, str],
        author: str,
        guard: _Guard,
    ) -> None:
        database, entries = self.store.database, self.store.entries

        def draft_of(entries: Entries, known: set[str]) -> tuple[Settings, dict[Key, MovedSecrets]]:
            draft = self._draft(entries, edits, {*known, *new_secrets}, author)
            old = {key: entry.value for key, entry in entries.items()}
            return draft, {
                key: MovedSecrets.of(self.store.home, draft, key, old.get(key), edit.value)
                for key, edit in edits.items()
                if edit.value is not None
            }

        def guard_all(tx: sa.Connection, moved: Mapping[Key, MovedSecrets]) -> None:
            for key, of_entry in moved.items():
                guard(tx, of_entry, key)

        def put_secrets(tx: sa.Connection) -> None:
            for name, text in new_secrets.items():
                self.store.vault.put(tx, INSTALLATION, name, text, _TRIAL_SECONDS)

        def commit(tx: sa.Connection) -> None:
            advisory_lock(tx, history.table.name)
            if (latest := history.entries(tx)) != entries:  # A change came during the trials.
                guard_all(tx, draft_of(latest, secrets.in_vault(tx))[1])
            old = {key: entry.value for key, entry in latest.items()}
            if values := {k: edit.value for k, edit in edits.items() if edit.value != old.get(k)}:
                history.append(tx, values, author)
                secrets.keep_only(tx, (old | values).values())

        # Checking a path can wait for a slow disk, so it has a thread of its own.
        draft, moved = await asyncio.to_thread(
            draft_of, entries, await database.read(secrets.in_vault)
        )
        await database.read(guard_all, moved)
        try:
            if new_secrets:
                await database.write(put_secrets)
            for trial in self.trials:
                await trial(draft, [*edits])
            await database.write(commit)
        except FreeholdError:
            if new_secrets:
                with suppress(Unavailable):  # They expire.
                    await database.write(secrets.discard, [*new_secrets])
            raise
        # The change is kept, and a process that does not hear of it now notices it by itself.
        with suppress(Unavailable):
            await self.store.refresh()
            if self.announce:
                await self.announce()


def _storable(value: JsonValue) -> JsonValue:
    try:
        size = len(orjson.dumps(value))
    except TypeError:
        raise Invalid("The entry holds text or a number that JSON cannot carry.") from None
    if size > MAX_ENTRY_BYTES:
        raise Invalid(f"The entry is over the limit of {MAX_ENTRY_BYTES >> 10} KiB.")
    _refuse_nul(value, "")
    return value


def _refuse_nul(value: JsonValue, path: str) -> None:
    """Neither PostgreSQL nor a program's arguments can hold a NUL."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_nul(key, path)
            _refuse_nul(inner, f"{path}{key}.")
    elif isinstance(value, str) and "\0" in value:
        raise invalid({path.removesuffix("."): "must not hold a NUL character"})


def _require_room(before: Mapping[Key, JsonValue], after: Mapping[Key, JsonValue]) -> None:
    def counts(values: Mapping[Key, JsonValue]) -> Counter[str]:
        return Counter(key.section for key, value in values.items() if value is not None)

    had = counts(before)
    for section, count in counts(after).items():
        if count > max(MAX_ENTRIES, had[section]):
            raise Invalid(f"A section holds at most {MAX_ENTRIES} entries. Remove one first.")
