"""Set the clock of an installation's processes, without touching the machine's."""

import sys
from pathlib import Path

_PROGRAM = Path(__file__).parents[1] / "automation" / "wrong_clock.py"


class Clock:
    def __init__(self, freehold):
        """Make this before the installation starts."""
        self._file = freehold.home.with_name(f"{freehold.home.name}.clock")
        self.set(0)
        freehold.program = [sys.executable, "-P", str(_PROGRAM), str(self._file)]

    def set(self, seconds_ahead):
        (fresh := self._file.with_suffix(".new")).write_text(str(seconds_ahead))
        fresh.replace(self._file)
