"""Store secrets encrypted in the database, and mask them in results and logs."""

import base64
import hashlib
import json
import logging
import re
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

import sqlalchemy as sa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import BaseModel

from freehold.errors import FreeholdError, Invalid, NotFound
from freehold.home import MIRROR, write_atomically
from freehold.settings.values import SECRET_NAME, OutsideSecret, Secret
from freehold.store.database import Database
from freehold.store.schema import Row, metadata, now

#: The owner id of secrets that belong to the installation and not to an account.
INSTALLATION = ""
#: How the names begin under which the main home publishes its files and its outside secrets.
PUBLISHED_FILE, PUBLISHED_SECRET = "operator-file:", "operator-secret:"
MASK = "[secret]"
MAX_CHARACTERS = 16_000
MAX_SECRETS = 200
LOST_KEY_REMEDY = (
    "Put the right secrets.key back, such as from a backup. If it is lost for good, "
    "freehold secret reset deletes the secrets that it locked."
)

#: The keys and positions that lead to a value in the settings.
SettingPath = tuple[str | int, ...]

# A shorter secret may be an ordinary word. Masking it everywhere would spoil results, and would
# let anyone find it by printing a word list.
_MIN_MASKED_LENGTH = 12
_NONCE_BYTES, _KEY_CHARACTERS = 12, 32
_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)([^\s/]{1,1024})(?=@)")
# Freehold keeps only hashes of its own keys and links, so they are known by their shape.
_CREDENTIAL = re.compile(r"(\bBearer )[\w.~+/=-]{20,}|fh-[\w-]{43}")

table = sa.Table(
    "secrets",
    metadata,
    sa.Column("owner_id", sa.Text, primary_key=True),
    # Internal secrets, such as sign-in tokens, have a colon in their name. A person's cannot.
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("sealed", sa.Text, nullable=False),
    sa.Column("expires_at", sa.BigInteger),
)


