"""Read what people add to a PDF: the values of its form, comments, links and attached files."""

import ctypes
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from pypdfium2 import PdfAttachment, raw

from ..pagetext import bidi, layout
from ..pagetext.words import Box, Word

_MARKS = {
    raw.FPDF_ANNOT_HIGHLIGHT: "Highlighted",
    raw.FPDF_ANNOT_UNDERLINE: "Underlined",
    raw.FPDF_ANNOT_SQUIGGLY: "Underlined",
    raw.FPDF_ANNOT_STRIKEOUT: "Struck out",
}
_BOXES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICES = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_BLANK_LINE = re.compile("_{2,}")
_VALUE_HEIGHT = 10


class Annotations:
    def __init__(self, page: Any, words: Sequence[Word], angle: float) -> None:
        """`angle` is the direction of the page's text."""
        self._document, self._form = page.pdf, page.pdf.formenv
        self._words, self._angle = words, angle
        #: The form's values and text typed onto the page, each in its place.
        self.values: list[Word] = []
        self.notes: list[str] = []
        self.files: list[Any] = []
        self.has_ink = False
        for at in range(raw.FPDFPage_GetAnnotCount(page)):
            if annotation := raw.FPDFPage_GetAnnot(page, at):
                if not raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
                    self._add(annotation)
                raw.FPDFPage_CloseAnnot(annotation)

    def filled_in(self, words: Sequence[Word]) -> list[Word]:
        """Return the words with the values among them, in place of the lines to write on."""
        if not self.values:
            return list(words)
        kept = [replace(word, text=_BLANK_LINE.sub("", word.text)) for word in words]
        return [word for word in kept if word.text] + self.values

    def _add(self, annotation: Any) -> None:
        kind, rect = raw.FPDFAnnot_GetSubtype(annotation), raw.FS_RECTF()
        raw.FPDFAnnot_GetRect(annotation, rect)
        box = _box([rect.left, rect.right], [rect.top, rect.bottom])
        if kind == raw.FPDF_ANNOT_WIDGET:
            self._add_field(annotation, box)
        elif kind == raw.FPDF_ANNOT_LINK:
            self._add_link(annotation, box)
        elif kind == raw.FPDF_ANNOT_FREETEXT:
            self._place(_entry(annotation, b"Contents"), box)
        elif kind != raw.FPDF_ANNOT_POPUP:
            self._add_comment(annotation, kind, box)
        is_attachment = kind == raw.FPDF_ANNOT_FILEATTACHMENT
        if is_attachment and (file := raw.FPDFAnnot_GetFileAttachment(annotation)):
            self.files.append(PdfAttachment(file, self._document))
        self.has_ink = self.has_ink or kind == raw.FPDF_ANNOT_INK

    def _add_field(self, widget: Any, box: Box) -> None:
        kind = raw.FPDFAnnot_GetFormFieldType(self._form, widget) if self._form else -1
        if kind == raw.FPDF_FORMFIELD_PUSHBUTTON:
            return
        if kind < 0:
            # Merging PDFs often loses the form, and leaves its fields on the pages.
            state = _entry(widget, b"AS")
            value = _tick(state != "Off") if state else _entry(widget, b"V")
        elif kind in _BOXES:
            value = _tick(raw.FPDFAnnot_IsChecked(self._form, widget))
        elif kind == raw.FPDF_FORMFIELD_SIGNATURE:
            value = "[signed]" if raw.FPDFAnnot_HasKey(widget, b"V") else "[not signed]"
        else:
            value = self._chosen(widget) if kind in _CHOICES else ""
            value = value or _string(raw.FPDFAnnot_GetFormFieldValue, self._form, widget)
        value = value or "[blank]"
        if not self._has_label(box):
            label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, self._form, widget)
            label = label or _entry(widget, b"TU") or _entry(widget, b"T")
            value = f"{label}: {value}" if label else value
        self._place(value, box)

    def _chosen(self, widget: Any) -> str:
        """Return the labels of the selected options, since their values may be mere codes."""
        return ", ".join(
            _string(raw.FPDFAnnot_GetOptionLabel, self._form, widget, at)
            for at in range(raw.FPDFAnnot_GetOptionCount(self._form, widget))
            if raw.FPDFAnnot_IsOptionSelected(self._form, widget, at)
        )

    def _has_label(self, box: Box) -> bool:
        left, top, right, bottom = box.rotated(self._angle)
        beside = Box(left - 300, top, right + 40, bottom)
        over = Box(left, top - 20, right, bottom + 14)
        return any(word.box.clip(beside).area or word.box.clip(over).area for word in self._words)

    def _place(self, text: str, box: Box) -> None:
        if text:
            left, top, right, bottom = box.rotated(self._angle)
            # The label of a tall field is beside its first line, or else beside its middle.
            beside = Box(left - 300, top, right + 40, bottom)
            levels = [w.box.centre[1] for w in self._words if beside.contains(w.box.centre)]
            y = min(top + _VALUE_HEIGHT, (top + bottom) / 2)
            y = min(levels, key=lambda level: abs(level - y), default=y)
            right = min(right, left + len(text) * _VALUE_HEIGHT / 2)
            box = Box(left, y - _VALUE_HEIGHT / 2, right, y + _VALUE_HEIGHT / 2)
            self.values.append(Word(bidi.reordered(text), box, self._angle, is_value=True))

    def _add_link(self, annotation: Any, box: Box) -> None:
        action = raw.FPDFLink_GetAction(raw.FPDFAnnot_GetLink(annotation))
        found = _bytes(raw.FPDFAction_GetURIPath, self._document, action) if action else b""
        if address := "".join(found.rstrip(b"\0").decode(errors="replace").split()):
            text = self._under([box])
            if re.sub(r"^\w+:/*", "", address).rstrip("/") not in text:
                self.notes.append(f'[Link "{text}": {address}]' if text else f"[Link: {address}]")

    def _add_comment(self, annotation: Any, kind: int, box: Box) -> None:
        text, author = _entry(annotation, b"Contents"), _entry(annotation, b"T")
        by = f" by {author}" if author else ""
        if kind in _MARKS:
            marked = self._under(list(_quads(annotation)) or [box])
            self.notes.append(f'[{_MARKS[kind]}{by}: "{marked}"{f". {text}" if text else ""}]')
        elif kind == raw.FPDF_ANNOT_STAMP:
            self.notes.append(f"[Stamp{by}: {text or _entry(annotation, b'Name') or 'a picture'}]")
        elif text:
            self.notes.append(f"[Comment{by}: {text}]")

    def _under(self, boxes: Sequence[Box]) -> str:
        words = [w for w in self._words if any(box.contains(w.place.centre) for box in boxes)]
        return " ".join(layout.markdown(words).split())


