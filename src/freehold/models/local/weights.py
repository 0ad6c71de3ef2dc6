"""What is worth remembering about weights from one start to the next."""

import glob
import hashlib
import re
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from freehold.home import write_atomically
from freehold.models.apis.templates import stable_template


class Weights(BaseModel):
    #: This changes whenever one of the files is written or replaced.
    stamp: list[int]
    sha256: str
    #: Its own chat template, once an engine has reported it.
    template: str | None = None

    @classmethod
    def of(cls, home: Path, path: Path) -> "Weights":
        files = files_of(path)
        stats = (file.stat() for file in files)
        stamp = [n for s in stats for n in (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns)]
        with suppress(OSError, ValidationError):
            if (known := cls.model_validate_json(_notes(home, path).read_bytes())).stamp == stamp:
                return known
        digests = []
        for file in files:
            with file.open("rb") as opened:
                digests.append(hashlib.file_digest(opened, "sha256").hexdigest())
        whole = hashlib.sha256("".join(digests).encode()).hexdigest()
        weights = cls(stamp=stamp, sha256=digests[0] if len(digests) == 1 else whole)
        weights.save(home, path)
        return weights

    def save(self, home: Path, path: Path) -> None:
        with suppress(OSError):  # It can all be found out again.
            _notes(home, path).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(_notes(home, path), self.model_dump_json().encode())

    @property
    def stable_template(self) -> str:
        return stable_template(self.template or "")


def files_of(path: Path) -> list[Path]:
    """Return a checkpoint's files, the parts of a split GGUF, or the one file."""
    if path.is_dir():
        return sorted(file for file in path.glob("[!.]*") if file.is_file())
    if split := re.fullmatch(r"(.*)-00001(-of-\d{5}\.gguf)", path.name):
        return sorted(path.parent.glob(f"{glob.escape(split[1])}-*{split[2]}"))
    return [path]


def _notes(home: Path, path: Path) -> Path:
    return home / "cache" / "weights" / f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}.json"