class Vault:
    def __init__(
        self, home: Path, database: Database, key: OutsideSecret | None, *, checked: bool = True
    ) -> None:
        """With `checked`, raise if the key is missing or decrypts none of the stored secrets."""
        self.database = database
        self._home = home
        self._lock = threading.Lock()
        material = key.read(home, "secrets_key").encode() if key else self._load_key_file(checked)
        if len(material) < _KEY_CHARACTERS:
            raise FreeholdError("secrets_key: must have at least 32 random characters.")
        self._cipher = AESGCM(hashlib.sha256(material).digest())
        self._known: defaultdict[str, list[str]] = defaultdict(list)
        if checked and (rows := self._stored()) and not any(map(self._can_read, rows)):
            source = "secrets_key" if key else home / "secrets.key"
            raise FreeholdError(f"{source} does not open the stored secrets. {LOST_KEY_REMEDY}")

    def can_unseal(self, sealed: str, purpose: str) -> bool:
        try:
            self.unseal(sealed, purpose)
        except FreeholdError:
            return False
        return True

    def drop_unreadable(self, tx: sa.Connection) -> list[str]:
        """Delete the secrets that were stored with another key, and return their names."""
        lost = [row for row in tx.execute(sa.select(table)) if not self._can_read(row)]
        for row in lost:
            self.put(tx, row.owner_id, row.name, None)
        return [row.name for row in lost]

    def seal(self, text: str, purpose: str) -> str:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = self._cipher.encrypt(nonce, text.encode(), purpose.encode())
        return base64.b64encode(nonce + sealed).decode()

    def unseal(self, sealed: str, purpose: str) -> str:
        try:
            raw = base64.b64decode(sealed)
            nonce, ciphertext = raw[:_NONCE_BYTES], raw[_NONCE_BYTES:]
            return self._cipher.decrypt(nonce, ciphertext, purpose.encode()).decode()
        except (InvalidTag, ValueError):
            problem = f"A secret was stored with another key. {LOST_KEY_REMEDY}"
            raise FreeholdError(problem) from None

    def get(self, tx: sa.Connection, owner_id: str, name: str) -> str | None:
        live = sa.or_(table.c.expires_at.is_(None), table.c.expires_at > now())
        query = sa.select(table.c.sealed).filter_by(owner_id=owner_id, name=name).where(live)
        sealed = tx.scalar(query)
        return sealed and self.unseal(sealed, f"{owner_id}/{name}")

    def put(
        self, tx: sa.Connection, owner_id: str, name: str, value: str | None, seconds: int = 0
    ) -> None:
        """Set a secret, which expires after `seconds` if that is given. None deletes it."""
        same = sa.and_(table.c.owner_id == owner_id, table.c.name == name)
        tx.execute(table.delete().where(same | (table.c.expires_at < now())))
        if value is not None:
            sealed = self.seal(value, f"{owner_id}/{name}")
            expires_at = now() + seconds * 1000 if seconds else None
            row = {"owner_id": owner_id, "name": name, "sealed": sealed, "expires_at": expires_at}
            tx.execute(table.insert(), row)

    def store(self, tx: sa.Connection, owner_id: str, name: str, value: str) -> None:
        """Validate and save a secret that a person entered."""
        if not re.fullmatch(SECRET_NAME, name):
            raise Invalid("A secret's name has up to 64 letters, digits and . - _")
        value = value.strip()
        if not value or not value.isprintable() or len(value) > MAX_CHARACTERS:
            raise Invalid(f"A secret is one line of up to {MAX_CHARACTERS} characters.")
        if len({*names(tx, owner_id), name}) > MAX_SECRETS:
            raise Invalid(f"That is past the limit of {MAX_SECRETS} secrets. Delete one first.")
        self.put(tx, owner_id, name, value)
        self.learn(owner_id, value)

    def delete(self, tx: sa.Connection, owner_id: str, name: str) -> None:
        if name not in names(tx, owner_id):
            raise NotFound("There is no such secret.")
        self.put(tx, owner_id, name, None)

    def reveal(self, secret: Secret, key: str) -> str:
        """Return the value of a secret in the settings. `key` names the setting in errors."""
        if secret.stored is None:
            return self.learn(INSTALLATION, self._read_outside(secret, key))
        with self.database.reading() as tx:
            if value := self.get(tx, INSTALLATION, secret.stored):
                return self.learn(INSTALLATION, value)
        raise FreeholdError(f"{key}: it is not stored. Run: freehold secret set {secret.stored}")

    def learn(self, owner_id: str, value: str) -> str:
        """Mask this value from now on, in the log and in its owner's results, and return it."""
        if len(value) >= _MIN_MASKED_LENGTH:
            with self._lock:
                # Tokens are replaced every hour, so those not used for longest are dropped.
                others = [known for known in self._known[owner_id] if known != value]
                self._known[owner_id] = [*others[-2 * MAX_SECRETS :], value]
        return value

    def mask_settings(self, settings: BaseModel) -> None:
        """Start masking every secret in the settings now, before any of them is first used."""
        for _, secret in secrets_in(settings):
            with suppress(FreeholdError, OSError):  # Whatever needs it will say what is wrong.
                if isinstance(secret, Secret):
                    value = self.reveal(secret, "")
                elif isinstance(secret, OutsideSecret):
                    value = self.learn(INSTALLATION, secret.read(self._home, ""))
                else:
                    value = secret
                for _, password in _PASSWORD.findall(value):
                    self.learn(INSTALLATION, unquote(password))

    def masker(self, tx: sa.Connection, owner_ids: Iterable[str]) -> Callable[[str], str]:
        """Return a function that masks outgoing text, even secrets this process has not used."""
        owners = {INSTALLATION, *owner_ids}
        stored = (self.get(tx, owner, name) or "" for owner in owners for name in names(tx, owner))
        values = {value for value in stored if len(value) >= _MIN_MASKED_LENGTH}
        values.update(*(self._known[owner] for owner in owners))
        spellings = _longest_first(values)
        return lambda text: mask_credentials(_replaced(text, spellings))

    def mask(self, text: str, owner_id: str, also: Iterable[str] = ()) -> str:
        return _mask(text, {*self._known[INSTALLATION], *self._known[owner_id], *also})

    def mask_logs(self) -> None:
        for handler in (*logging.getLogger().handlers, *logging.getLogger("freehold").handlers):
            handler.addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        """Mask secrets in a log record. The vault is installed as a filter on log handlers."""
        known = {value for values in [*self._known.values()] for value in values}
        try:
            message = record.getMessage()
        except (TypeError, ValueError, KeyError):  # `logging` does not catch a filter's errors.
            message = str(record.msg)
        record.msg, record.args = _mask(message, known), None
        if record.exc_info:
            record.exc_text = _mask(logging.Formatter().formatException(record.exc_info), known)
        return True

    def _read_outside(self, secret: Secret, key: str) -> str:
        """Read a variable or a file. The main home's comes before this machine's."""
        if not (self._home / MIRROR).exists():
            return secret.read(self._home, key)
        with self.database.reading() as tx:
            published = self.get(tx, INSTALLATION, published_name(secret))
        try:
            return published or secret.read(self._home, key)
        except FreeholdError as error:
            raise FreeholdError(f"{error} The main home does not have it either.") from error

    def _stored(self) -> list[Row]:
        with self.database.reading() as tx:
            small = ~table.c.name.startswith(PUBLISHED_FILE)
            return list(tx.execute(sa.select(table).where(small)))

    def _can_read(self, row: Row) -> bool:
        return self.can_unseal(row.sealed, f"{row.owner_id}/{row.name}")

    def _load_key_file(self, checked: bool) -> bytes:
        path = self._home / "secrets.key"
        # Startup creates the signing key after this key, so check for the signing key first.
        was_started = (self._home / "signing.key").exists()
        exists = path.exists()
        if exists and len(key := path.read_bytes().strip()) >= _KEY_CHARACTERS:
            return key
        if checked and (was_started or exists or self._stored()):
            raise FreeholdError(f"{path} is missing or empty. {LOST_KEY_REMEDY}")
        # If two processes create a new home at the same time, the first one's key is kept.
        write_atomically(path, secrets.token_hex(32).encode(), replace=not checked)
        return path.read_bytes()


