"""Read a document with anydoc, and carry through it what its model has no place for.

anydoc resolves styles, tables, notes and equations. It leaves out headers, comments, tracked
changes and the bounds of slides, and miscounts a list that resumes. So a format's module first
writes a mark, which is a word that occurs nowhere else, into the document's text for each of those.
Here they are read back.
"""

import re
import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import anydoc

from .. import markdown
from ..markdown import Cell, TextRun
from ..parts import Page, Unreadable
from ..pieces import Inset, Piece

_STYLES = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}


class TextStyle(NamedTuple):
    """A text style, which lasts until the next one or until the paragraph ends."""

    label: str = ""
    is_superscript: bool = False


class Margin(NamedTuple):
    """The start of a "Header" or a "Footer". These come after all of the body."""

    label: str


class ListLabel(NamedTuple):
    """The number or bullet of the paragraph that contains this mark."""

    label: str
    depth: int


Meaning = TextStyle | Margin | ListLabel | Inset


class Marks:
    def __init__(self) -> None:
        self._prefix = f"m{secrets.token_hex(5)}x"
        self._pattern = re.compile(rf"{self._prefix}(\d+)x")
        self._meanings: list[Meaning] = []

    def add(self, meaning: Meaning) -> str:
        self._meanings.append(meaning)
        return f"{self._prefix}{len(self._meanings) - 1}x"

    def around(self, text: str, style: TextStyle) -> str:
        return text if style == TextStyle() else self.add(style) + text + self.add(TextStyle())

    def slide(self, number: int, of: int, is_hidden: bool) -> str:
        note = "[Hidden slide]" if is_hidden else ""
        return self.add(Inset(pieces=[Page(number, of, "Slide"), note]))

    def split(self, text: str) -> Iterator[str | Meaning]:
        for at, found in enumerate(self._pattern.split(text)):
            yield self._meanings[int(found)] if at % 2 else found


def convert(
    content: bytes, kind: anydoc.Format, marks: Marks, *, is_slides: bool = False
) -> Iterator[Piece]:
    try:
        document = anydoc.to_document(content, kind)
    except anydoc.ResourceLimitError as error:
        raise Unreadable(f"it is too large or too deeply nested ({error.limit})") from None
    return _Writer(marks, is_slides).pieces(document)


class _Writer:
    def __init__(self, marks: Marks, is_slides: bool) -> None:
        self._marks, self._is_slides = marks, is_slides
        self._following: list[Piece] = []
        self._margins: list[tuple[str, list[str]]] = []
        self._notes: dict[str | None, int] = {}
        self._text_style = TextStyle()
        self._item: ListLabel | None = None
        self._tables, self._tables_open = markdown.NestedTables(), 0

    def pieces(self, document: anydoc.Document) -> Iterator[Piece]:
        body: list[Piece] = []
        for block in document.blocks:
            text = self._block(block)
            if self._margins:
                self._margins[-1][1].append(text)
            else:
                body.append(text)
            body += self._following
            self._following.clear()
        margins = dict.fromkeys(markdown.section(*margin) for margin in self._margins)
        yield from (text for text in margins if text.startswith("[Header]"))
        yield from body
        notes = [(self._note(note.id), self._blocks(note.blocks)) for note in document.notes]
        yield from (markdown.item(f"[^{number}]:", blocks) for number, blocks in sorted(notes))
        yield from self._following
        yield from (text for text in margins if text.startswith("[Footer]"))

    def _note(self, identifier: str | None) -> int:
        return self._notes.setdefault(identifier, len(self._notes) + 1)

    def _blocks(self, blocks: Iterable[anydoc.Block]) -> list[str]:
        return [text for block in blocks if (text := self._block(block))]

    def _block(self, block: anydoc.Block) -> str:
        self._text_style = TextStyle()
        match block.kind:
            case "list" if listing := block.list:
                return "\n".join(filter(None, self._items(listing)))
            case "table" if table := block.table:
                return self._table(table)
            case "block_quote" if self._is_slides:
                return markdown.section("Speaker notes", self._blocks(block.blocks or ()))
            case "block_quote":
                return markdown.quote(self._blocks(block.blocks or ()))
            case "code_block":
                runs = list(self._text(block.text or "", "", ""))
                if self._tables_open or any(run.label for run in runs):
                    return markdown.line(runs)
                return markdown.code("".join(run.text for run in runs))
            case "math":
                return f"$${block.text}$$"
            case _:
                return self._paragraph(block)

    def _paragraph(self, block: anydoc.Block) -> str:
        self._item = None
        text = markdown.line(self._runs(block.content or ()))
        if block.kind == "heading" and not self._tables_open:
            label = self._item.label if self._item and text else ""
            return markdown.heading(block.level or 1, f"{label} {text}".strip())
        return markdown.list_line(*self._item, text) if self._item else text

    def _items(self, listing: anydoc.List) -> Iterator[str]:
        style = _STYLES.get(listing.marker, "1")
        for number, item in enumerate(listing.items, listing.start):
            usual = "-" if listing.marker == "bullet" else f"{markdown.ordinal(number, style)}."
            # An item that begins with a list only leads to a deeper level.
            if item.blocks and item.blocks[0].kind == "list":
                yield from self._blocks(item.blocks)
            else:
                yield markdown.item(item.marker_label or usual, self._blocks(item.blocks))

    def _table(self, table: anydoc.Table) -> str:
        rows: list[list[Cell]] = []
        self._tables_open += 1
        for top, slots in enumerate(table.grid):
            rows.append([])
            for left, slot in enumerate(slots):
                if cell := slot.cell:
                    rows[top].append(Cell("\n".join(self._blocks(cell.blocks))))
                else:
                    row, column = slot.origin_row or 0, slot.origin_col or 0
                    rows[top].append(Cell(rows[row][column].text, row < top, column < left))
        self._tables_open -= 1
        return self._tables.inner(rows) if self._tables_open else self._tables.outer(rows)

    def _runs(self, inlines: Iterable[anydoc.Inline], link: str = "") -> Iterator[TextRun]:
        for inline in inlines:
            match inline.kind:
                case "text" if style := inline.style:
                    marks = markdown.emphasis_of(style.bold, style.italic, style.strike, style.code)
                    yield from self._text(inline.text or "", marks, link)
                case "link" if target := inline.target:
                    address = "" if target.kind == "anchor" else target.value
                    yield from self._runs(inline.content or (), address)
                case "note_ref":
                    yield TextRun(f"[^{self._note(inline.note_id)}]")
                case "line_break":
                    yield TextRun("\n", label=self._text_style.label)
                case "math":
                    yield TextRun(f"${inline.text}$", label=self._text_style.label)
                case "checkbox":
                    yield TextRun(markdown.box(bool(inline.checked)))

    def _text(self, text: str, emphasis: str, link: str) -> Iterator[TextRun]:
        for found in self._marks.split(text):
            match found:
                case TextStyle():
                    self._text_style = found
                case ListLabel():
                    self._item = found
                case Margin():
                    self._margins.append((found.label, []))
                case Inset():
                    self._following += found.pieces
                    yield TextRun(found.text, label=self._text_style.label)
                case _:
                    yield TextRun(found, emphasis, link, *self._text_style)
