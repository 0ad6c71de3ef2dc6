"""Keep an edit from sending a secret anywhere but where it was given for, which would show it."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import sqlalchemy as sa
from pydantic import JsonValue

from freehold import vault
from freehold.configuration import history
from freehold.configuration.merging import page_limits
from freehold.configuration.sections import Key, section_named
from freehold.errors import FreeholdError, Invalid
from freehold.settings import Settings
from freehold.settings.values import Credential, Secret


@dataclass(frozen=True)
class MovedSecrets:
    """The secrets that an edit sends somewhere new. Each name is under the path of its field."""

    #: These are the installation's.
    stored: dict[str, str]
    #: Each person stores their own secret under such a name.
    personal: dict[str, str]
    #: The personal names that the other entries have.
    taken: set[str]

    @classmethod
    def of(cls, home: Path, draft: Settings, key: Key, old: JsonValue, new: JsonValue) -> Self:
        def secrets_of(value: JsonValue) -> tuple[dict[str, Secret], list[object]]:
            limits = page_limits(home, draft)
            found = vault.secrets_in(section_named(key.section).validate(key.name, value, limits))
            named = {".".join(map(str, at)): one for at, one in found if isinstance(one, Secret)}
            return named, limits.destinations

        used, destinations = secrets_of(new)
        with suppress(FreeholdError):  # There may have been no entry, or none that is valid.
            had, old_destinations = secrets_of(old)
            if destinations == old_destinations:
                used = {at: one for at, one in used.items() if _names(had.get(at)) != _names(one)}
        others = (one for at, one in vault.secrets_in(draft) if at[:2] != key)
        return cls(
            stored={at: one.stored for at, one in used.items() if one.stored},
            personal={at: name for at, one in used.items() if (name := _names(one)[1])},
            taken={name for one in others if (name := _names(one)[1])},
        )

    def require_typed(self, typed: Collection[str]) -> None:
        problem = "Type the secret. A stored one is kept only while its address stays the same."
        _refuse([at for at, name in self.stored.items() if name not in typed], problem)

    def require_unclaimed(self, tx: sa.Connection) -> None:
        secret = vault.table.c
        given = sa.select(secret.name).where(secret.owner_id != vault.INSTALLATION)
        if self.personal:
            self._refuse_personal(
                {*tx.scalars(given.where(secret.name.in_(self.personal.values())))}
            )

    def require_unused_since(self, tx: sa.Connection, removal: int, value: JsonValue) -> None:
        """A removed entry gets people's secrets back, unless another has asked for them since."""
        newest = history.version(tx)
        later = history.changes(tx, newest, newest - removal) if self.personal else []
        values = (
            one for change in later for one in (*change.before.values(), *change.after.values())
        )
        self._refuse_personal(
            {name for one in values if one != value for name in _personal_in(one)}
        )

    def _refuse_personal(self, claimed: set[str]) -> None:
        taken = self.taken | claimed
        problem = "People's secrets of this name are for another address. Choose a new name."
        _refuse([at for at, name in self.personal.items() if name in taken], problem)


def _names(secret: object) -> tuple[str | None, str | None]:
    """Return its name as a stored secret, and as a personal one."""
    stored = secret.stored if isinstance(secret, Secret) else None
    return stored, secret.personal if isinstance(secret, Credential) else None


def _personal_in(value: JsonValue) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(name := value.get("personal"), str):
        yield name
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _personal_in(inner)


def _refuse(paths: list[str], problem: str) -> None:
    if paths:
        raise Invalid(problem, fields=dict.fromkeys(paths, problem))
