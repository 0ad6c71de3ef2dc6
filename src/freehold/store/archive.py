"""A backup's file: a gzipped tar of a header, a home, and a manifest with a line for each entry.

With a passphrase, all of that is encrypted in the age format.
"""

import gzip
import hashlib
import io
import itertools
import json
import os
import stat
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Literal

from pydantic import BaseModel, ValidationError

from freehold.errors import FreeholdError
from freehold.store import age, revisions
from freehold.store.disk import sync

FORMAT = 1

Kind = Literal["file", "folder", "link"]

_HEADER, _HOME, _MANIFEST = "freehold-backup.json", "home/", "manifest.jsonl"
_TYPES: dict[Kind, bytes] = {
    "file": tarfile.REGTYPE,
    "folder": tarfile.DIRTYPE,
    "link": tarfile.SYMTYPE,
}
_KINDS = {code: kind for kind, code in _TYPES.items()}
_CHUNK = 1 << 20


class Header(BaseModel):
    format: int = FORMAT
    version: str
    revision: str
    taken_at: int
    #: Whether the backup has the whole home, and not only the database and the keys.
    whole: bool


@dataclass(frozen=True)
class ArchiveEntry:
    #: The path is relative to the home.
    path: str
    kind: Kind = "file"
    size: int = 0
    mode: int = 0o600
    changed: int = 0
    #: Where a link points.
    target: str = ""

    @classmethod
    def of(cls, path: str, info: os.stat_result, target: str = "") -> "ArchiveEntry":
        kind: Kind = "link" if target else "folder" if stat.S_ISDIR(info.st_mode) else "file"
        size = info.st_size if kind == "file" else 0
        return cls(path, kind, size, info.st_mode & 0o777, int(info.st_mtime), target)

    def line(self, sha256: str) -> bytes:
        return json.dumps(vars(self) | {"sha256": sha256}).encode() + b"\n"


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, _CHUNK), b"")


class ArchiveWriter:
    def __init__(
        self, path: Path, output: gzip.GzipFile, manifest: IO[bytes], header: Header
    ) -> None:
        #: The caller may change this to another path in the same folder, until the end.
        self.path = path
        self._output, self._manifest = output, manifest
        text = header.model_dump_json().encode()
        self.add(ArchiveEntry(_HEADER, size=len(text)), [text], prefix="")

    def add(self, entry: ArchiveEntry, content: Iterable[bytes] = (), prefix: str = _HOME) -> None:
        """Add an entry, whose content must have its size. Add a folder before what it holds."""
        self._manifest.write(entry.line(self._write(entry, prefix, content)))

    def add_path(self, name: str, path: Path) -> None:
        with path.open("rb") as file:
            self.add(ArchiveEntry.of(name, os.fstat(file.fileno())), chunks_of(file))

    def finish(self) -> None:
        size = self._manifest.tell()
        self._manifest.seek(0)
        self._write(ArchiveEntry(_MANIFEST, size=size), "", chunks_of(self._manifest))
        self._output.write(bytes(2 * tarfile.BLOCKSIZE))

    def _write(self, entry: ArchiveEntry, prefix: str, content: Iterable[bytes]) -> str:
        member, sha256, size = tarfile.TarInfo(prefix + entry.path), hashlib.sha256(), 0
        member.type, member.size, member.linkname = _TYPES[entry.kind], entry.size, entry.target
        member.mode, member.mtime = entry.mode, entry.changed
        self._output.write(member.tobuf(tarfile.PAX_FORMAT))
        for chunk in content:
            sha256.update(chunk)
            size += self._output.write(chunk)
        if size != entry.size:
            raise FreeholdError(f"{entry.path} changed while it was being copied. Try again.")
        self._output.write(bytes(-size % tarfile.BLOCKSIZE))
        return sha256.hexdigest()


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.unfinished")


