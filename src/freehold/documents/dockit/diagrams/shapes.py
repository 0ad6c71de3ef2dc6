"""The catalogue of shapes for diagrams, each with its style in draw.io."""

import difflib
from typing import NamedTuple

from ..basics import Refusal


class Shape(NamedTuple):
    style: str
    words: str
    #: The shape's size as a multiple of its label's, or for an icon, its size in pixels.
    width: float = 1
    height: float = 1

    @property
    def is_icon(self) -> bool:
        return "verticalLabelPosition" in self.style


_BELOW = "verticalLabelPosition=bottom;verticalAlign=top;"
_EQUIPMENT = {
    "server": ("host machine backend", 54, 60),
    "web_server": ("site http", 60, 60),
    "mail_server": ("email smtp", 60, 60),
    "proxy_server": ("gateway reverse", 60, 60),
    "virtual_server": ("vm container", 55, 60),
    "load_balancer": ("traffic ingress", 90, 27),
    "router": ("gateway", 90, 27),
    "switch": ("ethernet lan", 90, 27),
    "modem": ("dsl fibre", 90, 27),
    "wireless_hub": ("wifi access point", 70, 60),
    "firewall": ("security filter", 60, 60),
    "storage": ("disk volume", 60, 60),
    "nas_filer": ("files backup share", 90, 32),
    "rack": ("cabinet datacentre", 30, 60),
    "ups_small": ("battery power", 42, 60),
    "pc": ("desktop computer workstation", 80, 56),
    "laptop": ("notebook computer client", 90, 50),
    "tablet": ("client", 70, 49),
    "mobile": ("phone client app", 30, 60),
    "printer": ("paper", 60, 60),
    "security_camera": ("cctv video", 72, 54),
    "radio_tower": ("antenna cellular", 33, 60),
    "users": ("people team customers", 54, 60),
}
SHAPES = {
    "box": Shape("rounded=1;", "step task service component"),
    "rectangle": Shape("rounded=0;", "square block"),
    "terminator": Shape("rounded=1;arcSize=50;", "start end pill"),
    "ellipse": Shape("ellipse;", "oval state event use case", 1.25, 1.2),
    "diamond": Shape("rhombus;", "decision choice condition if", 1.5, 1.7),
    "cylinder": Shape("shape=cylinder3;boundedLbl=1;size=10;", "database store sql", 1, 1.6),
    "parallelogram": Shape(
        "shape=parallelogram;perimeter=parallelogramPerimeter;fixedSize=1;", "input output", 1.3
    ),
    "hexagon": Shape("shape=hexagon;perimeter=hexagonPerimeter2;fixedSize=1;", "prepare", 1.3),
    "trapezium": Shape("shape=trapezoid;perimeter=trapezoidPerimeter;fixedSize=1;", "manual", 1.3),
    "process": Shape("shape=process;", "subroutine predefined queue", 1.25),
    "document": Shape("shape=document;boundedLbl=1;", "report paper file", 1, 1.3),
    "note": Shape("shape=note;size=14;", "comment remark", 1.1),
    "cloud": Shape("ellipse;shape=cloud;", "internet provider outside", 1.35, 1.8),
    "plaintext": Shape("text;", "label caption"),
    "actor": Shape(f"shape=umlActor;{_BELOW}", "person user customer role", 30, 60),
} | {
    name: Shape(f"shape=mxgraph.networks.{name};{_BELOW}", f"network {words}", width, height)
    for name, (words, width, height) in _EQUIPMENT.items()
}
#: Other names for the shapes, most of which are Graphviz's.
_ALIASES = {
    **dict.fromkeys(("rect", "square", "box3d", "component", "folder", "tab"), "rectangle"),
    **dict.fromkeys(("oval", "circle", "doublecircle"), "ellipse"),
    **dict.fromkeys(("plain", "none"), "plaintext"),
    "database": "cylinder",
    "decision": "diamond",
    "mdiamond": "diamond",
    "person": "actor",
}


def named(name: str) -> Shape:
    if shape := SHAPES.get(_ALIASES.get(name.lower(), name.lower())):
        return shape
    close = _matching([name]) or difflib.get_close_matches(name, SHAPES) or ["box"]
    raise Refusal(
        f"There is no shape {name}. Try {', '.join(close[:4])}, or `python -m dockit shapes`."
    )


def search(words: list[str]) -> str:
    found = _matching(words) if words else SHAPES
    lines = (f"{name}: {SHAPES[name].words} [{SHAPES[name].style}]" for name in found)
    return "\n".join(lines) or f"None matches. The shapes are: {', '.join(SHAPES)}"


def _matching(words: list[str]) -> list[str]:
    wanted = " ".join(words).lower().split()
    return [n for n, shape in SHAPES.items() if any(w in f"{n} {shape.words}" for w in wanted)]
