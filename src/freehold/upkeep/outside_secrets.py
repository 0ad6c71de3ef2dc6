"""The secrets that the settings read from variables and files, as an encrypted backup holds them.

Without them a restored home could not start on another machine.
"""

from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from freehold.errors import FreeholdError
from freehold.home import write_atomically
from freehold.settings import Settings
from freehold.settings.values import OutsideSecret
from freehold.vault import SettingPath, secrets_in

#: It is only ever in a backup, and never in a home.
FILE = "outside-secrets.json"
KEY = "secrets_key"

#: The values, by the name of the setting.
Secrets = dict[str, str]

_SECRETS = TypeAdapter(Secrets)


def name_of(path: SettingPath) -> str:
    return ".".join(map(str, path))


def named_in(settings: Settings) -> Iterator[tuple[SettingPath, OutsideSecret]]:
    for path, secret in secrets_in(settings):
        if isinstance(secret, OutsideSecret) and (secret.env or secret.file):
            yield path, secret


def read(secret: OutsideSecret, home: Path) -> str | None:
    try:
        return secret.read(home, "")
    except FreeholdError:
        return None


def collect(home: Path, settings: Settings) -> tuple[bytes, list[str]]:
    """Return the content of the file, and the settings whose secrets could not be read."""
    found = {name_of(path): read(secret, home) for path, secret in named_in(settings)}
    content = _SECRETS.dump_json({name: value for name, value in found.items() if value})
    return content, [name for name, value in found.items() if not value]


def take(stage: Path) -> Secrets:
    """Read and remove the file of an unpacked backup. A backup that is not encrypted has none."""
    if not (path := stage / FILE).is_file():
        return {}
    try:
        return _SECRETS.validate_json(path.read_bytes())
    except ValidationError as error:
        raise FreeholdError(f"The backup's {FILE} cannot be read.") from error
    finally:
        path.unlink()


def place_key(stage: Path, secrets: Secrets) -> bool:
    """Make the backup's `secrets_key` the home's own key. Return whether the backup has one."""
    if key := secrets.get(KEY):
        write_atomically(stage / "secrets.key", key.encode())
    return bool(key)
