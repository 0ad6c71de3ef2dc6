"""Read EPUB books, a chapter at a time."""

from collections.abc import Iterator
from functools import partial

from .. import html
from ..package import Package, attribute, first, resolve, within
from ..parts import Omission, Unreadable
from ..pieces import Piece
from ..text import decode


def read(content: bytes) -> Iterator[Piece]:
    package = Package(content)
    path = attribute(first(package.required("META-INF/container.xml"), "rootfile"), "full-path")
    book = package.required(path)
    files = {one.get("id"): resolve(path, one.get("href", "")) for one in within(book, "item")}
    spine = (files.get(one.get("idref"), "") for one in within(book, "itemref"))
    chapters = list(dict.fromkeys(spine))
    locked = within(package.xml("META-INF/encryption.xml"), "CipherReference")
    # Books that anyone can read often have their fonts encrypted.
    if {resolve("", one.get("URI", "")) for one in locked} & set(chapters):
        raise Unreadable("it is protected against copying (DRM)")

    def load(chapter: str, source: str) -> bytes | None:
        return package.read(resolve(chapter, source))

    for label, name in (("Title", "title"), ("Author", "creator")):
        if values := [one.text for one in within(book, name) if one.text]:
            yield f"{label}: {'; '.join(values)}"
    for number, chapter in enumerate(chapters, 1):
        if (page := package.read(chapter)) is None:
            yield Omission(f"part {number} of the book, because it is missing from the file")
        elif page:
            yield from html.pieces_of(decode(page)[0], partial(load, chapter), is_book=True)
