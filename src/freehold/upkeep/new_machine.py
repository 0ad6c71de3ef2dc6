"""Fit a restored backup's settings to a machine that lacks what they name."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, reduce
from pathlib import Path
from secrets import token_hex
from typing import Any

import tomlkit

from freehold.home import read_text, write_atomically
from freehold.settings import Settings
from freehold.upkeep import outside_secrets
from freehold.upkeep.integrity import SETTINGS
from freehold.upkeep.outside_secrets import KEY, Secrets
from freehold.vault import SettingPath

SECRETS_FOLDER = "restored-secrets"


class SettingsEditor:
    """Changes the settings of an unpacked backup. Their comments and layout stay."""

    def __init__(self, stage: Path, tell: Callable[[str], None]) -> None:
        self._stage, self._tell = stage, tell

    def supply_key(self, settings: Settings, secrets: Secrets) -> None:
        """If this machine lacks the key that `secrets_key` names, make it the home's own."""
        named = settings.secrets_key
        if named and KEY in secrets and outside_secrets.read(named, self._stage) != secrets[KEY]:
            outside_secrets.place_key(self._stage, secrets)
            self._remove((KEY,))
            self._tell(f"This machine lacks the {KEY}, so that key is now in secrets.key.")

    def supply_secrets(self, settings: Settings, secrets: Secrets) -> None:
        """Put each secret that this machine lacks in a file, and make the settings name that."""
        for path, secret in outside_secrets.named_in(settings):
            if outside_secrets.read(secret, self._stage):
                continue
            if (name := outside_secrets.name_of(path)) in secrets:
                file = self._write_secret(name, secrets[name])
                table = reduce(operator.getitem, path, self._document)
                table["file"] = file
                table.pop("env", None)
                self._save()
                self._tell(f"This machine lacks the secret of {name}, so it is now in {file}.")
            else:
                self._tell(f"The backup lacks the secret of {name}. Supply it before you start.")

    def use_sqlite(self, cause: str) -> None:
        self._remove(("database",))
        self._tell(
            f"The PostgreSQL database could not be used, so the data is on SQLite in the home. "
            f"freehold move takes it back to PostgreSQL. {cause}"
        )

    def use_folder(self, cause: str) -> None:
        for name in ("s3", "users"):
            self._remove(("library", name))
        self._tell(f"The library's files are in the home, and not in buckets. {cause}")

    @cached_property
    def _document(self) -> Any:
        text = read_text(self._stage / SETTINGS)
        write_atomically(self._stage / f"{SETTINGS}.from-backup", text.encode())
        self._tell(f"The settings were changed. The backup's are in {SETTINGS}.from-backup.")
        return tomlkit.parse(text)

    def _write_secret(self, name: str, value: str) -> str:
        """Write a secret to a file with a new name, and return its path from the home."""
        (self._stage / SECRETS_FOLDER).mkdir(mode=0o700, exist_ok=True)
        file = f"{SECRETS_FOLDER}/{re.sub(r'[^A-Za-z0-9_.-]', '_', name)[:100]}-{token_hex(3)}"
        write_atomically(self._stage / file, value.encode())
        return file

    def _remove(self, path: SettingPath) -> None:
        # A table such as [library] goes with the last table in it.
        with suppress(KeyError):
            del reduce(operator.getitem, path[:-1], self._document)[path[-1]]
        self._save()

    def _save(self) -> None:
        write_atomically(self._stage / SETTINGS, tomlkit.dumps(self._document).encode())
        # The library can lose track of a table that is spread over the file, so it is read again.
        self._document = tomlkit.parse(read_text(self._stage / SETTINGS))
