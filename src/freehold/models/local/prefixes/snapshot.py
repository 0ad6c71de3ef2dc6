"""The engine's state for one prompt, held in a file that exists only in memory."""

import os
from pathlib import Path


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
