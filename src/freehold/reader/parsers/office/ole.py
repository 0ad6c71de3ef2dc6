"""Compound files, in which Office keeps its older formats and the objects that it embeds."""

import io
import struct
from pathlib import PureWindowsPath

from olefile import OleFileIO

from ..parts import Unreadable
from . import mathtype
from .pieces import Embedded, Inset, omitted

SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"

_WHOLE_FILES = {"WordDocument": "doc", "Workbook": "xls", "PowerPoint Document": "ppt"}
_NAME = "embedded file"


def number(data: bytes, at: int, size: int = 4) -> int:
    return int.from_bytes(data[at : at + size], "little")


def opened(content: bytes) -> OleFileIO:
    try:
        return OleFileIO(io.BytesIO(content))
    except OSError:
        raise Unreadable("it is damaged, or was cut short") from None


def stream(file: OleFileIO, path: str) -> bytes:
    return bytes(file.openstream(path).read()) if file.exists(path) else b""


def is_locked(content: bytes) -> bool:
    return content.startswith(SIGNATURE) and bool(opened(content).exists("EncryptedPackage"))


def embedded(content: bytes | None, name: str = _NAME) -> Inset:
    """Unwrap an object that is stored as a file of its own."""
    if not content:
        return omitted("an object that is linked to the document, and not stored in it")
    if not content.startswith(SIGNATURE):
        return Inset(pieces=[Embedded(name, content)])
    try:
        file = opened(content)
        for path, suffix in _WHOLE_FILES.items():
            if file.exists(path):
                return Inset(pieces=[Embedded(f"{_NAME}.{suffix}", content)])
        return stored(file, "")
    except (Unreadable, OSError, ValueError, struct.error):
        return omitted("an embedded object, because it is damaged")


def stored(file: OleFileIO, folder: str) -> Inset:
    """Unwrap the object in a folder of a compound file."""
    if equation := stream(file, f"{folder}Equation Native"):
        tex = mathtype.tex_of(equation)
        return Inset(f"${tex}$") if tex else omitted("an equation made with MathType")
    for path, suffix in (("Package", ""), ("package_stream", ".odt"), ("CONTENTS", "")):
        if (content := stream(file, folder + path)).startswith((b"PK", b"%PDF")):
            return Inset(pieces=[Embedded(_NAME + suffix, content)])
    if (native := stream(file, f"{folder}\x01Ole10Native"))[4:6] == b"\2\0":
        return packaged(native[4:])
    return omitted("an embedded object, such as a chart or a sheet")


def packaged(native: bytes) -> Inset:
    """A file that was dropped into a document follows its name and two paths."""
    name, _, rest = native[2:].partition(b"\0")
    rest = rest.partition(b"\0")[2]
    at = 8 + number(rest, 4)
    content = rest[at + 4 : at + 4 + number(rest, at)]
    return embedded(content, PureWindowsPath(name.decode("cp1252", "replace")).name or _NAME)
