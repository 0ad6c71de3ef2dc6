"""What is worth remembering about a file of weights from one start to the next."""

import hashlib
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from freehold.home import write_atomically

# Qwen3.5's template shows a reply one way until the next user message and another way after it,
# which makes the engine read the whole last turn again. Later Qwen templates have this switch.
_FORGETFUL = "if loop.index0 > ns.last_query_index"
_STEADY = (
    "if (preserve_thinking is defined and preserve_thinking) or loop.index0 > ns.last_query_index"
)


class Weights(BaseModel):
    #: Changes whenever the file is written or replaced.
    stamp: list[int]
    sha256: str
    #: Its own chat template, once an engine has reported it.
    template: str | None = None

    @classmethod
    def of(cls, path: Path) -> "Weights":
        stat = path.stat()
        stamp = [stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        with suppress(OSError, ValidationError):
            if (known := cls.model_validate_json(_notes(path).read_bytes())).stamp == stamp:
                return known
        with path.open("rb") as file:
            return cls(stamp=stamp, sha256=hashlib.file_digest(file, "sha256").hexdigest())

    def save(self, path: Path) -> None:
        with suppress(OSError):  # It can all be found out again.
            write_atomically(_notes(path), self.model_dump_json().encode())

    @property
    def steady_template(self) -> str:
        """A template to use in place of its own, or nothing if its own will do."""
        own = self.template or ""
        return own.replace(_FORGETFUL, _STEADY) if _FORGETFUL in own else ""


def _notes(path: Path) -> Path:
    return path.with_suffix(".json")
