"""Read the zip files of XML that DOCX, PPTX, OpenDocument and EPUB files are."""

import io
import posixpath
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from .parts import Unreadable

#: An element of lxml, which has no type annotations.
Element = Any

_MAX_PART_BYTES, _MAX_XML_BYTES = 128 << 20, 256 << 20
_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)


class Relation(NamedTuple):
    kind: str
    #: A path in the package, or an address outside it.
    target: str


class Package:
    def __init__(self, content: bytes) -> None:
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        except zipfile.BadZipFile:
            raise Unreadable("it is damaged, or was cut short") from None
        self._members = {one.filename.lower(): one for one in self._zip.infolist()}
        self.names = self._zip.namelist()
        self._xml_names = [name for name in self.names if name.endswith((".xml", ".rels"))]
        if sum(self._zip.getinfo(name).file_size for name in self._xml_names) > _MAX_XML_BYTES:
            raise Unreadable(f"it unpacks to more than {_MAX_XML_BYTES >> 20} MiB")
        self._relations: dict[str, dict[str, Relation]] = {}

    def read(self, path: str) -> bytes | None:
        if not (member := self._members.get(path.lower())):
            return None
        if member.flag_bits & 1:
            raise Unreadable("it has a password")
        if member.file_size > _MAX_PART_BYTES:
            raise Unreadable(f"it has a part that unpacks to more than {_MAX_PART_BYTES >> 20} MiB")
        with self._zip.open(member) as file:
            return file.read(member.file_size + 1)

    def xml(self, path: str) -> Element:
        """Return None if the part is missing or damaged."""
        try:
            return etree.fromstring(self.read(path) or b"", _PARSER)
        except etree.XMLSyntaxError:
            return None

    def required(self, path: str) -> Element:
        if (root := self.xml(path)) is None:
            raise Unreadable(f"it is damaged: its part {path} is missing or broken")
        return root

    def relations(self, path: str) -> dict[str, Relation]:
        if path not in self._relations:
            folder, name = posixpath.split(path)
            root = self.xml(posixpath.join(folder, "_rels", f"{name}.rels"))
            self._relations[path] = {}
            for one in within(root, "Relationship"):
                kind, target = one.get("Type", "").rpartition("/")[2], one.get("Target", "")
                if one.get("TargetMode") != "External":
                    target = resolve(path, target)
                self._relations[path][one.get("Id")] = Relation(kind, target)
        return self._relations[path]

    def target(self, path: str, identifier: str) -> str:
        return self.relations(path).get(identifier, Relation("", "")).target

    def related(self, path: str, *kinds: str) -> list[str]:
        return [one.target for one in self.relations(path).values() if one.kind in kinds]

    def changed(self, roots: Mapping[str, Element]) -> bytes:
        """Return a package of only the XML parts, with some of them replaced."""
        written = {path.lower(): etree.tostring(root) for path, root in roots.items()}
        return zipped({n: written.get(n.lower()) or self.read(n) or b"" for n in self._xml_names})


def zipped(files: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def resolve(base: str, reference: str) -> str:
    path = posixpath.join("/", posixpath.dirname(base), unquote(reference))
    return posixpath.normpath(path).lstrip("/")


# Office's strict and usual formats differ only in their namespaces, so these go by local names.


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def within(element: Element, *names: str) -> list[Element]:
    return [] if element is None else list(element.iter(*(f"{{*}}{name}" for name in names)))


def first(element: Element, *names: str) -> Element:
    if element is None:
        return None
    return next(element.iter(*(f"{{*}}{name}" for name in names)), None)


def attribute(element: Element, name: str) -> str:
    """Return an attribute by its local name. One in a namespace wins: `r:id` before `id`."""
    if element is None:
        return ""
    named = (value for key, value in element.items() if key.endswith(f"}}{name}"))
    return str(next(named, element.get(name, "")))


def text_of(element: Element) -> str:
    """Return the text of all the paragraphs in a Word or PowerPoint element, on one line."""
    texts = (
        (one.text or "") if name_of(one) == "t" else " "
        for one in within(element, "p", "t", "br", "tab")
    )
    return " ".join("".join(texts).split())


def replace(element: Element, others: Iterable[Element] = (), text: str = "") -> None:
    """Put a text and then other elements in an element's place."""
    parent, before, tail = element.getparent(), element.getprevious(), element.tail or ""
    others = list(others)
    if others:
        others[-1].tail = tail
    else:
        text += tail
    if before is None:
        parent.text = (parent.text or "") + text
    else:
        before.tail = (before.tail or "") + text
    for other in others:
        element.addprevious(other)
    parent.remove(element)
