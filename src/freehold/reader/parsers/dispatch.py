"""Choose the parser for a file, and limit how much the files inside it can unpack to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module

from .kinds import kind_of, parser_of
from .parts import Omission, Page, ParseJob, Part, Unreadable

MAX_DEPTH, MAX_INNER_FILES, MAX_INNER_BYTES = 5, 5000, 1 << 30

#: Compiled libraries report a lack of memory with errors of their own.
_NO_MEMORY = re.compile("failed to map segment|cannot map zero-fill|bad_alloc|allocate memory")


class OverLimit(Unreadable):
    """A limit was reached, which ends the reading of the outermost file too."""


@dataclass
class Dispatcher:
    languages: Sequence[str]
    inner_files: int = 0
    inner_bytes: int = 0

    def job(self, name: str, content: bytes, depth: int = 0) -> ParseJob:
        inner = partial(self._read_inner, depth=depth + 1)
        return ParseJob(name, kind_of(name, content), self.languages, inner)

    def read(self, name: str, content: bytes, depth: int = 0) -> Iterator[Part]:
        job = self.job(name, content, depth)
        yield from import_module(f".{parser_of(job.kind)}", __package__).read(content, job)

    def _read_inner(self, name: str, content: bytes, depth: int) -> Iterator[Part]:
        self.inner_files += 1
        self.inner_bytes += len(content)
        if depth > MAX_DEPTH:
            raise OverLimit(f"it has files packed in files more than {MAX_DEPTH} deep")
        require_within_limits(self.inner_files, self.inner_bytes)
        yield f"\n[File: {name}]\n"
        yield from guarded(name, (_within(name, one) for one in self.read(name, content, depth)))
        yield f"\n[End of {name}]\n"


def require_within_limits(files: int, size: int) -> None:
    if files > MAX_INNER_FILES:
        raise OverLimit(f"it holds more than {MAX_INNER_FILES:,} files")
    if size > MAX_INNER_BYTES:
        raise OverLimit(f"it unpacks to more than {MAX_INNER_BYTES >> 30} GiB")


def _within(name: str, part: Part) -> Part:
    match part:
        # Only the outermost file's own pages can be cited by number.
        case Page():
            return f"\n[{part.unit} {part.number} of {name}]\n"
        case Omission():
            return Omission(f"in {name}, {part.what}")
    return part


def guarded(name: str, parts: Iterator[Part]) -> Iterator[Part]:
    """Turn the failure of one thing inside a file into an omission, so that the rest is read."""
    try:
        yield from parts
    except (OverLimit, MemoryError):
        raise
    except Exception as error:  # noqa: BLE001 (A parser can raise anything at a damaged file.)
        yield Omission(f"{name}, because {cause_of(error)}")


def cause_of(error: BaseException) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return "it needs more memory than is allowed"
    return f"it is damaged, or was cut short ({' '.join(str(error).split())[:200]})"
