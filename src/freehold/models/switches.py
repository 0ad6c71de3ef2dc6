"""The host mode and the default model. They are files, so a command can set them with no server."""

import os
from pathlib import Path

from freehold.home import write_atomically
from freehold.settings import Settings
from freehold.settings.models import MODES, Mode


class Switches:
    def __init__(self, home: Path, settings: Settings) -> None:
        self._folder, self._configured = home / "switches", settings.default_model or ""

    @property
    def mode(self) -> Mode:
        return name if (name := self._read("mode")) in MODES else "compute"

    @property
    def model(self) -> str:
        """It lapses when `default_model` changes, so the later word counts."""
        name, _, configured = self._read("model").partition("\n")
        return name if configured == self._configured else ""

    def set_mode(self, mode: Mode) -> None:
        self._write("mode", mode)

    def set_model(self, name: str) -> None:
        self._write("model", f"{name}\n{self._configured}")

    def _read(self, name: str) -> str:
        # It is asked at every step, and most homes have none.
        if not os.access(self._folder, os.F_OK):
            return ""
        try:
            return (self._folder / name).read_text("utf-8", "replace").strip()
        except FileNotFoundError:
            return ""

    def _write(self, name: str, text: str) -> None:
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._folder / name, text.encode())
