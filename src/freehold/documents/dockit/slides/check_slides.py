"""Compare where a slide's shapes are with where LibreOffice drew their text."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from ..basics import EMU, Box, around, quoted
from ..ooxml import Inherited, box_of, family_of, find, role
from ..pages import PdfPage

_TOLERANCE = 4


@dataclass
class _Item:
    name: str
    box: Box
    is_picture: bool = False


def problems(slide: Any, page: PdfPage) -> Iterator[str]:
    items = []
    for shape, frame in _flatten(slide.shapes):
        if getattr(shape, "rotation", 0):
            continue
        item = _item(shape, frame, page)
        if item is None:
            continue
        items.append(item)
        wraps = shape.has_text_frame and shape.text_frame.word_wrap is not False
        if item.box.overhang(page.box) > _TOLERANCE and not item.box.area > page.box.area * 0.9:
            yield f"{item.name} runs off the slide. Shorten it, move it, or split the slide."
        elif wraps and (over := item.box.overhang(frame)) > _TOLERANCE:
            yield f"{item.name} overflows its box by {over:.0f} pt. Shorten it, or split it."
    pairs = list(combinations(items, 2))
    pairs += [(item, logo) for item in items for logo in _logos(slide, page)]
    for one, other in pairs:
        overlap = one.box.intersection(other.box)
        # Anything that lies wholly on a picture was put there on purpose.
        is_intended = any(
            a.is_picture and b.box.overhang(a.box) < 1 for a, b in ((one, other), (other, one))
        )
        if min(overlap.width, overlap.height) > _TOLERANCE and not is_intended:
            yield f"{one.name} overlaps {other.name}. Move one, or make it smaller."


def _item(shape: Any, frame: Box, page: PdfPage) -> _Item | None:
    if getattr(shape, "has_chart", False):
        return _Item("the chart", frame)
    if shape.element.tag.endswith("}pic"):
        return _Item("the picture", frame, is_picture=True)
    texts = ["".join(find(p, "a:r/a:t/text()")) for p in find(shape.element, ".//a:p")]
    boxes = [box for text in texts if (box := page.text_box(text, frame))]
    if getattr(shape, "has_table", False):
        return _Item("the table", around([frame, *boxes]))
    name = f"the text {quoted(' '.join(texts))}"
    if not boxes and any(texts) and not frame.intersection(page.box).area:
        return _Item(name, frame)
    return _Item(name, around(boxes)) if boxes else None


def _logos(slide: Any, page: PdfPage) -> list[_Item]:
    layout = slide.slide_layout
    shows_master = layout.element.get("showMasterSp") != "0"
    above = [layout, layout.slide_master] if shows_master else [layout]
    boxes = (box_of(s) for one in above for s in one.shapes if s.element.tag.endswith("}pic"))
    return [_Item("the template's logo", box) for box in boxes if box.area < page.box.area / 20]


def _flatten(shapes: Any) -> Iterator[tuple[Any, Box]]:
    """Yield each shape with its box on the slide. A group has its own coordinate system."""
    for shape in shapes:
        outer = box_of(shape)
        if not shape.element.tag.endswith("}grpSp"):
            yield shape, outer
        elif inner := find(shape.element, "p:grpSpPr/a:xfrm[a:chOff and a:chExt]"):
            origin, size = inner[0].chOff, inner[0].chExt
            across, down = outer.width * EMU / (size.cx or 1), outer.height * EMU / (size.cy or 1)
            for child, box in _flatten(shape.shapes):
                x = outer.left + (box.left - origin.x / EMU) * across
                y = outer.top + (box.top - origin.y / EMU) * down
                yield child, Box(x, y, x + box.width * across, y + box.height * down)


def families(slide: Any) -> set[str]:
    layout, names = slide.slide_layout, set()
    for shape, _ in _flatten(slide.shapes):
        if find(shape.element, ".//a:r[a:t != '' and not(a:rPr/a:latin)]"):
            source = role(shape) and layout.placeholders.get(shape.placeholder_format.idx)
            names.add(Inherited(layout, source).family() if source else "+mn-lt")
    names |= {*map(str, find(slide.element, "//a:rPr/a:latin/@typeface"))}
    return {family_of(layout.slide_master, name) for name in names}


def text_of(slide: Any) -> str:
    return "".join(find(slide.element, "//a:t/text()"))