def xfa_values(document: Any) -> Iterator[str]:
    """Yield the values of a form that only Adobe's programs can draw, each by its field's name."""
    for at in range(raw.FPDF_GetXFAPacketCount(document)):
        if _bytes(raw.FPDF_GetXFAPacketName, document, at).rstrip(b"\0") == b"datasets":
            size = ctypes.c_ulong()
            raw.FPDF_GetXFAPacketContent(document, at, None, 0, size)
            packet = ctypes.create_string_buffer(size.value)
            raw.FPDF_GetXFAPacketContent(document, at, packet, size.value, size)
            for field in ElementTree.fromstring(packet.raw).iter():
                if value := " ".join((field.text or "").split()):
                    yield f"{field.tag.rpartition('}')[2]}: {value}\n"


def _tick(is_ticked: bool) -> str:
    # A small model takes an empty pair of brackets for a ticked box.
    return "[ticked]" if is_ticked else "[not ticked]"


def _box(xs: Sequence[float], ys: Sequence[float]) -> Box:
    return Box(min(xs), -max(ys), max(xs), -min(ys))


def _quads(annotation: Any) -> Iterator[Box]:
    for at in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        quad = raw.FS_QUADPOINTSF()
        raw.FPDFAnnot_GetAttachmentPoints(annotation, at, quad)
        yield _box([quad.x1, quad.x2, quad.x3, quad.x4], [quad.y1, quad.y2, quad.y3, quad.y4])


def _entry(annotation: Any, key: bytes) -> str:
    return _string(raw.FPDFAnnot_GetStringValue, annotation, key)


def _string(get: Callable[..., int], *arguments: Any) -> str:
    size = get(*arguments, None, 0)
    buffer = (raw.FPDF_WCHAR * (size // 2))()
    get(*arguments, buffer, size)
    return " ".join(bytes(buffer)[:-2].decode("utf-16-le", "replace").split())


def _bytes(get: Callable[..., int], *arguments: Any) -> bytes:
    buffer = ctypes.create_string_buffer(get(*arguments, None, 0))
    get(*arguments, buffer, len(buffer))
    return buffer.raw
