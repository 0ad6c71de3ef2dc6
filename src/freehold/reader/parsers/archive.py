"""Read a zip archive: the list of its files, and then each one's content."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath

from .dispatch import require_within_limits
from .parts import Omission, ParseJob, Part, Unreadable
from .text import encoding_of

MAX_MEMBER_BYTES = 128 << 20

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_MAX_LISTED = 200
_NAME_ENCODINGS = ("utf-8", "cp850", "cp852", "cp866", "cp932", "gb18030", "big5", "cp949")


def read(content: bytes, job: ParseJob) -> Iterator[Part]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [
            (name, one) for name, one in _with_names(archive.infolist()) if _is_wanted(name, one)
        ]
        require_within_limits(len(members), sum(one.file_size for _, one in members))
        if members and all(one.flag_bits & _ENCRYPTED for _, one in members):
            raise Unreadable("it has a password")
        yield f"An archive of {len(members)} files:\n"
        yield "".join(f"- {name}\n" for name, _ in members[:_MAX_LISTED])
        if len(members) > _MAX_LISTED:
            yield f"- and {len(members) - _MAX_LISTED} more, which follow below\n"
        for name, member in members:
            if member.flag_bits & _ENCRYPTED:
                yield Omission(f"{name}, because it has a password")
            elif member.file_size > MAX_MEMBER_BYTES:
                yield Omission(f"{name}, because it is over {MAX_MEMBER_BYTES >> 20} MiB")
            else:
                try:
                    # Unpacking stops at the size asked for, whatever the packed data would give.
                    with archive.open(member) as file:
                        unpacked = file.read(member.file_size + 1)
                except (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError):
                    yield Omission(f"{name}, because it is damaged or packed in an unusual way")
                else:
                    yield from job.read_inner(name, unpacked)


def _with_names(members: list[zipfile.ZipInfo]) -> Iterator[tuple[str, zipfile.ZipInfo]]:
    """Decode members' names. macOS writes UTF-8 without saying so, and Windows a code page."""
    raw = {one: one.filename.encode("cp437") for one in members if not one.flag_bits & _UTF8_NAME}
    encoding = encoding_of(b"\n".join(raw.values()), _NAME_ENCODINGS)
    for one in members:
        yield (raw[one].decode(encoding, "replace") if one in raw else one.filename), one


def _is_wanted(name: str, member: zipfile.ZipInfo) -> bool:
    """Return False for folders, and for the metadata files of macOS and Windows."""
    path = PurePosixPath(name)
    is_metadata = "__MACOSX" in path.parts or path.name in (".DS_Store", "Thumbs.db")
    return not (member.is_dir() or is_metadata)
