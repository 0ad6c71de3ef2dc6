"""What is drawn on a PDF's page besides text: pictures, the lines of tables, and charts."""

import ctypes
import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from pypdfium2 import PdfMatrix, raw

from ..pagetext.words import Box, Word, around

_THIN = 3
_MAX_DEPTH, _MAX_SEGMENTS = 15, 2000


class Graphics:
    def __init__(self, page: Any) -> None:
        left, bottom, right, top = page.get_bbox()
        self.page = Box(left, -top, right, -bottom)
        self.pictures: list[Box] = []
        #: Horizontal and vertical lines.
        self.rules: list[Box] = []
        #: The rules that stand alone, each as thick as it is drawn.
        self.strokes: list[Box] = []
        #: Shapes with curves or slanted lines.
        self.curves: list[Box] = []
        self._panels: list[Box] = []
        self.texts: list[Any] = []
        self._images: list[Any] = []
        count = raw.FPDFPage_CountObjects(page)
        self.is_empty = count <= 0
        self._walk((raw.FPDFPage_GetObject(page, at) for at in range(count)), PdfMatrix(), 0)

    def hide_text(self) -> None:
        """Leave the page's own text out when it is drawn, so that OCR sees what is under it."""
        for text in self.texts:
            raw.FPDFPageObj_SetIsActive(text, False)

    def fingerprint(self) -> bytes:
        """Return a digest that is the same for two pages that differ only in their text."""
        digest = hashlib.sha256(repr((self.page, self.pictures, self.rules, self.curves)).encode())
        for image in self._images:
            data = ctypes.create_string_buffer(raw.FPDFImageObj_GetImageDataRaw(image, None, 0))
            raw.FPDFImageObj_GetImageDataRaw(image, data, len(data))
            digest.update(data)
        return digest.digest()

    def has_chart(self, words: Sequence[Word]) -> bool:
        """Look for large curves, or for bars: panels of one thickness and several lengths."""
        if not (self.curves or self._panels):
            return False
        centres = [word.place.centre for word in words]

        def is_bare(box: Box) -> bool:
            # A rounded box around text is no drawing.
            return sum(map(box.contains, centres)) < max(1, box.area / 4000)

        large = sorted(self.curves, key=lambda box: -box.area)[:50]
        curves = [box for box in large if min(box.width, box.height) > 25 and is_bare(box)]
        if sum(box.area for box in curves) > 0.02 * self.page.area:
            return True
        bars = defaultdict(list)
        for box in self._panels:
            bars["up", round(box.bottom), round(box.width)].append((round(box.height), box))
            bars["right", round(box.left), round(box.height)].append((round(box.width), box))
        return any(
            len({length for length, box in group[:40] if is_bare(box)}) >= 3
            and around(box for _, box in group).area > 0.01 * self.page.area
            for group in bars.values()
            if len({length for length, _ in group}) >= 3
        )

    def _walk(self, objects: Iterator[Any], outer: Any, depth: int) -> None:
        for drawn in objects:
            kind = raw.FPDFPageObj_GetType(drawn)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self.texts.append(drawn)
                continue
            own = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(drawn, own)
            matrix = PdfMatrix.from_raw(own).multiply(outer)
            if kind == raw.FPDF_PAGEOBJ_IMAGE:
                self._images.append(drawn)
                left, bottom, right, top = matrix.on_rect(0, 0, 1, 1)
                self.pictures.append(Box(left, -top, right, -bottom).clip(self.page))
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._add_path(drawn, matrix)
            elif kind == raw.FPDF_PAGEOBJ_FORM and depth < _MAX_DEPTH:
                places = range(raw.FPDFFormObj_CountObjects(drawn))
                inside = (raw.FPDFFormObj_GetObject(drawn, at) for at in places)
                self._walk(inside, matrix, depth + 1)

    def _add_path(self, path: Any, matrix: Any) -> None:
        fill, stroke = ctypes.c_int(), ctypes.c_int()
        raw.FPDFPath_GetDrawMode(path, fill, stroke)
        for points, is_curved in _outlines(path, matrix):
            box = around(points)
            edges = [around(pair) for pair in pairwise(points)]
            straight = [edge for edge in edges if min(edge.width, edge.height) < 1]
            if min(box.width, box.height) <= _THIN:
                self.rules.append(box)
                self.strokes.append(_thickened(box, path, matrix) if stroke.value else box)
                continue
            if is_curved or len(straight) < len(edges):
                self.curves.append(box)
            elif fill.value:
                self._panels.append(box)
            if stroke.value:
                self.rules += straight


def _thickened(line: Box, path: Any, matrix: Any) -> Box:
    width = ctypes.c_float()
    raw.FPDFPageObj_GetStrokeWidth(path, width)
    half = width.value * math.hypot(matrix.a, matrix.b) / 2
    if line.width > line.height:
        return line._replace(top=line.top - half, bottom=line.bottom + half)
    return line._replace(left=line.left - half, right=line.right + half)


def _outlines(path: Any, matrix: Any) -> Iterator[tuple[list[Box], bool]]:
    """Yield the points of each unbroken part of a path, and whether it has a curve."""
    x, y = ctypes.c_float(), ctypes.c_float()
    points: list[Box] = []
    is_curved = False
    for at in range(min(raw.FPDFPath_CountSegments(path), _MAX_SEGMENTS)):
        segment = raw.FPDFPath_GetPathSegment(path, at)
        kind = raw.FPDFPathSegment_GetType(segment)
        if kind == raw.FPDF_SEGMENT_MOVETO:
            if len(points) > 1:
                yield points, is_curved
            points, is_curved = [], False
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        across, up = matrix.on_point(x.value, y.value)
        points.append(Box(across, -up, across, -up))
        is_curved = is_curved or kind == raw.FPDF_SEGMENT_BEZIERTO
    if len(points) > 1:
        yield points, is_curved
