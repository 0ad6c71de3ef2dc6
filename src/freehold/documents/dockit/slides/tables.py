"""Draw native tables on slides, in the theme's colours."""

import math
import re
from dataclasses import replace
from typing import Any

from pptx.enum.dml import MSO_THEME_COLOR
from pptx.enum.text import MSO_ANCHOR, PP_ALIGN
from pptx.util import Pt

from .. import fonts
from ..basics import Box, Refusal
from ..ooxml import emus, fill, find, xml
from .outline import Table
from .prose import plain, spans_of
from .typeset import add_spans

_MAX_COLUMNS = 12
_SIZES = (20, 18, 16, 14, 12)
_MARGIN = 12
_NO_STYLE = "{2D5ABB26-0587-4C30-8999-92F81FD0307C}"
_NUMBER = re.compile(r"[^\w]{0,3}\d[\d., ]*\s?[^\s\d]{0,3}|\W?")


class Grid:
    def __init__(self, table: Table, family: str, box: Box) -> None:
        if (count := len(table.rows[0])) > _MAX_COLUMNS:
            raise Refusal(
                f"Line {table.lines[0]}: this table has {count} columns, and a slide holds "
                f"{_MAX_COLUMNS}. Split it, or leave some out."
            )
        self._table, self._family, self._box = table, family, box
        self._texts = [[plain(cell) for cell in row] for row in table.rows]
        self._columns = list(zip(*self._texts, strict=True))
        sizes = [s for s in _SIZES if sum(self._min_widths(s)) <= box.width] or [_SIZES[-1]]
        self._largest = sizes[0]
        fitting = [s for s in sizes if s >= 14 and sum(self._heights(s)) <= box.height]
        unbroken = [s for s in fitting if s >= 16 and sum(self._max_widths(s)) <= box.width]
        self._size = [*unbroken, *fitting, min(sizes[0], 14)][0]

    def height_at(self, size: int) -> float:
        """Return its height with text of that size, or of the largest that its width allows."""
        return sum(self._heights(min(size, self._largest)))

    def pages(self) -> list[Table]:
        """Split the table into parts that each fit on a slide and repeat the header."""
        head, *heights = self._heights(self._size)
        room = max(self._box.height - head, 1)
        even = sum(heights) / max(math.ceil(sum(heights) / room), 1)
        pages, used = [self._table.rows[:1]], 0.0
        for row, height in zip(self._table.rows[1:], heights, strict=True):
            if used and (used + height > room or used >= even):
                pages, used = [*pages, self._table.rows[:1]], 0
            pages[-1].append(row)
            used += height
        return [replace(self._table, rows=rows) for rows in pages]

    def draw(self, slide: Any, rows: list[list[str]]) -> Any:
        every = self._heights(self._size)
        heights = [every[self._table.rows.index(row)] for row in rows]
        spare = min(max(self._box.height - sum(heights), 0) / len(rows), self._size * 0.8)
        frame = slide.shapes.add_table(len(rows), len(rows[0]), *emus(self._box))
        table = frame.table
        table.horz_banding = False
        find(frame.element, ".//a:tableStyleId")[0].text = _NO_STYLE
        for column, width in zip(table.columns, self._widths(self._size), strict=True):
            column.width = Pt(width)
        numeric = [all(map(_NUMBER.fullmatch, column[1:])) for column in self._columns]
        for y, row in enumerate(rows):
            table.rows[y].height = Pt(heights[y] + spare)
            for x, text in enumerate(row):
                self._cell(table.cell(y, x), text, y == 0, numeric[x] and x > 0)
                if x and numeric[x - 1] and not numeric[x]:  # Or the two would run together.
                    free = table.columns[x].width.pt - self._width([*self._columns[x]], self._size)
                    table.cell(y, x).margin_left = Pt(_MARGIN + min(max(free, 0), 24))
        return frame

    def _cell(self, cell: Any, text: str, is_header: bool, numeric: bool) -> None:
        cell.margin_left = cell.margin_right = Pt(_MARGIN)
        cell.vertical_anchor = MSO_ANCHOR.MIDDLE
        paragraph = cell.text_frame.paragraphs[0]
        paragraph.alignment = PP_ALIGN.RIGHT if numeric else PP_ALIGN.LEFT
        for run in add_spans(paragraph, spans_of(text or "&nbsp;")):
            run.font.size, run.font.bold = Pt(self._size), is_header or run.font.bold
            colour = MSO_THEME_COLOR.BACKGROUND_1 if is_header else MSO_THEME_COLOR.TEXT_1
            run.font.color.theme_color = colour
        properties = cell._tc.get_or_add_tcPr()
        for side in "LRT" if is_header else "LR":
            properties.append(xml(f'<a:ln{side} w="0"><a:noFill/></a:ln{side}>'))
        for side in "B" if is_header else "TB":
            properties.append(xml(f'<a:ln{side} w="6350">{fill("tx2", 50)}</a:ln{side}>'))
        properties.append(xml(fill("accent1") if is_header else "<a:noFill/>"))

    def _width(self, pieces: list[str], size: int) -> float:
        widest = max((fonts.width(p, self._family, size, True) for p in pieces), default=0)
        return widest + 2 * _MARGIN + 4

    def _min_widths(self, size: int) -> list[float]:
        """Return the narrowest column widths that break no word of up to 20 characters."""
        return [self._width([w[:20] for w in " ".join(c).split()], size) for c in self._columns]

    def _max_widths(self, size: int) -> list[float]:
        return [self._width("\n".join(column).split("\n"), size) for column in self._columns]

    def _widths(self, size: int) -> list[float]:
        least, most, room = self._min_widths(size), self._max_widths(size), self._box.width
        if not sum(least) < room < sum(most):
            widths = most if sum(most) <= room else least
            return [width * room / sum(widths) for width in widths]
        share = (room - sum(least)) / (sum(most) - sum(least))
        return [low + (high - low) * share for low, high in zip(least, most, strict=True)]

    def _heights(self, size: int) -> list[float]:
        rooms = [width - 2 * _MARGIN for width in self._widths(size)]

        def lines(row: list[str]) -> int:
            cells = zip(row, rooms, strict=True)
            return max(len(fonts.wrap(t, self._family, size, room, True)) for t, room in cells)

        return [lines(row) * size * 1.2 + size * 0.4 + 8 for row in self._texts]
