"""Distribute a slide's text, tables, charts and pictures over pages, in the outline's order."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple, TypeGuard

from ..basics import Box
from ..ooxml import box_of, family_of
from . import templates
from .outline import Slide, Table, Visual
from .prose import Paragraph
from .tables import Grid
from .typeset import Typesetter

_GAP, _ROW_GAP = 28, 10
#: The smallest share of a page's height for a chart or picture that is stacked with other content.
_PICTURE_SHARE = 0.6

Content = list[Paragraph] | Visual


class Slot(NamedTuple):
    #: A placeholder of the layout, or None where the layout has none to spare.
    holder: Any
    box: Box
    content: Content


class Arrangement(NamedTuple):
    """Content that is shown together. If it is too long for its slot, it takes more slides."""

    layout: Any
    slots: list[Slot]


def parts_of(layout: Any, slot: Slot) -> list[Any]:
    """Split a slot's content into parts that each fit on one slide."""
    if isinstance(slot.content, list):
        holder = slot.holder or templates.bodies(layout)[0]
        return Typesetter(layout, holder, slot.box).pages(slot.content)
    if _is_grid(slot.content):
        return Grid(slot.content, family_of(layout.slide_master), slot.box).pages()
    return [slot.content]


class Arranger:
    def __init__(self, layouts: dict[str, Any]) -> None:
        self._layout, self._pair = layouts["content"], layouts.get("pair")
        self._body = templates.bodies(self._layout)[0]
        self._box = box_of(self._body)

    def pages(self, slide: Slide) -> list[Arrangement]:
        if not slide.visuals:
            columns = _columns(slide.text)
            return [self._page(columns)] if columns else []
        # Sections share a page for as long as they fit one above the other.
        groups: list[list[Content]] = []
        for section in _sections(slide):
            if groups and self._stacked(joined := _joined(groups[-1], section)):
                groups[-1] = joined
            else:
                groups.append(section)
        return [page for group in groups for page in self._group(group)]

    def _group(self, contents: list[Content]) -> Iterator[Arrangement]:
        # Beside a text with a later subheading, a table would seem to be under the wrong one.
        text = contents[0] if isinstance(contents[0], list) else []
        has_sections = any(paragraph.kind == "lead" for paragraph in text[1:])
        if (len(contents) > 2 or has_sections) and (stacked := self._stacked(contents)):
            yield stacked
            return
        for pair in _pairs(contents):
            page = self._page(pair)
            # Otherwise the second would be shown before the end of the first.
            if len(pair) == 2 and len(parts_of(page.layout, page.slots[0])) > 1:
                yield from (self._page([content]) for content in pair)
            else:
                yield page

    def _page(self, contents: list[Content]) -> Arrangement:
        """Lay out one or two pieces of content on a page."""
        layout, body, box = self._layout, self._body, self._box
        if len(contents) == 1:
            return Arrangement(layout, [Slot(body, box, contents[0])])
        (first, second), other = contents, None
        if self._pair:
            layout, (body, other) = self._pair, sorted(templates.bodies(self._pair), key=box_of)
        if isinstance(first, list) and not isinstance(second, list):
            height = Typesetter(layout, body, box).height(first, 1) + 8
            is_heading = first[-1].kind == "lead" and height < box.height * 0.4
            if is_heading or height < box.height * (0.4 if _is_grid(second) else 0.16):
                above = box._replace(bottom=box.top + height)
                below = box._replace(top=above.bottom + 6)
                return Arrangement(layout, [Slot(body, above, first), Slot(other, below, second)])
            cut = box.left + box.width * 0.38
        elif isinstance(second, list) and not isinstance(first, list):
            if stacked := self._stacked(contents):
                return stacked
            cut = box.left + box.width * 0.62
        elif self._pair:
            slots = [Slot(body, box_of(body), first), Slot(other, box_of(other), second)]
            return Arrangement(layout, slots)
        else:
            cut = box.centre[0]
        left, right = box._replace(right=cut - _GAP / 2), box._replace(left=cut + _GAP / 2)
        return Arrangement(layout, [Slot(body, left, first), Slot(other, right, second)])

    def _stacked(self, contents: list[Content]) -> Arrangement | None:
        """Stack the contents with the largest text that fits. Return None if no size fits."""
        room = self._box.height - _ROW_GAP * (len(contents) - 1)
        for scale, size in ((1, 20), (1, 18), (1, 16), (0.84, 16), (0.84, 14)):
            heights = [self._height(content, scale, size) for content in contents]
            if (spare := room - sum(heights)) >= 0:
                break
        else:
            return None
        slots: list[Slot] = []
        top = self._box.top
        for content, height in zip(contents, heights, strict=True):
            is_picture = not (isinstance(content, list) or _is_grid(content))
            box = self._box._replace(top=top, bottom=top + height + (spare if is_picture else 0))
            slots.append(Slot(None if slots else self._body, box, content))
            top = box.bottom + _ROW_GAP
        return Arrangement(self._layout, slots)

    def _height(self, content: Content, scale: float, size: int) -> float:
        """Return a content's height plus a point, so that rounding cannot push a line off."""
        if isinstance(content, list):
            return Typesetter(self._layout, self._body, self._box).box_height(content, scale) + 1
        if _is_grid(content):
            grid = Grid(content, family_of(self._layout.slide_master), self._box)
            return grid.height_at(size) + 1
        return self._box.height * _PICTURE_SHARE


def _is_grid(content: Content) -> TypeGuard[Table]:
    return isinstance(content, Table) and content.chart is None


def _sections(slide: Slide) -> Iterator[list[Content]]:
    """Split a slide at its subheadings, so that each stays with the content that it heads."""
    sections: list[list[Any]] = [[]]
    for block in slide.blocks:
        is_heading = isinstance(block, Paragraph) and block.kind == "lead"
        if is_heading and not all(getattr(one, "kind", "") == "lead" for one in sections[-1]):
            sections.append([])
        sections[-1].append(block)
    for section in sections:
        contents: list[Content] = []
        for is_text, group in groupby(section, lambda block: isinstance(block, Paragraph)):
            blocks = list(group)
            contents += [blocks] if is_text else blocks
        yield contents


def _joined(above: list[Content], below: list[Content]) -> list[Content]:
    """Concatenate two sections. Text that follows text shares its box."""
    if isinstance(last := above[-1], list) and isinstance(first := below[0], list):
        return [*above[:-1], last + first, *below[1:]]
    return above + below


def _pairs(contents: list[Content]) -> Iterator[list[Content]]:
    """Group contents in pairs. A text between two tables or pictures goes with the later one."""
    at = 0
    while at < len(contents):
        is_text = [isinstance(content, list) for content in contents[at : at + 3]]
        count = 1 if is_text == [False, True, False] else 2
        yield contents[at : at + count]
        at += count


def _columns(text: list[Paragraph]) -> list[Content]:
    """Split a text into two columns if it has exactly two subheadings, as a comparison does."""
    leads = [at for at, paragraph in enumerate(text) if paragraph.kind == "lead"]
    if len(leads) == 2 and 0 == leads[0] < leads[1] - 1 < len(text) - 2:
        return [text[: leads[1]], text[leads[1] :]]
    return [text] if text else []