@contextmanager
def writing(
    path: Path, header: Header, passphrase: str | None = None, scratch: Path | None = None
) -> Iterator[ArchiveWriter]:
    """Write a backup, which appears whole or not at all, and which only its owner can read.

    The manifest is gathered unencrypted in `scratch`, which by default is the file's folder.
    """
    draft = draft_of(path)
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            encryptor = age.Encryptor(file, passphrase) if passphrase else None
            with (
                gzip.GzipFile("", "wb", compresslevel=1, fileobj=encryptor or file) as output,
                tempfile.TemporaryFile(dir=scratch or path.parent) as manifest,
            ):
                writer = ArchiveWriter(path, output, manifest, header)
                yield writer
                writer.finish()
            if encryptor:
                encryptor.finish()
        sync(draft)
        draft.replace(writer.path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


class ArchiveReader:
    """Reads a backup. Its entries are verified only once the last one has been read."""

    def __init__(self, path: Path, passphrase: str | None = None) -> None:
        """The passphrase is used only if the file is encrypted."""
        self.path = path
        self.is_encrypted = age.is_encrypted(path)
        self._open: Callable[[], IO[bytes]] = lambda: path.open("rb")
        if self.is_encrypted:
            if not passphrase:
                raise FreeholdError(f"{path} is encrypted, and no passphrase was given.")
            self._open = age.EncryptedFile(path, passphrase).open
        with self._members() as members:
            _, content = next(members)
            self.header = self._header_in(b"".join(itertools.islice(content, 1)))

    def __iter__(self) -> Iterator[tuple[ArchiveEntry, Iterator[bytes]]]:
        # Digests of the manifest's lines as they should be, which take less room than the lines.
        expected, folders = bytearray(), {""}
        with self._members() as members:
            for member, content in members:
                if member.name == _MANIFEST:
                    self._compare(content, expected)
                    if next(members, None):
                        raise self._damaged("there is more after its manifest")
                    return
                sha256 = hashlib.sha256()
                chunks = _hashing(content, sha256)
                entry = _entry_of(member)
                if expected:
                    self._require_safe(member, entry, folders)
                    yield entry, chunks
                for _ in chunks:
                    pass
                expected += hashlib.sha256(entry.line(sha256.hexdigest())).digest()
        raise self._damaged("it ends before its manifest")

    @contextmanager
    def _members(self) -> Iterator[Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]]:
        def members(file: gzip.GzipFile) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
            not_a_backup = FreeholdError(f"{self.path} is not a backup of Freehold.")
            with self._translated_errors(not_a_backup):
                tar = tarfile.TarFile(fileobj=file)
                if not (member := tar.next()) or member.name != _HEADER:
                    raise not_a_backup
            while member:
                yield member, self._content(tar, member)
                with self._translated_errors():
                    tar.members.clear()  # type: ignore[attr-defined]
                    if not (member := tar.next()):
                        file.seek(0, io.SEEK_END)  # gzip's own checksum is at its end.

        with self._open() as packed, gzip.GzipFile(fileobj=packed, mode="rb") as file:
            yield members(file)

    def _content(self, tar: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
        with self._translated_errors():
            if member.isreg() and (file := tar.extractfile(member)):
                yield from chunks_of(file)

    @contextmanager
    def _translated_errors(self, instead: FreeholdError | None = None) -> Iterator[None]:
        try:
            yield
        except EOFError as error:
            raise FreeholdError(f"{self.path} is cut short. Copy it again, whole.") from error
        except (gzip.BadGzipFile, zlib.error, tarfile.TarError) as error:
            raise instead or self._damaged("it cannot be unpacked") from error

    def _header_in(self, text: bytes) -> Header:
        try:
            fields = json.loads(text)
            if fields["format"] > FORMAT or fields["revision"] not in revisions.known():
                raise FreeholdError(
                    f"{self.path} was written by a newer version of Freehold "
                    f"({fields['version']}). Upgrade Freehold to restore it."
                )
            return Header.model_validate(fields)
        except (ValueError, LookupError, TypeError, ValidationError) as error:
            raise self._damaged("its header cannot be read") from error

    def _require_safe(
        self, member: tarfile.TarInfo, entry: ArchiveEntry, folders: set[str]
    ) -> None:
        """Require an entry to lie in a folder that came before it, and so never behind a link."""
        folder, _, name = entry.path.rpartition("/")
        if (
            not member.name.startswith(_HOME)
            or entry.path.startswith("/")
            or folder not in folders
            or name in ("", ".", "..")
            or "\0" in name + entry.target
            or (entry.kind == "link" and not folder)
        ):
            raise self._damaged(f"the path {member.name!a} may lead out of the home")
        if member.type not in _KINDS:
            raise self._damaged(f"{member.name!a} is not a file, a folder or a link")
        if entry.kind == "folder":
            folders.add(entry.path)

    def _compare(self, manifest: Iterator[bytes], expected: bytearray) -> None:
        at, rest = 0, b""
        for chunk in manifest:
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                if hashlib.sha256(line + b"\n").digest() != expected[at : at + 32]:
                    path = line.partition(b', "kind"')[0].removeprefix(b'{"path": ')[:300]
                    raise self._damaged(f"{path.decode(errors='replace')} fails its checksum")
                at += 32
        if at != len(expected):
            raise self._damaged("it holds something that its manifest does not list")

    def _damaged(self, how: str) -> FreeholdError:
        return FreeholdError(f"{self.path} is damaged: {how}.")


def _entry_of(member: tarfile.TarInfo) -> ArchiveEntry:
    kind, mode = _KINDS.get(member.type, "file"), member.mode & 0o777
    path = member.name.removeprefix(_HOME)
    return ArchiveEntry(path, kind, member.size, mode, int(member.mtime), member.linkname)


def _hashing(chunks: Iterator[bytes], sha256: "hashlib._Hash") -> Iterator[bytes]:
    for chunk in chunks:
        sha256.update(chunk)
        yield chunk
