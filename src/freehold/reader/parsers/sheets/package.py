"""The zip archive of an XLSX or XLSB file, and the parts that are XML in both."""

import posixpath
import re
import zipfile
from typing import IO
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ..markdown import to_the_minute
from ..parts import Unreadable
from . import charts
from .sheet import Extras, position
from .streaming import attribute, name_of

_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_DRAWN = {"pic": "picture", "relIds": "diagram"}


class WorkbookArchive:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {one.filename.replace("\\", "/").lower(): one for one in archive.infolist()}

    def open(self, part: str) -> IO[bytes]:
        if part.lower() not in self._members:
            raise Unreadable(f"it is damaged: its part {part} is missing")
        return self._archive.open(self._members[part.lower()])

    def xml(self, part: str) -> Element:
        with self.open(part) as file:
            return ElementTree.parse(file).getroot()

    def relations(self, part: str) -> dict[str, tuple[str, str]]:
        """Return the type and the target of each of a part's relations, by id."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        if listing.lower() not in self._members:
            return {}
        relations = {}
        for one in self.xml(listing):
            target = one.get("Target", "")
            if one.get("TargetMode") != "External":
                target = posixpath.join(folder, unquote(target).replace("\\", "/"))
                target = posixpath.normpath(target).lstrip("/")
            relations[one.get("Id", "")] = one.get("Type", "").rpartition("/")[2], target
        return relations

    def related(self, part: str, kind: str) -> list[str]:
        targets = [target for its, target in self.relations(part).values() if its == kind]
        return [target for target in targets if target.lower() in self._members]

    def extras(self, workbook: str, sheet: str) -> Extras:
        """Return a sheet's drawings, and those of its comments that are XML."""
        extras = Extras(comments=self._threads(workbook, sheet))
        # Excel adds a stand-in comment to each thread, for its older versions.
        threads = {(row, column) for row, column, _ in extras.comments}
        for part in self.related(sheet, "comments"):
            if part.endswith(".bin"):
                continue
            for comment in self.xml(part).iterfind("*/{*}comment"):
                if (place := position(comment.get("ref", ""))) not in threads:
                    extras.comments.append((*place, "".join(map(text_of, comment))))
        for part in self.related(sheet, "drawing"):
            self._add_drawn(part, self.xml(part), extras)
        for kind in ("oleObject", "package"):
            extras.unread.update("embedded file" for _ in self.related(sheet, kind))
        return extras

    def _threads(self, workbook: str, sheet: str) -> list[tuple[int, int, str]]:
        threads: dict[tuple[int, int], list[str]] = {}
        for part in self.related(sheet, "threadedComment"):
            people = [one for part in self.related(workbook, "person") for one in self.xml(part)]
            names = {person.get("id"): person.get("displayName") for person in people}
            for comment in self.xml(part).iterfind("{*}threadedComment"):
                text, name = comment.findtext("{*}text", ""), names.get(comment.get("personId"))
                thread = threads.setdefault(position(comment.get("ref", "")), [])
                time = to_the_minute(comment.get("dT"))
                label = " ".join(filter(None, [name, time and f"({time})"]))
                thread.append(f"{label}: {text}" if label else text)
        return [(*place, " / ".join(thread)) for place, thread in threads.items()]

    def _add_drawn(self, part: str, element: Element, extras: Extras) -> None:
        if (name := name_of(element)) == "chart":
            target = self.relations(part).get(attribute(element, "id"), ("", ""))[1]
            if target.lower() in self._members:
                extras.add(charts.read(self.open(target)))
            else:
                extras.unread["chart"] += 1
        elif name in _DRAWN:
            extras.unread[_DRAWN[name]] += 1
        elif name == "txBody":
            lines = ["".join(t.text or "" for t in line.iterfind(".//{*}t")) for line in element]
            if text := " ".join(lines).strip():
                extras.text_boxes.append(text)
        elif name != "Fallback":
            for child in element:
                self._add_drawn(part, child, extras)


def text_of(string: Element) -> str:
    """Return the text of a string and its runs, without the readings that Japanese text carries."""
    text = ""
    for child in string:
        if child.tag.endswith("}t"):
            text += child.text or ""
        elif child.tag.endswith("}r"):
            text += text_of(child)
    return unescaped(text)


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "_x" in text else text
