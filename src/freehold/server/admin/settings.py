"""Routes that list and change the stored settings, and roll a change back."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Path, Query
from pydantic import BaseModel, JsonValue

from freehold.accounts import groups, people
from freehold.configuration import history
from freehold.configuration.editor import Edit
from freehold.configuration.outline import outline
from freehold.configuration.sections import SECTIONS, Key, Section, section_named
from freehold.configuration.store import SettingsStore
from freehold.errors import NotFound
from freehold.server.inputs import Id, Input, Limit
from freehold.server.requests import AppDep, Caller, new_router
from freehold.store.schema import Page, to_datetime

router = new_router("/api/admin/settings", "admin")
changes_router = new_router("/api/admin/setting-changes", "admin")
choices_router = new_router("/api/admin/setting-choices", "admin")

_MAX_VERSION = 2**31 - 1


class SettingEntry(BaseModel):
    #: This is empty in a section that is one table or value.
    name: str
    #: A locked entry's value is not shown, since the file may hold what an admin must not see.
    value: JsonValue
    #: What can be shown of a locked entry, with `{"hidden": true}` in place of the rest.
    outline: JsonValue = None
    #: An edit gives this as its `base`.
    version: int
    #: Whether `freehold.toml` sets it.
    locked: bool
    #: Why it is not in force.
    problem: str | None


class SettingSection(BaseModel):
    id: str
    title: str
    description: str
    #: The heading that it is listed under. A section with a page of its own has none.
    group: str | None
    #: Whether it has any number of entries, each under a name.
    named: bool
    #: The titles of its fields, by which a search finds it.
    fields: list[str]
    entries: list[SettingEntry]


class SettingForm(SettingSection):
    #: The JSON Schema of one entry.
    entry_schema: dict[str, Any]


class SettingEdit(Input):
    name: str = ""
    #: The entry as in `freehold.toml`. Give a secret as `{"new_secret": "TEXT"}`.
    value: JsonValue
    #: The version that was edited, or 0 for a new entry. Without it, any version is replaced.
    base: int | None = None


class ChangedEntry(BaseModel):
    section: str
    name: str
    before: JsonValue
    after: JsonValue


class SettingChange(BaseModel):
    version: int
    at: datetime
    author: str
    entries: list[ChangedEntry]
    can_roll_back: bool
    #: Why it cannot be rolled back.
    why_not: str | None


class SettingChoices(BaseModel):
    """The names that a form offers, by the `choices` hint of a field."""

    groups: list[str]
    accounts: list[str]
    agents: list[str]
    models: list[str]
    outputs: list[str]
    #: The folders under which a path may lie.
    roots: list[str]


@choices_router.get("")
async def list_choices(admin: Caller, app: AppDep) -> SettingChoices:
    return SettingChoices(
        groups=[group.name for group in await app.database.read(groups.list_groups)],
        accounts=[account.name for account in await app.database.read(people.everyone)],
        agents=[*app.agents],
        models=[*app.catalogue.models],
        outputs=[*app.settings.outputs],
        roots=app.settings.roots,
    )


@router.get("")
async def list_sections(admin: Caller, app: AppDep) -> Page[SettingSection]:
    return Page(items=[_section(app.settings_store, section) for section in SECTIONS.values()])


@router.get("/{section}")
async def get_section(section: Id, admin: Caller, app: AppDep) -> SettingForm:
    found = section_named(section)
    shown = dict(_section(app.settings_store, found))
    return SettingForm(**shown, entry_schema=found.schema)


@router.put("/{section}")
async def save_entry(section: Id, given: SettingEdit, admin: Caller, app: AppDep) -> SettingForm:
    """Try an entry, keep it, and apply it in every process. An error names the fields at fault."""
    admin.require_unlimited()
    edits = {Key(section, given.name): Edit(given.value, given.base)}
    await app.settings_editor.save(edits, admin.account.name)
    return await get_section(section, admin, app)


@router.delete("/{section}", status_code=204)
async def remove_entry(
    section: Id, admin: Caller, app: AppDep, name: str = "", base: int | None = None
) -> None:
    """Remove an entry. A section that is one table goes back to its defaults."""
    admin.require_unlimited()
    key, store = Key(section, name), app.settings_store
    if key not in store.locked and (key not in store.entries or store.entries[key].value is None):
        raise NotFound("There is no such entry.")
    await app.settings_editor.save({key: Edit(None, base)}, admin.account.name)


@changes_router.get("")
async def list_changes(
    admin: Caller,
    app: AppDep,
    cursor: Annotated[int | None, Query(ge=1, le=_MAX_VERSION)] = None,
    limit: Limit = 50,
) -> Page[SettingChange]:
    """List the changes to the settings, the newest first."""
    newest = cursor or await app.database.read(history.version)
    found = await app.database.read(history.changes, newest, limit + 1)
    changes = [_change(app.settings_store, change) for change in found]
    return Page.of(changes, limit, lambda change: str(change.version - 1))


@changes_router.post("/{version}/roll-back", status_code=204)
async def roll_back(
    version: Annotated[int, Path(ge=1, le=_MAX_VERSION)], admin: Caller, app: AppDep
) -> None:
    """Undo one change. That is itself a change, which is tried and recorded like any other."""
    admin.require_unlimited()
    await app.settings_editor.roll_back(version, admin.account.name)


def _change(store: SettingsStore, change: history.Change) -> SettingChange:
    why_not = store.why_final(change)
    if not why_not and any(SECTIONS[key.section].mark.is_for_operator for key in change.after):
        why_not = "Only a command on Freehold's machine can roll this back."
    return SettingChange(
        version=change.version,
        at=to_datetime(change.at),
        author=change.author,
        entries=[
            ChangedEntry(section=key.section, name=key.name, before=change.before[key], after=after)
            for key, after in change.after.items()
        ],
        can_roll_back=not why_not,
        why_not=why_not,
    )


def _section(store: SettingsStore, section: Section) -> SettingSection:
    entries = [
        SettingEntry(
            name=key.name,
            value=None,
            outline=outline(store.file, key),
            version=0,
            locked=True,
            problem=None,
        )
        for key in section.keys_in(store.file)
    ]
    for key, (value, version) in store.entries.items():
        if key.section == section.name and value is not None and key not in store.locked:
            problem = str(store.problems[key]) if key in store.problems else None
            entries.append(
                SettingEntry(
                    name=key.name, value=value, version=version, locked=False, problem=problem
                )
            )
    return SettingSection(
        id=section.name,
        title=section.mark.title,
        description=section.field.description or "",
        group=section.mark.group,
        named=section.is_named,
        fields=section.field_titles,
        entries=entries,
    )
