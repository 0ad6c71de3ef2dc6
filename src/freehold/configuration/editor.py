"""Change the stored settings. An edit is validated and tried, and only then kept."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import sqlalchemy as sa
from pydantic import JsonValue

from freehold.configuration import agents_and_policies, history, secrets
from freehold.configuration.merging import merge, page_limits
from freehold.configuration.sections import Key, section_named
from freehold.configuration.store import SettingsStore
from freehold.errors import Conflict, Forbidden, FreeholdError, Invalid, NotFound
from freehold.home import operator_folder
from freehold.policy.files import valid_files
from freehold.settings import Settings
from freehold.settings.values import Secret
from freehold.store.database import advisory_lock
from freehold.vault import INSTALLATION, secrets_in

#: The author of a change that a command on Freehold's machine made. No account has this name.
OPERATOR = "(command line)"
#: A trial gets the settings as they would be, and the entries that change. It raises to refuse.
Trial = Callable[[Settings, list[Key]], Awaitable[None]]

#: A new secret is in the vault while its entry is tried. After a crash it expires.
_TRIAL_SECONDS = 3600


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
            key: Edit(secrets.extract(edit.value, new_secrets), edit.base)
            for key, edit in edits.items()
        }
        await self.store.refresh()
        draft = self._draft(self.store.entries, edits, author)
        for key, edit in edits.items():
            if edit.value is not None:
                self._require_own_secrets(key, edit.value, draft, new_secrets)
        await self._try_and_keep(edits, draft, new_secrets, author)

    async def roll_back(self, version: int, author: str) -> None:
        """Undo one change, by a new one. Raise if one of its entries has changed again since."""
        await self.store.refresh()
        if not (rows := await self.store.database.read(history.changes, version, 1)):
            raise NotFound("There is no such change.")
        edits = {Key(row.section, row.name): Edit(before, version) for row, before in rows}
        await self._try_and_keep(edits, self._draft(self.store.entries, edits, author), {}, author)

    def _draft(
        self, entries: Mapping[Key, history.Entry], edits: Mapping[Key, Edit], author: str
    ) -> Settings:
        """Return the settings as they would be after the edits, or raise if they may not be."""
        store = self.store
        for key, edit in edits.items():
            self._require_editable(key, edit, entries.get(key), author)
        values = {key: entry.value for key, entry in entries.items()}
        before = merge(store.home, store.file, values)
        # The edits go last, so that a conflict between two entries is reported for the edited one.
        others = {key: value for key, value in values.items() if key not in edits}
        changed = {key: edit.value for key, edit in edits.items()}
        for key, error in merge(store.home, store.file, others | changed).problems.items():
            if key in edits:
                raise error
            # The operator may take a root away from the entries that use it.
            if key not in before.problems and author != OPERATOR:
                raise Conflict(f"That would break {key}, so change that first. {error}")
        draft = merge(store.home, store.file, values | changed).settings
        if agents_and_policies.concerns_agents(before.settings, draft):
            agents_and_policies.check_agents(store.agent_files, before.settings, draft)
        if draft.policies != before.settings.policies:
            files = valid_files(operator_folder(store.home), store.home)
            agents_and_policies.check_policies(files, draft, edits)
        return draft

    def _require_editable(
        self, key: Key, edit: Edit, entry: history.Entry | None, author: str
    ) -> None:
        if section_named(key.section).mark.is_for_operator and author != OPERATOR:
            raise Forbidden(f"{key} can be changed only by a command on Freehold's machine.")
        exists = entry is not None and entry.value is not None
        if key in self.store.locked and not (exists and edit.value is None):
            raise Conflict(f"{key} is set in freehold.toml, so it can be changed only there.")
        # A removed entry counts both as new and as the version that removed it.
        bases = (None, entry.version if entry else 0, *(() if exists else (0,)))
        if edit.base == 0 and edit.base not in bases:
            raise Conflict(f"{key} exists already.")
        if edit.base not in bases:
            raise Conflict(f"{key} has been changed meanwhile. Open it again.")

    def _require_own_secrets(
        self, key: Key, value: JsonValue, draft: Settings, new: Mapping[str, str]
    ) -> None:
        """Refuse to send a secret anywhere but where it was given for, which would show it."""
        used, destinations = self._secrets_of(key, value, draft)
        had: dict[str, str] = {}
        with suppress(KeyError, FreeholdError):
            had, old_destinations = self._secrets_of(key, self.store.entries[key].value, draft)
            if destinations != old_destinations:
                had = {}
        problem = "Type the secret. A stored one is kept only while its address stays the same."
        wrong = [path for path, name in used.items() if name not in new and had.get(path) != name]
        if wrong:
            raise Invalid(problem, fields=dict.fromkeys(wrong, problem))

    def _secrets_of(
        self, key: Key, value: JsonValue, draft: Settings
    ) -> tuple[dict[str, str], list[object]]:
        """Return the name of the secret in each field of an entry, and where they are sent."""
        limits = page_limits(self.store.home, draft)
        table = section_named(key.section).validate(key.name, value, limits)
        names = {
            ".".join(map(str, path)): secret.stored
            for path, secret in secrets_in(table)
            if isinstance(secret, Secret) and secret.stored
        }
        return names, limits.destinations

    async def _try_and_keep(
        self, edits: Mapping[Key, Edit], draft: Settings, new_secrets: dict[str, str], author: str
    ) -> None:
        database = self.store.database

        def put_secrets(tx: sa.Connection, seconds: int = 0, *, keep: bool = True) -> None:
            for name, text in new_secrets.items():
                self.store.vault.put(tx, INSTALLATION, name, text if keep else None, seconds)

        def commit(tx: sa.Connection) -> None:
            advisory_lock(tx, history.table.name)
            entries = history.entries(tx)
            self._draft(entries, edits, author)  # Another change may have come during the trials.
            old = {key: entry.value for key, entry in entries.items()}
            if values := {k: edit.value for k, edit in edits.items() if edit.value != old.get(k)}:
                history.append(tx, values, author)
                put_secrets(tx)
                secrets.delete_unused(tx)

        try:
            if new_secrets:
                await database.write(put_secrets, _TRIAL_SECONDS)
            for trial in self.trials:
                await trial(draft, [*edits])
        except FreeholdError:
            await database.write(put_secrets, keep=False)
            raise
        await database.write(commit)
        await self.store.refresh()
        if self.announce:
            await self.announce()
