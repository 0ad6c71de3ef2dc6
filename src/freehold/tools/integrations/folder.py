"""A folder of Markdown notes, without its hidden names and with no symbolic link followed."""

import codecs
import os
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from freehold.errors import FreeholdError, Invalid, NotFound, TooLarge
from freehold.tools.integrations.links import key_of
from freehold.tools.integrations.markdown import MarkdownNote
from freehold.workspace.files import Workspace

MAX_FILES = 50_000
MAX_NOTE_BYTES = 1 << 20


def inside(path: str) -> str:
    """Return the canonical spelling of a path in the folder. The folder itself is ""."""
    parts = PurePosixPath(path).parts
    if path.startswith("/") or not is_legible(path) or any(part[0] == "." for part in parts):
        raise ValueError("must be a path inside the notes, with no name that starts with a dot")
    return "/".join(parts)


def is_legible(name: str) -> bool:
    return not any(c < " " or "\ud800" <= c <= "\udfff" for c in name)


def is_note(path: str) -> bool:
    return path.lower().endswith(".md")


@dataclass
class NotesFolder:
    """The notes as one call sees them. The list of files is cached for that call."""

    root: Path
    mask: Callable[[str], str]
    _skipped: set[str] = field(default_factory=set)

    @cached_property
    def files(self) -> list[str]:
        found = list[str]()
        for where, folders, names in os.walk(self.root, onerror=self._cannot_list):
            folders[:] = [name for name in folders if name[0] != "." and is_legible(name)]
            paths = (Path(where, name) for name in names if name[0] != "." and is_legible(name))
            found += [str(p.relative_to(self.root)) for p in paths if not os.path.islink(p)]  # noqa: PTH114
            if len(found) > MAX_FILES:
                raise TooLarge(f"The notes' folder has over {MAX_FILES} files, which is its limit.")
        return sorted(found)

    @property
    def _workspace(self) -> Workspace:
        return Workspace(self.root, follows_root=True)

    @property
    def caveat(self) -> str:
        """A note on the files that could not be read, or an empty string."""
        some = ", ".join(sorted(self._skipped)[:3])
        return f"\n[{len(self._skipped)} could not be read, such as {some}]" if some else ""

    def notes(self) -> Iterator[MarkdownNote]:
        for path in filter(is_note, self.files):
            try:
                yield self.read(path)
            except FreeholdError:
                self._skipped.add(path)

    def read(self, path: str) -> MarkdownNote:
        path = self.stored(path)
        content, changed = self._load(path)
        text = _decoded(path, content).replace("\r\n", "\n").replace("\r", "\n")
        return MarkdownNote(path, self.mask(text), changed)

    def create(self, path: str, text: str) -> None:
        with self._workspace.new_file(self.stored(path)) as file:
            file.write(_as_lines(text, b"\n"))

    def append(self, path: str, text: str) -> None:
        """Append lines with the note's own line ends. The existing bytes do not change."""
        path = self.stored(path)
        old, _ = self._load(path)
        _decoded(path, old)
        ending = b"\r\n" if b"\r\n" in old else b"\n"
        is_open = old.removeprefix(codecs.BOM_UTF8) and not old.endswith((b"\n", b"\r"))
        more = (ending if is_open else b"") + _as_lines(text, ending)
        if len(old) + len(more) > MAX_NOTE_BYTES:
            raise TooLarge(f"{path} would pass the limit of {MAX_NOTE_BYTES >> 20} MiB for a note.")
        self._workspace.append(path, more)

    def stored(self, path: str) -> str:
        """Return the path as it is on disk, where macOS keeps accents apart from their letters."""
        found = self.root
        for part in PurePosixPath(path).parts:
            spellings = (part, *(unicodedata.normalize(form, part) for form in ("NFC", "NFD")))
            found /= next((one for one in spellings if os.path.lexists(found / one)), part)
        return "/".join(found.relative_to(self.root).parts)

    def within(self, folder: str) -> Callable[[str], bool]:
        """Return a test for the paths in a folder. Raise if there is no such folder."""

        def holds(path: str) -> bool:
            return not folder or key_of(path).startswith(f"{key_of(folder)}/")

        if not (any(map(holds, self.files)) or (self.root / self.stored(folder)).is_dir()):
            raise NotFound(f"There is no folder {folder}.")
        return holds

    def _load(self, path: str) -> tuple[bytes, float]:
        with self._workspace.reading(path) as file:
            content, changed = file.read(MAX_NOTE_BYTES + 1), os.fstat(file.fileno()).st_mtime
        if len(content) > MAX_NOTE_BYTES:
            raise TooLarge(f"{path} is over the limit of {MAX_NOTE_BYTES >> 20} MiB for a note.")
        return content, changed

    def _cannot_list(self, error: OSError) -> None:
        self._skipped.add(os.path.relpath(error.filename, self.root))


def _decoded(path: str, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"{path} is not UTF-8 text. Save it as UTF-8 first.") from None


def _as_lines(text: str, ending: bytes) -> bytes:
    return b"".join(line + ending for line in text.encode().splitlines())
