"""Draw a likeness of a draw.io file, since draw.io needs a desktop. Icons become plain boxes."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from reportlab.lib.colors import toColor
from reportlab.pdfgen.canvas import Canvas

from .. import fonts, pdf
from ..basics import Box, around
from . import drawio
from .drawio import Cell, Point

_MARGIN = 40
#: The corners of each shape, as fractions of its width and height.
_POLYGONS: dict[str, list[Point]] = {
    "rhombus": [(0.5, 0), (1, 0.5), (0.5, 1), (0, 0.5)],
    "parallelogram": [(0.15, 0), (1, 0), (0.85, 1), (0, 1)],
    "trapezoid": [(0.15, 0), (0.85, 0), (1, 1), (0, 1)],
    "hexagon": [(0.15, 0), (0.85, 0), (1, 0.5), (0.85, 1), (0.15, 1), (0, 0.5)],
    "triangle": [(0, 0), (1, 0.5), (0, 1)],
    "note": [(0, 0), (0.88, 0), (1, 0.3), (1, 1), (0, 1)],
    "document": [(0, 0), (1, 0), (1, 0.85), (0.75, 0.78), (0.25, 1), (0, 0.88)],
}
_ROUND = ("ellipse", "cloud")


def draw(path: Path, target: Path, problems: list[str], remarks: list[str]) -> None:
    canvas, pages = Canvas(str(target)), drawio.read(path)
    for number, cells in enumerate(pages, 1):
        problems += [f"Page {number}: {problem}" for problem in drawio.problems(cells)]
        routes = {id: _route(cell, cells) for id, cell in cells.items() if cell.is_edge}
        placed = [cell for cell in cells.values() if not cell.is_edge and not cell.is_relative]
        boxes = [cell.box for cell in placed] + [Box(*p, *p) for r in routes.values() for p in r]
        whole = around(boxes or [Box(0, 0, 100, 100)])
        canvas.setPageSize((whole.width + 2 * _MARGIN, whole.height + 2 * _MARGIN))
        canvas.transform(1, 0, 0, -1, _MARGIN - whole.left, whole.bottom + _MARGIN)
        for cell in placed:
            _shape(canvas, cell)
        for id, route in routes.items():
            _connector(canvas, cells[id], route)
        for cell in cells.values():
            if along := routes.get(cell.id) or routes.get(cell.parent):
                _label(canvas, cell, _middle(along), has_background=True)
            elif cell in placed:
                has_background = "labelBackgroundColor" in cell.style
                _label(canvas, cell, _label_centre(cell), has_background)
        canvas.showPage()
    canvas.save()
    every = [cell for cells in pages for cell in cells.values()]
    families = (cell.family for cell in every if cell.label)
    problems += fonts.problems(families, "".join(cell.label for cell in every))
    if any(cell.style.get("shape", "").startswith("mxgraph.") for cell in every):
        remarks.append("Icons show as boxes in these pictures, and as icons in draw.io.")


def _colour(cell: Cell, name: str, default: str) -> Any:
    # reportlab would evaluate anything else as an expression.
    found = re.fullmatch(r"#[0-9a-fA-F]{6}|[a-z]+", cell.style.get(name, default))
    return toColor(found[0] if found and found[0] != "none" else default, toColor(default))


def _pen(canvas: Any, cell: Cell) -> dict[str, bool]:
    canvas.setFillColor(_colour(cell, "fillColor", "white"))
    canvas.setStrokeColor(_colour(cell, "strokeColor", "black"))
    canvas.setLineWidth(cell.number("strokeWidth", 1))
    canvas.setDash([4, 3] if cell.style.get("dashed") == "1" else [])
    return {part: cell.style.get(f"{part}Color") != "none" for part in ("fill", "stroke")}


def _path(canvas: Any, points: list[Point], closed: bool = True) -> Any:
    path = canvas.beginPath()
    path.moveTo(*points[0])
    for point in points[1:]:
        path.lineTo(*point)
    if closed:
        path.lineTo(*points[0])
    return path


def _shape(canvas: Any, cell: Cell) -> None:
    kind, pen = cell.style.get("shape", ""), _pen(canvas, cell)
    (left, top, right, bottom), width, height = cell.box, cell.box.width, cell.box.height
    if kind in _POLYGONS:
        corners = [(left + x * width, top + y * height) for x, y in _POLYGONS[kind]]
        canvas.drawPath(_path(canvas, corners), **pen)
    elif kind in _ROUND:
        canvas.ellipse(*cell.box, **pen)
    elif kind.startswith("cylinder"):
        canvas.ellipse(left, bottom - 20, right, bottom, **pen)
        canvas.rect(left, top + 10, width, height - 20, stroke=False, fill=pen["fill"])
        canvas.lines([(x, top + 10, x, bottom - 10) for x in (left, right)])
        canvas.ellipse(left, top, right, top + 20, **pen)
    elif kind == "umlActor":
        x, neck, hip = cell.box.centre[0], top + height / 4, top + height * 2 / 3
        canvas.circle(x, top + height / 8, height / 8, **pen)
        canvas.lines([(x, neck, x, hip), (left, neck + 5, right, neck + 5)])
        canvas.lines([(x, hip, foot, bottom) for foot in (left, right)])
    elif kind not in ("text", "group"):
        share = cell.number("arcSize", 15) / 100 if cell.style.get("rounded") == "1" else 0
        canvas.roundRect(left, top, width, height, min(width, height) * share, **pen)


def _route(edge: Cell, cells: dict[str, Cell]) -> list[Point]:
    source, target = (cells.get(end) for end in edge.ends)
    start = source.box.centre if source else edge.loose.get("sourcePoint")
    end = target.box.centre if target else edge.loose.get("targetPoint")
    if start is None or end is None:
        return []
    points = [start, *edge.corners, end]
    if "orthogonal" in edge.style.get("edgeStyle", "") and not edge.corners:
        (x0, y0), (x1, y1) = start, end
        x, y = (x0 + x1) / 2, (y0 + y1) / 2
        points[1:1] = [(x, y0), (x, y1)] if abs(x1 - x0) > abs(y1 - y0) else [(x0, y), (x1, y)]
    first, last = _edge_point(source, start, points[1]), _edge_point(target, end, points[-2])
    return [first, *points[1:-1], last]


def _edge_point(cell: Cell | None, centre: Point, towards: Point) -> Point:
    if cell is None or not cell.box.area:
        return centre
    dx, dy, kind = towards[0] - centre[0], towards[1] - centre[1], cell.style.get("shape")
    x, y = abs(dx) * 2 / cell.box.width, abs(dy) * 2 / cell.box.height
    reach = (x + y if kind == "rhombus" else math.hypot(x, y) if kind in _ROUND else max(x, y)) or 1
    return centre[0] + dx / reach, centre[1] + dy / reach


def _connector(canvas: Any, edge: Cell, route: list[Point]) -> None:
    if not route:
        return
    _pen(canvas, edge)
    canvas.drawPath(_path(canvas, route, closed=False))
    canvas.setFillColor(_colour(edge, "strokeColor", "black"))
    ends = ("endArrow", "classic", route[::-1]), ("startArrow", "none", route)
    for name, default, ((x, y), behind, *_) in ends:
        if edge.style.get(name, default) != "none":
            angle = math.atan2(behind[1] - y, behind[0] - x)
            sides = angle - 0.4, angle + 0.4
            barbs = [(x + 9 * math.cos(side), y + 9 * math.sin(side)) for side in sides]
            canvas.drawPath(_path(canvas, [(x, y), *barbs]), stroke=False, fill=True)


def _middle(route: list[Point]) -> Point:
    left = sum(math.dist(*leg) for leg in pairwise(route)) / 2
    for (x0, y0), (x1, y1) in pairwise(route):
        if (length := math.dist((x0, y0), (x1, y1))) > left:
            return x0 + (x1 - x0) * left / length, y0 + (y1 - y0) * left / length
        left -= length
    return route[0]


def _label_centre(cell: Cell) -> Point:
    (x, y), half = cell.box.centre, cell.text_size[1] / 2
    if cell.style.get("verticalLabelPosition") == "bottom":
        return x, cell.box.bottom + half + 3
    if cell.style.get("verticalAlign") == "top" or cell.style.get("shape") == "swimlane":
        return x, cell.box.top + half + 4
    is_cylinder = cell.style.get("shape", "").startswith("cylinder")
    return x, y + 6 if is_cylinder else y


def _label(canvas: Any, cell: Cell, centre: Point, has_background: bool) -> None:
    width, height = cell.text_size
    canvas.saveState()
    canvas.transform(1, 0, 0, -1, *centre)
    if has_background and cell.label:
        canvas.setFillColor("white")
        canvas.rect(-width / 2 - 1, -height / 2, width + 2, height, stroke=False, fill=True)
    canvas.setFillColor(_colour(cell, "fontColor", "black"))
    canvas.setFont(pdf.font(cell.family, int(cell.number("fontStyle", 0)) % 2 == 1), cell.size)
    for at, line in enumerate(cell.lines):
        canvas.drawCentredString(0, height / 2 - (at * 1.2 + 0.95) * cell.size, line)
    canvas.restoreState()
