"""Lay out a Graphviz source as a draw.io file, with connectors attached to their shapes."""

import hashlib
import html
import json
import re
import subprocess
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from .. import fonts
from ..basics import Box, Refusal, program, quoted, source_of
from . import shapes

MAX_NODES, MAX_EDGES = 200, 600

_TEXT = "html=1;fontFamily=Arial;fontColor=#172033;"
_SIZE, _LINE, _MARGIN = 13, 16, 20
_DEFAULTS = (
    *("-Gsplines=polyline", "-Gnodesep=0.55", "-Granksep=0.6", "-Gfontname=Arial"),
    *("-Glabelloc=t", "-Efontname=Arial", "-Efontsize=13"),
)

Json = dict[str, Any]


def make(path: Path) -> Path:
    target = path.with_suffix(".drawio")
    if target.exists() and not _is_untouched(target.read_bytes()):
        raise Refusal(
            f"{target} was changed, or saved by another program, and would be lost. "
            f"Rename it or {path}."
        )
    source = re.sub(r"^\s*```.*$", "", source_of(path), flags=re.M)
    graph = _dot(source, "-Tdot_json")
    nodes = _nodes(graph)
    if not 0 < len(nodes) <= MAX_NODES or len(graph.get("edges", [])) > MAX_EDGES:
        raise Refusal(f"A diagram has 1 to {MAX_NODES} shapes, and at most {MAX_EDGES} connectors.")
    for item in (*nodes.values(), *graph.get("edges", [])):
        if name := next(filter(item.get, ("xlabel", "headlabel", "taillabel")), None):
            raise Refusal(f"{name} cannot be drawn. Put {quoted(item[name])} in the label.")
    # Graphviz knows neither these shapes nor their sizes, so it is given boxes.
    sized = "".join(map(_as_box, nodes.values()))
    layout = _dot(f"{source.rpartition('}')[0]}\n{sized}}}", "-Tjson0", *_DEFAULTS)
    model = SubElement(page := Element("diagram", id="page-1", name=path.stem), "mxGraphModel")
    _Drawing(SubElement(model, "root"), layout).fill(nodes)
    target.write_bytes(_file_of(tostring(page, "utf-8")))
    return target


def _file_of(page: bytes) -> bytes:
    digest = hashlib.sha256(page).hexdigest().encode()
    return b'<mxfile host="dockit" etag="%s">%s</mxfile>' % (digest, page)


def _is_untouched(file: bytes) -> bool:
    return file == _file_of(file.partition(b">")[2].removesuffix(b"</mxfile>"))


def _dot(source: str, *options: str) -> Json:
    done = subprocess.run([program("dot"), *options], input=source.encode(), capture_output=True)
    try:
        if not done.returncode:
            return dict(json.loads(done.stdout, strict=False))
    except ValueError:
        pass
    reason = done.stderr.decode(errors="replace").replace("<stdin>: ", "")[:300].strip()
    raise Refusal(f"It is not one Graphviz graph, like digraph {{ a -> b }}. {reason}")


def _nodes(graph: Json) -> dict[str, Json]:
    return {node["name"]: node for node in graph.get("objects", [])[graph["_subgraph_cnt"] :]}


def _label(item: Json) -> str:
    text = item.get("label", "").replace("\\N", item.get("name", ""))
    return re.sub(r"\\([nlr\\])", lambda found: "\\" if found[1] == "\\" else "\n", text).strip()


def _shape(node: Json) -> shapes.Shape:
    return shapes.named(node.get("shape") or "box")


def _lines(node: Json) -> list[str]:
    return fonts.wrap(_label(node), "Arial", _SIZE, 150)


def _as_box(node: Json) -> str:
    shape, lines = _shape(node), _lines(node)
    width = max(fonts.width(line, "Arial", _SIZE) for line in lines)
    height = float(len(lines) * _LINE)
    if shape.is_icon:
        width, height = max(width, shape.width) + 8, height + shape.height + 8
    else:
        width, height = max(width + 30, 100) * shape.width, (height + 28) * shape.height
    name = node["name"].replace('"', '\\"')
    return f'"{name}" [shape=box fixedsize=true label="" width={width / 72} height={height / 72}];'


def _colour(item: Json, name: str, default: str) -> str:
    value = item.get(name, "")
    return value if re.fullmatch(r"#[0-9a-fA-F]{6}|[a-z]+", value) else default


