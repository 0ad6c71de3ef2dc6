"""Give a new home the installation's keys.

The machines' secret is the key of the vault. The other two keys are kept in the database, encrypted
with it, so the database alone reveals none of the three.
"""

import base64
import hashlib
import secrets
from pathlib import Path

import sqlalchemy as sa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from freehold import vault
from freehold.errors import FreeholdError
from freehold.home import SECRET_VARIABLE, machine_secret, signing_key, write_atomically
from freehold.ledger.chain import heads
from freehold.machines import records
from freehold.settings.values import OutsideSecret
from freehold.store.database import Database

HOW_TO_JOIN = "On a machine that has the installation, run: freehold machine add"

_NONCE_BYTES, _KEY_BYTES, _SECRET_CHARACTERS = 12, 32, 32
_WRONG = f"{SECRET_VARIABLE} is not the secret of this installation. {HOW_TO_JOIN}"


def secret_of(home: Path, setting: OutsideSecret | None) -> str:
    if setting:
        return setting.read(home, "secrets_key")
    return (home / "secrets.key").read_bytes().strip().decode(errors="surrogateescape")


def fetch(home: Path, database: Database, setting: OutsideSecret | None) -> None:
    """See that a home has the database's keys, before anything would make new ones for it."""
    secret = machine_secret()
    if database.is_sqlite or (not secret and _has_keys(home)):
        return
    with database.writing() as tx:
        sealed = records.read_sharing(tx, lock=True).sealed_keys
        if not secret:
            if sealed and not _has_keys(home):
                raise FreeholdError(
                    f"The database belongs to an installation, but {home / 'ledger.key'} is "
                    f"missing. To join it from this machine, set {SECRET_VARIABLE}. {HOW_TO_JOIN}"
                )
        elif (setting or (_has_keys(home) and not sealed)) and secret_of(home, setting) != secret:
            raise FreeholdError(_WRONG)
        elif sealed or not _has_keys(home):
            adopt(home, sealed or _first_keys(tx, secret), secret, is_in_settings=bool(setting))


def publish(tx: sa.Connection, home: Path, secret: str) -> None:
    """Put this home's keys in the database. They must have been found to fit it."""
    _publish(tx, (home / "ledger.key").read_bytes(), signing_key(home), secret)


def unsealed(home: Path, sealed: str, secret: str) -> tuple[bytes, bytes]:
    """Return the ledger's key and the signing key. Raise if the home has another ledger's."""
    try:
        raw = base64.b64decode(sealed)
        keys = _cipher(secret).decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], None).split(b" ")
    except (InvalidTag, ValueError):
        stale = f"The keys in {home} are not those of this installation. Set {SECRET_VARIABLE}."
        raise FreeholdError(_WRONG if machine_secret() else f"{stale} {HOW_TO_JOIN}") from None
    ledger, signing = map(base64.b64decode, keys)
    if _has_keys(home) and (home / "ledger.key").read_bytes() != ledger:
        raise FreeholdError(
            f"The home {home} has the keys of another installation. Give this one an empty home."
        )
    return ledger, signing


def adopt(home: Path, sealed: str, secret: str, *, is_in_settings: bool) -> None:
    """Write the installation's keys into the home."""
    ledger, signing = unsealed(home, sealed, secret)
    files = {} if is_in_settings else {"secrets.key": secret.encode(errors="surrogateescape")}
    # The ledger's key comes last, since it is what marks a home as having its keys.
    for name, key in (files | {"signing.key": signing, "ledger.key": ledger}).items():
        if not (home / name).exists() or (home / name).read_bytes().strip() != key.strip():
            write_atomically(home / name, key)


def _has_keys(home: Path) -> bool:
    return (home / "ledger.key").exists()


def _first_keys(tx: sa.Connection, secret: str) -> str:
    """Make the keys of a new installation, and return them sealed."""
    if any(tx.execute(sa.select(table).limit(1)).first() for table in (heads, vault.table)):
        raise FreeholdError(
            "The database is in use, but does not have its keys yet. Start Freehold once in the "
            "home that has ledger.key, and then try again here."
        )
    if len(secret) < _SECRET_CHARACTERS:
        raise FreeholdError(
            f"{SECRET_VARIABLE} must have at least {_SECRET_CHARACTERS} random characters. For a "
            "new installation, make it with: openssl rand -hex 32"
        )
    return _publish(tx, secrets.token_bytes(_KEY_BYTES), secrets.token_bytes(_KEY_BYTES), secret)


def _publish(tx: sa.Connection, ledger: bytes, signing: bytes, secret: str) -> str:
    nonce, keys = secrets.token_bytes(_NONCE_BYTES), map(base64.b64encode, (ledger, signing))
    sealed = base64.b64encode(nonce + _cipher(secret).encrypt(nonce, b" ".join(keys), None))
    records.change_sharing(tx, sealed_keys=sealed.decode())
    return sealed.decode()


def _cipher(secret: str) -> AESGCM:
    return AESGCM(hashlib.sha256(b"machines" + secret.encode(errors="surrogateescape")).digest())
