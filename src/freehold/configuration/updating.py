"""Change a part of an entry, for the pages that edit one line of it at a time."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from pydantic import JsonValue

from freehold.configuration.editor import Edit, SettingsEditor
from freehold.configuration.history import Entry
from freehold.configuration.sections import Key
from freehold.errors import Conflict

_NONE = Entry(None, 0)


async def update(
    editor: SettingsEditor, key: Key, change: Callable[[Any], JsonValue], author: str
) -> None:
    """Save what `change` makes of the entry, or of None. If another edit comes first, repeat."""
    store = editor.store
    while True:
        old = store.entries.get(key, _NONE)
        value = change(None if key in store.problems else deepcopy(old.value))
        try:
            return await editor.save({key: Edit(value, old.version)}, author)
        except Conflict:
            await store.refresh()
            if store.entries.get(key, _NONE).version == old.version:
                raise
