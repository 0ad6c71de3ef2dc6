"""Keep the agents of an older home editable on the page, which used to write their files.

Nothing says which files the page wrote. So each is copied into the store and left where it is,
and the copy counts until the operator changes the file.
"""

from contextlib import suppress
from pathlib import Path

from pydantic import JsonValue

from freehold.agents.roster import digest_of, read_files
from freehold.configuration import history
from freehold.configuration.agents_and_policies import AGENTS, IMPORTED
from freehold.configuration.sections import Key
from freehold.errors import FreeholdError
from freehold.policy.files import LAST_GOOD, OLD_LAST_GOOD
from freehold.settings.texts import MAX_TEXT
from freehold.store.database import Database, advisory_lock


def import_agents(home: Path, database: Database) -> None:
    # Only a home on which an older version has run has this file.
    if not (home / OLD_LAST_GOOD).exists():
        return
    try:
        files = read_files(home)
    except FreeholdError:
        return  # The start reports the file, and this is tried again once it can be read.
    values: dict[Key, JsonValue] = {}
    for name, file in files.items():
        if 0 < len(file.text) <= MAX_TEXT and name.isprintable() and len(name) <= 200:
            values[Key(AGENTS, name)] = {"text": file.text}
            values[Key(IMPORTED, name)] = digest_of(file.text)
    with database.writing() as tx:
        advisory_lock(tx, history.table.name)
        if values and not any(key.section == IMPORTED for key in history.entries(tx)):
            history.append(tx, values, history.UPGRADE)
    with suppress(FileNotFoundError):  # Another process was first.
        (home / OLD_LAST_GOOD).rename(home / LAST_GOOD)
