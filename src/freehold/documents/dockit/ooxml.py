"""Work with the parts of a presentation for which python-pptx has no API."""

from collections.abc import Iterator
from typing import Any

from lxml import etree
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml import parse_xml

from .basics import EMU, Box

NAMESPACES = {
    "a": "http://schemas.openxmlformats.org/drawingml/2006/main",
    "p": "http://schemas.openxmlformats.org/presentationml/2006/main",
}
TITLES = ("title", "ctrTitle")
BODIES = ("obj", "body", "subTitle")


def xml(text: str) -> Any:
    declared = " ".join(f'xmlns:{name}="{space}"' for name, space in NAMESPACES.items())
    return parse_xml(f"<all {declared}>{text}</all>")[0]


def find(element: Any, path: str) -> list[Any]:
    return list(etree.XPath(path, namespaces=NAMESPACES)(element))


def fill(colour: str, opacity: int = 100) -> str:
    alpha = f'<a:alpha val="{opacity}000"/>' if opacity < 100 else ""
    return f'<a:solidFill><a:schemeClr val="{colour}">{alpha}</a:schemeClr></a:solidFill>'


def role(shape: Any) -> str:
    """Return the type of a placeholder, or "" for any other shape."""
    return next((ph.get("type", "obj") for ph in find(shape.element, "*/p:nvPr/p:ph")), "")


def placeholders_of(slide: Any, *roles: str) -> list[Any]:
    return [shape for shape in slide.placeholders if role(shape) in roles]


def box_of(shape: Any) -> Box:
    x, y, w, h = ((n or 0) / EMU for n in (shape.left, shape.top, shape.width, shape.height))
    return Box(x, y, x + w, y + h)


def emus(box: Box) -> list[Any]:
    return [round(n * EMU) for n in (box.left, box.top, box.width, box.height)]


def move(shape: Any, box: Box) -> None:
    shape.left, shape.top, shape.width, shape.height = emus(box)


def remove(element: Any) -> None:
    element.getparent().remove(element)


def theme_of(master: Any) -> Any:
    return parse_xml(master.part.part_related_by(RELATIONSHIP_TYPE.THEME).blob)


def set_theme(master: Any, theme: Any) -> None:
    master.part.part_related_by(RELATIONSHIP_TYPE.THEME)._blob = etree.tostring(theme)


def family_of(master: Any, typeface: str = "+mn-lt") -> str:
    """Return a typeface's font family. `+mj-lt` and `+mn-lt` stand for the theme's fonts."""
    if not typeface.startswith("+"):
        return typeface
    kind = "majorFont" if typeface.startswith("+mj") else "minorFont"
    return str(next(iter(find(theme_of(master), f"//a:{kind}/a:latin/@typeface")), "Arial"))


class Inherited:
    """The styles that a placeholder inherits from its layout and its master."""

    def __init__(self, layout: Any, holder: Any) -> None:
        self.master, self._title = layout.slide_master, role(holder) in TITLES
        above = placeholders_of(self.master, "title" if self._title else "body")
        self._shapes = [shape.element for shape in (holder, *above)]

    def frame(self, name: str, default: float) -> float:
        found = (n for s in self._shapes for n in find(s, f"p:txBody/a:bodyPr/@{name}"))
        return float(next(found, default * EMU)) / EMU

    def text(self, level: int, path: str, default: str) -> str:
        return next(self._values(f"a:lvl{level + 1}pPr/{path}"), default)

    def has_bullets(self, level: int) -> bool:
        marks = self._values(f"a:lvl{level + 1}pPr/*[self::a:buNone or self::a:buChar]")
        return "buChar" in next(marks, "")

    def family(self) -> str:
        default = "+mj-lt" if self._title else "+mn-lt"
        return family_of(self.master, self.text(0, "a:defRPr/a:latin/@typeface", default))

    def _values(self, path: str) -> Iterator[str]:
        for shape in self._shapes:
            yield from map(str, find(shape, f"p:txBody/a:lstStyle/{path}"))
        style = "titleStyle" if self._title else "bodyStyle"
        yield from map(str, find(self.master.element, f"p:txStyles/p:{style}/{path}"))