class _Drawing:
    def __init__(self, root: Element, layout: Json) -> None:
        self._root, self._layout = root, layout
        self._height = float(layout["bb"].split(",")[3])
        SubElement(root, "mxCell", id="0")
        SubElement(root, "mxCell", {"id": "1", "parent": "0"})
        self._boxes = {"1": Box(0, 0, 0, 0)}

    def fill(self, nodes: dict[str, Json]) -> None:
        groups = [
            g for g in self._layout["objects"] if g["name"].startswith("cluster") and "bb" in g
        ]
        for group in sorted(groups, key=lambda group: -self._bounds(group).area):
            style = "rounded=0;container=1;verticalAlign=top;fontStyle=1;strokeColor=#C3CBDA;"
            style += f"fillColor={_colour(group, 'fillcolor', '#F6F8FC')};"
            self._vertex(group, _label(group), style, self._bounds(group))
        for name, placed in _nodes(self._layout).items():
            node, (x, y) = nodes[name], self._point(placed["pos"])
            shape = _shape(node)
            across, down = float(placed["width"]) * 36, float(placed["height"]) * 36
            box = Box(x - across, y - down, x + across, y + down)
            style = shape.style + "whiteSpace=wrap;"
            if shape.is_icon:
                box = Box(x - shape.width / 2, box.top, x + shape.width / 2, box.top + shape.height)
                style = shape.style + "labelBackgroundColor=#FFFFFF;"
            if not style.startswith("text;"):
                style += f"fillColor={_colour(node, 'fillcolor', '#E4ECFD')};"
                style += f"strokeColor={_colour(node, 'color', '#2454C6')};"
            self._vertex(placed, "\n".join(_lines(node)), style, box)
        for edge in self._layout.get("edges", []):
            self._edge(edge)
        if title := _label(self._layout):
            (x, y), half = self._point(self._layout["lp"]), float(self._layout["lwidth"]) * 40 + 10
            down = float(self._layout["lheight"]) * 36 + 2
            box = Box(x - half, y - down, x + half, y + down)
            self._vertex({"_gvid": "title"}, title, "text;fontStyle=1;", box)

    def _point(self, text: str) -> tuple[float, float]:
        x, y = map(float, text.split(",")[-2:])
        return x + _MARGIN, self._height - y + _MARGIN

    def _bounds(self, group: Json) -> Box:
        left, bottom, right, top = group["bb"].split(",")
        return Box(*self._point(f"{left},{top}"), *self._point(f"{right},{bottom}"))

    def _cell(self, id: str, label: str, style: str, **more: str) -> Element:
        value = html.escape(label).replace("\n", "<br>")
        attributes = {"id": id, "value": value, "style": f"{style}{_TEXT}fontSize={_SIZE};"}
        return SubElement(self._root, "mxCell", attributes | more)

    def _vertex(self, item: Json, label: str, style: str, box: Box) -> None:
        outer = (id for id, one in reversed(self._boxes.items()) if box.overhang(one) < 1)
        origin = self._boxes[parent := next(outer, "1")]
        self._boxes[id := f"n{item['_gvid']}"] = box
        cell = self._cell(id, label, style, vertex="1", parent=parent)
        numbers = box.left - origin.left, box.top - origin.top, box.width, box.height
        sides = zip(("x", "y", "width", "height"), numbers, strict=True)
        SubElement(cell, "mxGeometry", {k: str(round(n)) for k, n in sides} | {"as": "geometry"})

    def _edge(self, edge: Json) -> None:
        if "invis" in (line_style := edge.get("style", "")):
            return
        direction = edge.get("dir") or ("forward" if self._layout["directed"] else "none")
        style = f"rounded=1;strokeColor={_colour(edge, 'color', '#566178')};"
        style += f"endArrow={'block' if direction in ('forward', 'both') else 'none'};"
        if direction in ("back", "both"):
            style += "startArrow=block;"
        if line_style in ("dashed", "dotted"):
            style += "dashed=1;"
        style += "labelBackgroundColor=#FFFFFF;"
        ends = {"source": f"n{edge['tail']}", "target": f"n{edge['head']}"}
        cell = self._cell(f"e{edge['_gvid']}", _label(edge), style, edge="1", parent="1", **ends)
        geometry = SubElement(cell, "mxGeometry", {"relative": "1", "as": "geometry"})
        # Every third point of a spline lies on it.
        spline = [word for word in edge.get("pos", "").split() if word[0] not in "se"]
        corners = spline[1:-1] if edge["tail"] == edge["head"] else spline[3:-1:3]
        array = SubElement(geometry, "Array", {"as": "points"})
        for x, y in map(self._point, corners):
            SubElement(array, "mxPoint", x=str(round(x)), y=str(round(y)))
