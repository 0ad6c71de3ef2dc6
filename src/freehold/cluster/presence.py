"""Each process keeps a file in the home locked, so that others see at once when it dies."""

import fcntl
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from freehold.home import MACHINE, NODES, is_file_locked, write_atomically


def machine() -> str:
    return socket.gethostname()


def home_id(home: Path) -> str:
    """Return the id that tells this home from those of other machines."""
    if not (path := home / MACHINE / "id").exists():
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, secrets.token_hex(8).encode(), replace=False)
    return path.read_text().strip()


@contextmanager
def present(home: Path, node_id: str) -> Iterator[None]:
    (home / NODES).mkdir(exist_ok=True)
    with (home / NODES / node_id).open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def announce(home: Path, node_id: str, text: str) -> None:
    """Leave a text, such as a server's address, for the commands on this machine."""
    (home / NODES / f"{node_id}.{machine()}").write_text(text)


def withdraw(home: Path, node_id: str) -> None:
    (home / NODES / f"{node_id}.{machine()}").unlink(missing_ok=True)


def announcements(home: Path) -> Iterator[str]:
    """Yield the texts that live processes on this machine have left, the oldest first."""
    for path in sorted(home.glob(f"{NODES}/*.*")):
        node_id, _, made_on = path.name.partition(".")
        with suppress(FileNotFoundError):
            if made_on == machine() and is_locked(home, node_id) and (text := path.read_text()):
                yield text


def is_known(home: Path, node_id: str) -> bool:
    return (home / NODES / node_id).exists()


def is_locked(home: Path, node_id: str) -> bool:
    """Return whether a process of this machine is alive. Locks may not cross a network."""
    return is_file_locked(home / NODES / node_id)


def forget(home: Path, node_id: str) -> None:
    for path in [*home.glob(f"{NODES}/{node_id}*")]:
        path.unlink(missing_ok=True)
