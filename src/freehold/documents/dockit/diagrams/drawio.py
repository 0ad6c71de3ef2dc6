"""Read a draw.io file from any program, and find what is wrong in it."""

import base64
import html
import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, fromstring

from .. import fonts
from ..basics import Box, Refusal, quoted

_MAX_BYTES, _MAX_CELLS = 20 << 20, 2000

Point = tuple[float, float]


@dataclass
class Cell:
    id: str
    label: str
    style: dict[str, str]
    is_edge: bool
    parent: str
    ends: tuple[str, str]
    box: Box
    #: A connector's corners, and its loose ends by their names.
    corners: list[Point]
    loose: dict[str, Point]
    #: Whether it is a connector's label or a port, which is placed relative to its parent.
    is_relative: bool

    @property
    def name(self) -> str:
        return quoted(self.label) if self.label else f"the shape {self.id}"

    @property
    def family(self) -> str:
        return self.style.get("fontFamily", "Helvetica")

    @property
    def size(self) -> float:
        return self.number("fontSize", 12)

    @property
    def lines(self) -> list[str]:
        wraps = self.style.get("whiteSpace") == "wrap" and not self.is_edge
        return fonts.wrap(self.label, self.family, self.size, self.box.width - 4 if wraps else 1e9)

    @property
    def text_size(self) -> Point:
        lines = self.lines
        widest = max(fonts.width(line, self.family, self.size) for line in lines)
        return widest, len(lines) * self.size * 1.2

    def number(self, name: str, default: float) -> float:
        found = re.fullmatch(r"\d*\.?\d+", self.style.get(name, ""))
        return float(found[0]) if found else default


def read(path: Path) -> list[dict[str, Cell]]:
    """Return the cells of each page, with their positions on that page."""
    if path.stat().st_size > _MAX_BYTES:
        raise Refusal(f"{path} is over the limit of {_MAX_BYTES >> 20} MiB.")
    try:
        file = fromstring(path.read_bytes())
        pages = [_cells(_model(page)) for page in file.findall("diagram") or [file]]
    except (ParseError, ValueError, zlib.error) as error:
        raise Refusal(f"{path} is not a draw.io file, or is damaged ({error}).") from error
    if not any(pages) or sum(map(len, pages)) > _MAX_CELLS:
        raise Refusal(f"{path} must have from 1 to {_MAX_CELLS} shapes and connectors.")
    return pages


def _model(page: Element) -> Element:
    if len(page) or not (page.text or "").strip():
        return page
    packed = base64.b64decode(page.text or "")
    return fromstring(unquote(zlib.decompressobj(-15).decompress(packed, _MAX_BYTES)))


def _cells(model: Element) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    for outer in model.findall(".//root/*"):
        cell = outer if outer.tag == "mxCell" else outer.find("mxCell")
        if cell is None or (geometry := cell.find("mxGeometry")) is None:
            continue
        if (id := outer.get("id", "")) in cells:
            raise ValueError(f"two cells have the id {id}")
        parts = [part.partition("=") for part in cell.get("style", "").split(";") if part]
        style = {k if is_pair else "shape": v or k for k, is_pair, v in parts}
        label = outer.get("value") or outer.get("label") or ""
        if style.get("html") == "1":
            broken = re.sub(r"<br\s*/?>|</?(?:div|p|li)\b[^>]*>", "\n", label)
            label = re.sub("\n+", "\n", html.unescape(re.sub("<[^>]*>", "", broken))).strip()
        parent = cells.get(cell.get("parent", ""))
        origin = (parent.box.left, parent.box.top) if parent else (0, 0)
        (x, y), width, height = _at(geometry, origin), *_numbers(geometry, "width", "height")
        cells[id] = Cell(
            id,
            label,
            style,
            is_edge := cell.get("edge") == "1",
            cell.get("parent", ""),
            (cell.get("source", ""), cell.get("target", "")),
            Box(x, y, x + width, y + height),
            [_at(point, origin) for point in geometry.findall("Array/mxPoint")],
            {point.get("as", ""): _at(point, origin) for point in geometry.findall("mxPoint")},
            not is_edge and geometry.get("relative") == "1",
        )
    return cells


def _numbers(element: Element, *names: str) -> list[float]:
    if not all(map(math.isfinite, found := [float(element.get(name, 0)) for name in names])):
        raise ValueError("a coordinate is not a number")
    return found


def _at(element: Element, origin: Point) -> Point:
    x, y = _numbers(element, "x", "y")
    return origin[0] + x, origin[1] + y


def problems(cells: dict[str, Cell]) -> Iterator[str]:
    placed = [cell for cell in cells.values() if not cell.is_edge and not cell.is_relative]
    for cell in placed:
        inside = not {"verticalLabelPosition", "labelPosition"} & cell.style.keys()
        width, height = cell.text_size
        if cell.label and inside and (width > cell.box.width + 4 or height > cell.box.height + 4):
            yield f"{cell.name} overflows its shape. Shorten it, or make the shape larger."
    for one, other in combinations(placed, 2):
        overlap = one.box.intersection(other.box)
        is_nested = min(one.box.overhang(other.box), other.box.overhang(one.box)) < 1
        if min(overlap.width, overlap.height) > 2 and (not is_nested or one.box == other.box):
            yield f"{one.name} overlaps {other.name}. Move one of them."
    for cell in cells.values():
        if cell.is_edge and not {*cell.ends} <= cells.keys():
            yield f"the connector {cell.id} has a loose end. Set its source and target to shapes."
