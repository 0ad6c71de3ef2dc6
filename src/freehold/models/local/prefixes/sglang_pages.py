"""SGLang's disk cache. Its files are named by hashes, so no file can be traced to a chat."""

import os
from pathlib import Path


def folder_of(home: Path) -> Path:
    """Return the folder that has a subfolder of pages for each configuration."""
    return home / "cache" / "nixl"


def delete_all(home: Path) -> None:
    """Delete every page, whether or not SGLang is running. It takes a missing page for a miss.

    The folders stay, because SGLang makes them only once.
    """
    for folder, _, names in os.walk(folder_of(home)):
        for name in names:
            Path(folder, name).unlink(missing_ok=True)
