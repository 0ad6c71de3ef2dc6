"""A piece of the home's disk that Freehold holds, for the time when the rest is full.

Stopping, deleting, signing in and starting all have to write a little. On a full disk they borrow
the reserve, and it takes back whatever they leave, so that ordinary work cannot use it up.

The reserve is a file and a few empty ones, which hold inodes. The file's length is how much the
reserve claims, and its blocks are how much it has. Borrowers hold a shared lock on it, so that no
process takes the space back while another still needs it.
"""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from freehold.store.disk import Disk

FOLDER = "cache/reserve"

_MIB = 1 << 20
_MIN_BYTES, _MAX_BYTES = 16 * _MIB, 256 * _MIB
_INODES = 16
_BLOCK, _LONGEST_STEP = 4096, 16 << 20


class Reserve:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._file = home / FOLDER / "space"
        self._empty_files = [home / FOLDER / str(number) for number in range(_INODES)]

    @property
    def held(self) -> int:
        """Return how many bytes the reserve has now."""
        try:
            return _held(self._file.stat())
        except FileNotFoundError:
            return 0

    @property
    def owed(self) -> int:
        """Return how many bytes the reserve has lent, and will take back."""
        try:
            info = self._file.stat()
        except FileNotFoundError:
            return 0
        return info.st_size - _held(info)

    def take(self) -> None:
        """Take back what was lent, and grow to the full size if the disk has room for that."""
        wanted, held = self._wanted(), self.held
        if held >= wanted and self._empty_files[-1].exists():
            return
        # The disk may be too full, or the reserve lent. Either way, this is tried again later.
        with suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB) as file:
                if Disk.of(self._home).free >= 2 * wanted - held:
                    os.ftruncate(file, wanted)
                _fill(file)
                for path in self._empty_files:
                    path.touch()

    def shrink(self) -> None:
        """Shrink the reserve to a quarter if the disk is full, so that chats can go on."""
        if Disk.of(self._home).spare < 0 and self._file.exists():
            with self._locked(fcntl.LOCK_SH) as file:
                os.ftruncate(file, min(os.fstat(file).st_size, self._wanted() // 4))

    @contextmanager
    def lent(self) -> Iterator[None]:
        """If the disk is full, free the reserve while the block runs."""
        if not self._is_needed():
            yield
            return
        try:
            with self._locked(fcntl.LOCK_SH) as file:
                claimed = os.fstat(file).st_size
                if self.held:
                    os.ftruncate(file, 0)
                    os.ftruncate(file, claimed)
                for path in self._empty_files:
                    path.unlink(missing_ok=True)
                yield
        finally:
            self.take()

    @asynccontextmanager
    async def borrowed(self) -> AsyncIterator[None]:
        """Do what `lent` does, without blocking the event loop."""
        if not self._is_needed():
            yield
            return
        loan = ExitStack()
        try:
            await asyncio.to_thread(loan.enter_context, self.lent())
            yield
        finally:
            await asyncio.to_thread(loan.close)

    def _is_needed(self) -> bool:
        return Disk.of(self._home).free - self.owed < self._wanted() and self._file.exists()

    def _wanted(self) -> int:
        """Return the full size. It grows with SQLite's file, since deleting rewrites pages."""
        size = _MIN_BYTES
        with suppress(FileNotFoundError):
            size += (self._home / "freehold.db").stat().st_size // _MIB * _MIB
        return min(size, _MAX_BYTES, Disk.of(self._home).total // 8) // _BLOCK * _BLOCK

    @contextmanager
    def _locked(self, how: int) -> Iterator[int]:
        file = os.open(self._file, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(file, how)
            yield file
        finally:
            os.close(file)


def _held(info: os.stat_result) -> int:
    return min(info.st_blocks * 512, info.st_size)


def _fill(file: int) -> None:
    """Give the file as many of its blocks as the disk has left."""
    info = os.fstat(file)
    held, step = _held(info), _LONGEST_STEP
    while held < info.st_size and step >= _BLOCK:
        length = min(step, info.st_size - held)
        try:
            _allocate(file, held, length)
            held += length
        except OSError:
            step = length // 2 // _BLOCK * _BLOCK


def _allocate(file: int, start: int, length: int) -> None:
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file, start, length)
    # Some file systems only pretend to allocate, and store zeros in no space.
    if os.fstat(file).st_blocks * 512 < start + length:
        os.pwrite(file, os.urandom(length), start)
