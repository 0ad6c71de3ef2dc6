"""The home: the one folder that holds all of Freehold's state."""

import fcntl
import os
import secrets
import shlex
import sysconfig
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from freehold.errors import FreeholdError

#: Each running process keeps a file locked in this folder, to show that it is alive.
NODES = "nodes"
#: This folder tells a home from the others on its database. No backup holds it.
MACHINE = "machine"
#: With these two variables, an empty home joins an installation.
DATABASE_VARIABLE, SECRET_VARIABLE = "FREEHOLD_DATABASE", "FREEHOLD_MACHINE_SECRET"
#: A home that gets the operator's files from another keeps its copy in this folder. Freehold
#: replaces and deletes it, so it has a name that nobody would give a folder of their own.
MIRROR = "operator-files.mirror"


def open_home() -> Path:
    """Return the home. It is created if needed, and only its owner can access it."""
    named = os.environ.get("FREEHOLD_HOME")
    home = Path(named).expanduser().resolve() if named else platformdirs.user_data_path("freehold")
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        home.chmod(0o700)
    except OSError as error:
        raise FreeholdError(
            f"Cannot use {home} as the home: {error.strerror}. "
            "Set FREEHOLD_HOME to a folder that you own."
        ) from error
    return home


def operator_folder(home: Path) -> Path:
    """Return the folder that has the operator's files: the home, or its mirror of the main one."""
    return home / MIRROR if (home / MIRROR).exists() else home


def machine_secret() -> str:
    return os.environ.get(SECRET_VARIABLE, "").strip()


def shell_line(home: Path, *arguments: str) -> str:
    """Return a `freehold` command for this home that works as copied, in any shell here."""
    line = shlex.join([f"{sysconfig.get_path('scripts')}/freehold", *arguments])
    is_named = os.environ.get("FREEHOLD_HOME")
    return f"FREEHOLD_HOME={shlex.quote(str(home))} {line}" if is_named else line


def resolve_path(home: Path, path: str) -> Path:
    """Resolve a path from the settings, which may be relative to the home or begin with `~`."""
    # `Path.expanduser` would raise for a user who does not exist.
    return home / os.path.expanduser(path)  # noqa: PTH111


def operator_path(home: Path, path: str) -> Path:
    """Resolve the path of a document that the main home publishes if it lies inside it."""
    mirrored = resolve_path(operator_folder(home), path)
    return mirrored if mirrored.exists() else resolve_path(home, path)


def read_text(path: Path) -> str:
    """Read a file that the operator wrote."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FreeholdError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise FreeholdError(f"Cannot read {path}: {error.strerror}.") from error


def is_file_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def signing_key(home: Path) -> bytes:
    """Return the key that signs links and unfinished sign-ins. Losing it only ends those early."""
    if not (path := home / "signing.key").exists():
        write_atomically(path, secrets.token_bytes(32), replace=False)
    return path.read_bytes()


def write_atomically(
    path: Path, content: bytes, *, replace: bool = True, mode: int = 0o600
) -> None:
    """Write a file so that a crash leaves either its old content or the new, never a part."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        if replace:
            draft.replace(path)
        else:
            with suppress(FileExistsError):
                path.hardlink_to(draft)
