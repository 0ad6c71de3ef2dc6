"""A command's output. Its start and end stay in memory, and long output is saved to a file."""

from contextlib import suppress
from typing import BinaryIO

from freehold.errors import FreeholdError
from freehold.workspace.files import Workspace

SHOWN_BYTES = 6000

_END = SHOWN_BYTES // 2


class CommandOutput:
    def __init__(self, workspace: Workspace, path: str, max_saved: float) -> None:
        self.size = 0
        self._max_saved = max_saved
        self._workspace = workspace
        self._path = path
        self._start = bytearray()
        self._file: BinaryIO | None = None
        self._failure: str | None = None
        self._unread = bytearray()
        self._skipped = 0
        self._closed = False

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._unread += chunk
        if (excess := len(self._unread) - SHOWN_BYTES) > 0:
            del self._unread[_END : _END + excess]
            self._skipped += excess
        if not self._failure:
            self._start += chunk
            if self._file or self.size > SHOWN_BYTES:
                self.keep()

    def keep(self) -> None:
        """Write the output so far to the file, and from now on the rest."""
        if self._file and self._file.closed:
            return
        if self.size > self._max_saved:
            self._failure = "the workspace has too little room."
            return
        try:
            self._file = self._file or self._workspace.new_file(self._path)
            self._file.write(self._start)
            self._file.flush()
            self._start.clear()
        except (FreeholdError, OSError) as error:
            self._failure = str(error)

    def take(self, limit: int = SHOWN_BYTES) -> str:
        """Return the output since the last call, without its middle if it is over `limit`."""
        unread, skipped = self._unread, self._skipped
        self._unread, self._skipped = bytearray(), 0
        end = min(limit // 2, _END)
        if (excess := len(unread) - 2 * end) > 0:
            del unread[end : end + excess]
            skipped += excess
            self.keep()
            if self._closed:
                self.close()
        if skipped:
            where = f"The whole output is in {self._path}"
            if self._failure:
                where = f"It could not be saved: {self._failure}"
            unread[end:end] = f"\n[{skipped} bytes left out. {where}]\n".encode()
        return unread.decode(errors="replace")

    def close(self) -> None:
        self._closed = True
        if self._file:
            # Closing retries a write that failed, and `keep` has already noted that failure.
            with suppress(OSError):
                self._file.close()
