"""Read compound files, in which Office keeps its older formats and its embedded objects."""

import io
import struct
from pathlib import PureWindowsPath

from olefile import OleFileIO

from ..kinds import OLE_SIGNATURE
from ..parts import Unreadable
from ..pieces import EmbeddedFile, Inset, omitted
from . import mathtype

_WHOLE_FILES = {"WordDocument": "doc", "Workbook": "xls", "PowerPoint Document": "ppt"}
_NAME = "embedded file"
_SECTOR, _FREE, _CHAIN_END, _OWN_SECTOR = 4096, -1, -2, -3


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
    return content.startswith(OLE_SIGNATURE) and bool(opened(content).exists("EncryptedPackage"))


def embedded(content: bytes | None, name: str = _NAME) -> Inset:
    """Unwrap an object that is stored as a file of its own."""
    if not content:
        return omitted("an object that is linked to the document, and not stored in it")
    if not content.startswith(OLE_SIGNATURE):
        return Inset(pieces=[EmbeddedFile(name, content)])
    try:
        return stored(opened(content), "")
    except (Unreadable, OSError, ValueError, struct.error):
        return omitted("an embedded object, because it is damaged")


def stored(file: OleFileIO, folder: str) -> Inset:
    """Unwrap the object in a folder of a compound file."""
    for path, suffix in _WHOLE_FILES.items():
        if file.exists(folder + path):
            inside = ("/".join(one).removeprefix(folder) for one in file.listdir())
            streams = {name: stream(file, folder + name) for name in inside if "/" not in name}
            return Inset(pieces=[EmbeddedFile(f"{_NAME}.{suffix}", _compound(streams))])
    if equation := stream(file, f"{folder}Equation Native"):
        tex = mathtype.tex_of(equation)
        return Inset(f"${tex}$") if tex else omitted("an equation made with MathType")
    for path, suffix in (("Package", ""), ("package_stream", ".odt"), ("CONTENTS", "")):
        if (content := stream(file, folder + path)).startswith((b"PK", b"%PDF")):
            return Inset(pieces=[EmbeddedFile(_NAME + suffix, content)])
    if (native := stream(file, f"{folder}\x01Ole10Native"))[4:6] == b"\2\0":
        return packaged(native[4:])
    return omitted("an embedded object of another program")


def packaged(native: bytes) -> Inset:
    """Unwrap a file that was dropped into a document. It follows its name and two paths."""
    name, _, rest = native[2:].partition(b"\0")
    rest = rest.partition(b"\0")[2]
    at = 8 + number(rest, 4)
    content = rest[at + 4 : at + 4 + number(rest, at)]
    return embedded(content, PureWindowsPath(name.decode("cp1252", "replace")).name or _NAME)


def _compound(streams: dict[str, bytes]) -> bytes:
    """Write streams as a compound file of their own, which olefile cannot do."""
    sectors, links = bytearray(), list[int]()

    def store(data: bytes) -> int:
        start, count = len(links), -(-len(data) // _SECTOR)
        sectors.extend(data.ljust(count * _SECTOR, b"\0"))
        links.extend([*range(start + 1, start + count), _CHAIN_END])
        return start

    def entry(name: str, kind: int, following: int, child: int, start: int, size: int) -> bytes:
        title = f"{name}\0".encode("utf-16-le")
        fields = (title, len(title), kind, 1, _FREE, following, child, start, size)
        return struct.pack("<64sHBB3i36xiQ", *fields)

    names = sorted(filter(streams.get, streams), key=lambda name: (len(name), name.upper()))
    directory = entry("Root Entry", 5, _FREE, 1, _CHAIN_END, 0)
    for place, name in enumerate(names, 1):
        # A stream that is shorter than a sector would have to be stored in another way.
        data = streams[name].ljust(_SECTOR, b"\0")
        following = place + 1 if place < len(names) else _FREE
        directory += entry(name, 2, following, _FREE, store(data), len(data))
    first = store(directory)
    own = range(len(links), len(links) + len(links) // 1023 + 1)
    head = struct.pack("<8s16x5H6x", OLE_SIGNATURE, 0x3E, 4, 0xFFFE, 12, 6)
    head += struct.pack("<9i", own[0] - first, len(own), first, 0, _SECTOR, *(_CHAIN_END, 0) * 2)
    head += struct.pack(f"<{len(own)}i", *own).ljust(436, b"\xff")
    table = struct.pack(f"<{own.stop}i", *links, *[_OWN_SECTOR] * len(own))
    return head.ljust(_SECTOR, b"\0") + sectors + table.ljust(len(own) * _SECTOR, b"\xff")
