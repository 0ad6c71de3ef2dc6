"""The operator's files as the vault holds them: a listing, and each content under its digest."""

import base64
import hashlib
from collections.abc import Mapping

import orjson
import sqlalchemy as sa

from freehold import vault
from freehold.configuration.sharing.own import OwnFile
from freehold.errors import Unavailable
from freehold.vault import INSTALLATION, PUBLISHED_FILE, Vault

#: Each file's digest by its path in the home. That of an executable file ends in `+x`.
Listing = dict[str, str]

EXECUTABLE = "+x"

_LISTING, _DIGEST = "operator-files:listing", "operator-files:digest"
_PUBLISHER = "operator-files:publisher"


def listing_of(files: Mapping[str, OwnFile]) -> Listing:
    return {
        name: file.digest + (EXECUTABLE if file.is_executable else "")
        for name, file in files.items()
    }


def digest_of(listing: Listing) -> str:
    return hashlib.sha256(orjson.dumps(listing, option=orjson.OPT_SORT_KEYS)).hexdigest()


def digest(tx: sa.Connection, keeper: Vault) -> str | None:
    """Return the digest of the listing, or None if no home has published its files yet."""
    return keeper.get(tx, INSTALLATION, _DIGEST)


def publisher(tx: sa.Connection, keeper: Vault) -> str | None:
    """Return the id of the home that published last."""
    return keeper.get(tx, INSTALLATION, _PUBLISHER)


def note_publisher(tx: sa.Connection, keeper: Vault, home_id: str) -> None:
    keeper.put(tx, INSTALLATION, _PUBLISHER, home_id)


def listing(tx: sa.Connection, keeper: Vault) -> Listing:
    return dict(orjson.loads(keeper.get(tx, INSTALLATION, _LISTING) or "{}"))


def content(tx: sa.Connection, keeper: Vault, listed: str) -> bytes:
    if (text := keeper.get(tx, INSTALLATION, _row_of(listed))) is None:
        raise Unavailable("The operator's files changed while they were fetched. Try again.")
    return base64.b64decode(text)


def replace(tx: sa.Connection, keeper: Vault, new: Listing, files: Mapping[str, OwnFile]) -> None:
    """Publish a listing. `files` has at least those whose content is new."""
    row = vault.table.c
    ours = row.owner_id == INSTALLATION, row.name.startswith(PUBLISHED_FILE)
    held = {*tx.scalars(sa.select(row.name).where(*ours))}
    wanted = {_row_of(listed): name for name, listed in new.items()}
    for name in wanted.keys() - held:
        keeper.put(tx, INSTALLATION, name, base64.b64encode(files[wanted[name]].read()).decode())
    for name in held - wanted.keys():
        keeper.put(tx, INSTALLATION, name, None)
    keeper.put(tx, INSTALLATION, _LISTING, orjson.dumps(new).decode())
    keeper.put(tx, INSTALLATION, _DIGEST, digest_of(new))


def _row_of(listed: str) -> str:
    return PUBLISHED_FILE + listed.removesuffix(EXECUTABLE)
