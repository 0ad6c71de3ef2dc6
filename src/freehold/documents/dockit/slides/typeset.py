"""Fit paragraphs into a placeholder: how many fit and at what size. Then write them."""

import re
from dataclasses import replace
from typing import Any

from pptx.enum.dml import MSO_THEME_COLOR
from pptx.util import Pt

from .. import fonts
from ..basics import EMU, Box
from ..ooxml import Inherited, xml
from .prose import Paragraph, Span

_MONO = "Courier New"
_MIN_FONT_SIZE = 16
_SMALLER_SCALES = (0.92, 0.84, 0.75, 0.67, 0.58)
_LISTED = ("bullet", "number")


class Typesetter:
    def __init__(self, layout: Any, holder: Any, box: Box) -> None:
        self._style = style = Inherited(layout, holder)
        self._family = style.family()
        self._width = box.width - style.frame("lIns", 7.2) - style.frame("rIns", 7.2)
        self._insets = style.frame("tIns", 3.6) + style.frame("bIns", 3.6)
        self.room = box.height - self._insets

    def scale_for(self, paragraphs: list[Paragraph]) -> float | None:
        """Return the largest scale at which all the paragraphs fit, or None if there is none."""
        return next((s for s in self._scales if self.height(paragraphs, s) <= self.room), None)

    def pages(self, paragraphs: list[Paragraph]) -> list[list[Paragraph]]:
        """Split paragraphs over as few pages as possible, each about equally full."""
        if self.scale_for(paragraphs):
            return [paragraphs]
        pieces = [piece for paragraph in paragraphs for piece in self._pieces(paragraph)]
        best = self._fill(pieces, self.room)
        for share in (0.9, 0.8, 0.7, 0.6):
            if len(evener := self._fill(pieces, self.room * share)) == len(best):
                best = evener
        return best

    def box_height(self, paragraphs: list[Paragraph], scale: float) -> float:
        """Return the height of a box that just holds them, at about that scale."""
        allowed = min(self._scales, key=lambda other: abs(other - scale))
        return self.height(paragraphs, allowed) + self._insets

    def height(self, paragraphs: list[Paragraph], scale: float) -> float:
        total = 0.0
        for paragraph in paragraphs:
            style, level, size = self._style, paragraph.level, self._size(paragraph, scale)
            is_listed = paragraph.kind in _LISTED
            indent = float(style.text(level, "@marL", "0")) / EMU if is_listed else 0
            bold = paragraph.kind == "lead" or any(span.bold for span in paragraph.spans)
            bold = bold or style.text(level, "a:defRPr/@b", "0") == "1"
            capitals = style.text(level, "a:defRPr/@cap", "") == "all"
            text = paragraph.text.upper() if capitals else paragraph.text
            family = _MONO if paragraph.kind == "code" else self._family
            lines = len(fonts.wrap(text, family, size, (self._width - indent) * 0.98, bold))
            spacing = _fraction(style.text(level, "a:lnSpc/a:spcPct/@val", "100000"))
            total += lines * size * 1.2 * spacing
            for side in ("spcBef", "spcAft"):
                total += float(style.text(level, f"a:{side}/a:spcPts/@val", "0")) / 100
                total += _fraction(style.text(level, f"a:{side}/a:spcPct/@val", "0")) * size * 1.2
        return total

    def write(self, holder: Any, paragraphs: list[Paragraph], scale: float | None = None) -> None:
        scale = scale or self.scale_for(paragraphs) or self._scales[-1]
        frame = holder.text_frame
        first: dict[int, int] = {}
        # Spread out a few short points, which would otherwise crowd under the title.
        extra_space = min((self.room * 0.85 - self.height(paragraphs, scale)) / len(paragraphs), 16)
        is_spread = extra_space > 4 and any(paragraph.kind in _LISTED for paragraph in paragraphs)
        for at, paragraph in enumerate(paragraphs):
            target = frame.add_paragraph() if at else frame.paragraphs[0]
            target.level = level = paragraph.level
            if is_spread and at and not level:
                usual = float(self._style.text(0, "a:spcBef/a:spcPts/@val", "600")) / 100
                target.space_before = Pt(round(usual + extra_space))
            first = {n: v for n, v in first.items() if n < level + (paragraph.kind == "number")}
            self._set_marker(target._p.get_or_add_pPr(), paragraph, first)
            for run in add_spans(target, paragraph.spans):
                if scale < 1 or paragraph.kind == "code":
                    run.font.size = Pt(self._size(paragraph, scale))
                if paragraph.kind in ("lead", "quote"):
                    setattr(run.font, "bold" if paragraph.kind == "lead" else "italic", True)
                    run.font.color.theme_color = MSO_THEME_COLOR.ACCENT_1

    @property
    def _scales(self) -> list[float]:
        size = self._size(Paragraph([]), 1)
        return [1, *(scale for scale in _SMALLER_SCALES if round(size * scale) >= _MIN_FONT_SIZE)]

    def _size(self, paragraph: Paragraph, scale: float) -> float:
        size = float(self._style.text(paragraph.level, "a:defRPr/@sz", "1800")) / 100
        return round(size * scale * (0.8 if paragraph.kind == "code" else 1))

    def _set_marker(self, properties: Any, paragraph: Paragraph, first: dict[int, int]) -> None:
        bulleted = self._style.has_bullets(paragraph.level)
        if paragraph.kind == "number":
            start = min(max(first.setdefault(paragraph.level, paragraph.number), 1), 999)
            properties.append(xml(f'<a:buAutoNum type="arabicPeriod" startAt="{start}"/>'))
        elif paragraph.kind == "bullet" and not bulleted:
            properties.append(xml('<a:buChar char="•"/>'))
        elif paragraph.kind != "bullet" and bulleted:
            properties.attrib.update({"marL": "0", "indent": "0"})
            properties.append(xml("<a:buNone/>"))
        if paragraph.kind == "number" or (paragraph.kind == "bullet" and not bulleted):
            hang = (38 if paragraph.number else 24) * EMU
            left = hang + 24 * EMU * paragraph.level
            properties.attrib.update({"marL": str(left), "indent": str(-hang)})

    @property
    def split_scale(self) -> float:
        """The scale for text that takes several slides anyway, and so need not be the smallest."""
        return self._scales[:3][-1]

    def _fill(self, paragraphs: list[Paragraph], room: float) -> list[list[Paragraph]]:
        pages: list[list[Paragraph]] = [[]]
        used = 0.0
        for paragraph in paragraphs:
            height = self.height([paragraph], self.split_scale)
            if pages[-1] and used + height > room:
                # A heading, or the parent of this point, moves to the next page with it.
                last = pages[-1][-1]
                along = len(pages[-1]) > 1 and (last.kind == "lead" or last.level < paragraph.level)
                along = along and self.height([last, paragraph], self.split_scale) <= self.room
                pages.append([pages[-1].pop()] if along else [])
                used = self.height(pages[-1], self.split_scale)
            pages[-1].append(paragraph)
            used += height
        return pages

    def _pieces(self, paragraph: Paragraph) -> list[Paragraph]:
        """Split a paragraph that is longer than a slide, between sentences or lines."""
        if self.height([paragraph], self.split_scale) <= self.room:
            return [paragraph]
        pieces = [replace(paragraph, spans=[])]
        for span in paragraph.spans:
            boundary = r"(?<=\n)" if span.code else r"(?<=[.!?] )|(?<=[\n。])"
            for text in re.split(boundary, span.text):
                longer = replace(paragraph, spans=[*pieces[-1].spans, span._replace(text=text)])
                if pieces[-1].spans and self.height([longer], self.split_scale) > self.room:
                    pieces.append(replace(paragraph, spans=longer.spans[-1:]))
                else:
                    pieces[-1] = longer
        return pieces


def add_spans(paragraph: Any, spans: list[Span]) -> list[Any]:
    runs = []
    for span in spans:
        for at, line in enumerate(span.text.split("\n")):
            if at:
                paragraph.add_line_break()
            runs.append(run := paragraph.add_run())
            run.text, run.font.bold, run.font.italic = line, span.bold or None, span.italic or None
            run.font.name = _MONO if span.code else None
            run.hyperlink.address = span.link or None
    return runs


def _fraction(value: str) -> float:
    return float(value[:-1]) / 100 if value.endswith("%") else float(value) / 100_000
