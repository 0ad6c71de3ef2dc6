"""Snapshots of an engine's state, and their copies on disk. Losing one costs only time."""

import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

# The ledger needs the disk more than a cache does.
_LEAVE_FREE = 1 << 30


class PrefixSnapshot:
    """An anonymous file that the engine opens by `path`. It cannot outlive this process."""

    def __init__(self) -> None:
        self._descriptor = os.memfd_create("prefix")
        self.path = Path(f"/proc/{os.getpid()}/fd/{self._descriptor}")

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def __del__(self) -> None:
        # A thread may still be writing it to disk when the memory tier lets go of it.
        if hasattr(self, "path"):
            os.close(self._descriptor)


class DiskTier:
    """Keeps each snapshot in a file named `CHAT.NAMESPACE.CHECKSUM`, which the engine can read."""

    def __init__(self, home: Path, limit: int) -> None:
        self._folder = home / "cache" / "prefixes"
        self.limit = limit

    def find(self, chat_id: str, namespace: str) -> Path | None:
        for path in self._folder.glob(f"{chat_id}.{namespace}.*"):
            with suppress(OSError):
                # The engine would take damaged state, or another model's, and write nonsense.
                if path.suffix == f".{_checksum(path, namespace)}":
                    os.utime(path)
                    return path
                path.unlink()
        return None

    def store(self, chat_id: str, namespace: str, snapshot: PrefixSnapshot) -> None:
        draft = self._folder / "draft"
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            older = list(self._folder.glob(f"{chat_id}.{namespace}.*"))
            if self._make_room(snapshot.size, replacing=older):
                name = f"{chat_id}.{namespace}.{_checksum(snapshot.path, namespace)}"
                try:
                    shutil.copyfile(snapshot.path, draft)
                    draft.replace(self._folder / name)
                finally:
                    draft.unlink(missing_ok=True)
                for path in older:
                    if path.name != name:
                        path.unlink()

    def load(self, chat_id: str, namespace: str) -> PrefixSnapshot | None:
        with suppress(OSError):
            if path := self.find(chat_id, namespace):
                snapshot = PrefixSnapshot()
                shutil.copyfile(path, snapshot.path)
                return snapshot
        return None

    def touch(self, chat_id: str, namespace: str) -> None:
        """Mark a snapshot as used, although it was taken from memory."""
        with suppress(OSError):
            for path in self._folder.glob(f"{chat_id}.{namespace}.*"):
                os.utime(path)

    def prune(self, start: str, keep: int) -> None:
        """Delete the files whose names begin with `start`, but for the most recently used."""
        with suppress(OSError):
            paths = sorted(self._folder.glob(f"{start}*"), key=lambda path: path.stat().st_mtime_ns)
            for path in paths[:-keep]:
                path.unlink()

    def delete(self, chat_id: str) -> None:
        # A crash can leave a draft, and nothing says whose it is.
        for path in [*self._folder.glob(f"{chat_id}.*"), self._folder / "draft"]:
            path.unlink(missing_ok=True)

    def _make_room(self, size: int, replacing: list[Path]) -> bool:
        if size > self.limit:
            return False
        others = {path: path.stat() for path in self._folder.glob("*.*") if path not in replacing}
        used = sum(stat.st_size for stat in others.values())
        for path in sorted(others, key=lambda path: others[path].st_mtime_ns):
            if used + size <= self.limit and self._free() >= size:
                break
            path.unlink(missing_ok=True)
            used -= others[path].st_size
        return self._free() >= size

    def _free(self) -> int:
        return shutil.disk_usage(self._folder).free - _LEAVE_FREE


def _checksum(path: Path, namespace: str) -> str:
    checksum = zlib.crc32(namespace.encode())
    with path.open("rb") as file:
        while block := file.read(1 << 18):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"