def names(tx: sa.Connection, owner_id: str) -> list[str]:
    query = sa.select(table.c.name).filter_by(owner_id=owner_id).where(~table.c.name.contains(":"))
    return sorted(tx.scalars(query))


def published_name(secret: Secret) -> str:
    return PUBLISHED_SECRET + (f"env:{secret.env}" if secret.env else f"file:{secret.file}")


def mask_credentials(text: str) -> str:
    """Mask text that looks like a secret: an API key, a bearer token or a URL's password."""
    return _CREDENTIAL.sub(rf"\1{MASK}", _PASSWORD.sub(rf"\1{MASK}", text))


def secrets_in(
    value: object, path: SettingPath = ()
) -> Iterator[tuple[SettingPath, OutsideSecret | str]]:
    """Find the secrets in the settings, and the addresses that have a password in them."""
    if isinstance(value, OutsideSecret) or (isinstance(value, str) and _PASSWORD.search(value)):
        yield path, value
    elif isinstance(value, BaseModel | dict):
        for key, inner in dict(value).items():
            yield from secrets_in(inner, (*path, key))
    elif isinstance(value, list):
        for position, inner in enumerate(value):
            yield from secrets_in(inner, (*path, position))


def _mask(text: str, values: Iterable[str]) -> str:
    return _replaced(text, _longest_first(values))


def _longest_first(values: Iterable[str]) -> list[str]:
    return sorted({one for value in values for one in _spellings(value)}, key=len, reverse=True)


def _replaced(text: str, spellings: Iterable[str]) -> str:
    for spelling in spellings:
        text = text.replace(spelling, MASK)
    return text


@lru_cache(maxsize=4096)
def _spellings(value: str) -> set[str]:
    """Return the forms in which a server may echo a secret: in a URL, in JSON or in base64."""
    quoted = json.dumps(value)[1:-1]
    spellings = {value, quote(value), quote(value, safe=""), quote_plus(value), quoted}
    spellings |= {quoted.replace("/", r"\/"), json.dumps(quoted)[1:-1]}
    for skipped in range(3):
        rest = value.encode()[skipped:]
        if len(whole := rest[: len(rest) // 3 * 3]) >= 9:
            spellings.add(base64.b64encode(whole).decode())
    return spellings
