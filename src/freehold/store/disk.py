"""The disk under a folder: how much room it has, and making writes outlast a power cut."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_MAX_KEPT_FREE = 512 << 20
_MAX_WARNING_LEVEL = 2 << 30
#: The size given to a file system that reports none, such as a tmpfs with no limit.
_UNBOUNDED = 1 << 60


@dataclass(frozen=True)
class Disk:
    total: int
    free_bytes: int
    #: Both are 0 on a file system that has no fixed number of inodes.
    inodes: int
    free_inodes: int

    @classmethod
    def of(cls, path: Path) -> Self:
        """Measure the disk that holds `path`, or that will hold it once it is created."""
        info = os.statvfs(path if path.exists() else path.parent)
        if not info.f_blocks:
            return cls(_UNBOUNDED, _UNBOUNDED, 0, 0)
        block = info.f_frsize
        return cls(info.f_blocks * block, info.f_bavail * block, info.f_files, info.f_favail)

    @property
    def free(self) -> int:
        """Return the free bytes. A disk with a tenth of its inodes left is nine tenths full."""
        if not self.inodes:
            return self.free_bytes
        return min(self.free_bytes, self.total * self.free_inodes // self.inodes)

    @property
    def spare(self) -> int:
        """Return the bytes that people's files may still take. The rest is for the database."""
        return self.free - min(self.total // 32, _MAX_KEPT_FREE)

    @property
    def bytes_per_inode(self) -> int:
        return self.total // self.inodes if self.inodes else 0

    @property
    def is_low(self) -> bool:
        return self.free < min(self.total // 4, _MAX_WARNING_LEVEL)

    def describe(self) -> str:
        if self.is_low and self.free < self.free_bytes // 2:
            return f"room for {self.free_inodes:,} more files"
        return f"{amount(self.free_bytes)} free of {amount(self.total)}"


def amount(size: int) -> str:
    """Return a number of bytes as people read it, such as 1.5 GiB."""
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >= 1 << power:
            return f"{round(size / (1 << power), 1):g} {unit}"
    return f"{max(size, 0)} bytes"


def sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
