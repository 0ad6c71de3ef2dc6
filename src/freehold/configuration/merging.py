"""Join `freehold.toml` and the stored entries into one `Settings`. The file wins."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import JsonValue, ValidationError

from freehold.configuration.faults import invalid
from freehold.configuration.secrets import named_in
from freehold.configuration.sections import SECTIONS, Key, section_named
from freehold.errors import FreeholdError, Invalid, describe
from freehold.home import resolve_path
from freehold.settings import Settings
from freehold.settings.page import PageLimits
from freehold.settings.values import OutsideSecret
from freehold.store.backup_history import read_history
from freehold.vault import secrets_in

ROOTS, BACKUP_ROOTS, IMPORTED_FOLDERS = Key("roots"), Key("backup_roots"), Key("imported_folders")

#: Whoever could write to Python or to Freehold's code would have the run of the machine.
_PROGRAM = (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1])


@dataclass(frozen=True)
class Merged:
    settings: Settings
    #: The stored entries that are not in force, and why. An edit of the file can cause that.
    problems: dict[Key, FreeholdError] = field(default_factory=dict)


def locked_keys(file: Settings) -> set[Key]:
    return {key for section in SECTIONS.values() for key in section.keys_in(file)}


def page_limits(home: Path, settings: Settings) -> PageLimits:
    secrets = (secret for _, secret in secrets_in(settings) if isinstance(secret, OutsideSecret))
    secret_files = [resolve_path(home, secret.file) for secret in secrets if secret.file]
    # A part of the home, such as the library, may be a link to another disk.
    links = [part for part in home.iterdir() if part.is_symlink()]
    nightly = [made.path for made in read_history(home).backups if made.nightly]
    return PageLimits(
        settings.roots,
        [home, *links, *secret_files, *_PROGRAM],
        home=home,
        backup_roots=settings.backup_roots,
        backups=[*nightly, settings.backups.folder] if settings.backups else nightly,
    )


def merge(
    home: Path, file: Settings, stored: Mapping[Key, JsonValue], secrets: Collection[str]
) -> Merged:
    """Return the settings with every stored entry that is valid, and has its `secrets`."""
    locked = locked_keys(file)
    values = {key: one for key, one in stored.items() if one is not None and key not in locked}
    if not values:
        return Merged(file)
    limits, typed, problems = page_limits(home, file), dict[Key, Any](), dict[Key, FreeholdError]()
    # These come first, since they set the limits on the other entries' paths.
    for key in sorted(values, key=lambda key: key not in (ROOTS, BACKUP_ROOTS)):
        try:
            table = section_named(key.section).validate(key.name, values[key], limits)
            if lost := [path for path, name in named_in(values[key]) if name not in secrets]:
                raise invalid(dict.fromkeys(lost, "is no longer stored, and must be typed again"))
            typed[key] = table
        except FreeholdError as error:
            problems[key] = error
        limits.roots = typed.get(ROOTS, file.roots)
        limits.backup_roots = typed.get(BACKUP_ROOTS, file.backup_roots)
    try:
        return Merged(_joined(file, typed), problems)
    except Invalid:
        fitting, conflicts = _fitting(file, typed)
        return Merged(_joined(file, fitting), problems | conflicts)


def _fitting(file: Settings, typed: dict[Key, Any]) -> tuple[dict[Key, Any], dict[Key, Invalid]]:
    """Add the entries that fit. One may refer to a later one, so this goes round again."""
    fitting: dict[Key, Any] = {}

    def add(keys: list[Key]) -> dict[Key, Invalid]:
        """Halving finds the few that do not fit with far fewer tries than one for each entry."""
        more = {key: typed[key] for key in keys}
        try:
            _joined(file, fitting | more)
        except Invalid as error:
            if half := len(keys) // 2:
                return add(keys[:half]) | add(keys[half:])
            return {keys[0]: _at_field(keys[0], error)}
        fitting.update(more)
        return {}

    left = [*typed]
    while 0 < len(conflicts := add(left)) < len(left):
        left = [*conflicts]
    return {key: table for key, table in typed.items() if key in fitting}, conflicts


def _at_field(key: Key, error: Invalid) -> Invalid:
    """A check of the whole settings names its field as in `webhooks.door.outputs: WORDS`."""
    where, _, words = str(error).partition(": ")
    if words and where.startswith(f"{key}."):
        return Invalid(str(error), fields={where.removeprefix(f"{key}."): words})
    return error


def _joined(file: Settings, typed: Mapping[Key, Any]) -> Settings:
    fields = {name: getattr(file, name) for name in (*file.model_fields_set, "profiles")}
    for (section, name), value in typed.items():
        if section in file.partly_set:
            fields[section] = value.model_copy(
                update=fields[section].model_dump(exclude_unset=True)
            )
        else:
            fields[section] = fields.get(section, {}) | {name: value} if name else value
    try:
        return Settings.model_validate(fields)
    except ValidationError as error:
        raise Invalid(f"{describe(error.errors())}.") from None
