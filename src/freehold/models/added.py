"""Endpoints that an admin added on the page. Each is kept as a file in the home."""

import hashlib
from pathlib import Path

from pydantic import BaseModel

from freehold.home import write_atomically
from freehold.settings.models import ModelSettings


class Added(BaseModel):
    name: str
    settings: ModelSettings
    #: The API key, encrypted by the vault.
    sealed_key: str | None = None

    def save(self, home: Path) -> None:
        self._path(home).parent.mkdir(exist_ok=True)
        write_atomically(self._path(home), self.model_dump_json(indent=2).encode())

    def delete(self, home: Path) -> None:
        self._path(home).unlink(missing_ok=True)

    def _path(self, home: Path) -> Path:
        return home / "endpoints" / f"{hashlib.sha256(self.name.encode()).hexdigest()[:16]}.json"


def load_added(home: Path) -> list[Added]:
    paths = sorted(home.glob("endpoints/*.json"), key=lambda path: path.stat().st_mtime_ns)
    return [Added.model_validate_json(path.read_bytes()) for path in paths]
