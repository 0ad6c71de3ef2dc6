"""Install programs from conda-forge, without root. Usage: conda.py FOLDER PACKAGE..."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def main(folder: Path, *packages: str) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


# The folder is written into the programs, so it must be absolute.
asyncio.run(main(Path(sys.argv[1]).resolve(), *sys.argv[2:]))
os._exit(0)  # Its worker threads can crash an interpreter that is shutting down.
