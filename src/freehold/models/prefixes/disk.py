"""Snapshots on disk, one for each chat. Any of them may vanish at the cost of time alone."""

import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from freehold.models.prefixes.snapshot import Snapshot

# The ledger needs the disk more than a cache does.
_LEAVE_FREE = 1 << 30


class DiskTier:
    """A file is named `CHAT.NAMESPACE`, and holds a checksum and then the snapshot."""

    def __init__(self, home: Path, limit: int) -> None:
        self._folder = home / "cache" / "prefixes"
        self._limit = limit

    def load(self, chat_id: str, namespace: str) -> Snapshot | None:
        path = self._folder / f"{chat_id}.{namespace}"
        with suppress(OSError), path.open("rb") as file:
            expected, snapshot = file.read(4), Snapshot()
            with snapshot.path.open("wb") as memory:
                # The engine would take damaged state, or another model's, and write nonsense.
                if _copy(file, memory, path.name) == expected:
                    os.utime(path)
                    return snapshot
            path.unlink()
        return None

    def store(self, chat_id: str, namespace: str, snapshot: Snapshot) -> None:
        path, draft = self._folder / f"{chat_id}.{namespace}", self._folder / "draft"
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                if self._make_room(snapshot.size + 4, replacing=path):
                    with snapshot.path.open("rb") as memory, draft.open("wb") as file:
                        file.seek(4)
                        checksum = _copy(memory, file, path.name)
                        file.seek(0)
                        file.write(checksum)
                    draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def delete(self, chat_id: str) -> None:
        # A crash can leave a draft, and nothing says whose it is.
        for path in [*self._folder.glob(f"{chat_id}.*"), self._folder / "draft"]:
            path.unlink(missing_ok=True)

    def _make_room(self, size: int, replacing: Path) -> bool:
        if size > self._limit:
            return False
        others = {path: path.stat() for path in self._folder.glob("*.*") if path != replacing}
        used = sum(stat.st_size for stat in others.values())
        for path in sorted(others, key=lambda path: others[path].st_mtime_ns):
            if used + size <= self._limit and self._free() >= size:
                break
            path.unlink(missing_ok=True)
            used -= others[path].st_size
        return self._free() >= size

    def _free(self) -> int:
        return shutil.disk_usage(self._folder).free - _LEAVE_FREE


def _copy(source: BinaryIO, target: BinaryIO, name: str) -> bytes:
    checksum = zlib.crc32(name.encode())
    while block := source.read(1 << 20):
        checksum = zlib.crc32(block, checksum)
        target.write(block)
    return checksum.to_bytes(4)
