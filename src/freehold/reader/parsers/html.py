"""Convert HTML to Markdown, for saved pages, the bodies of mail and the chapters of books."""

import base64
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from lxml import etree

from . import markdown
from .markdown import Cell, TextRun
from .package import Element, zipped
from .parts import Omission, ParseJob, Part
from .pieces import Piece, parts_from, picture
from .text import decode

#: `head` is not skipped, because the parser leaves unknown elements such as `<main>` in it.
_SKIPPED = {"script", "style", "template", "rp", "datalist", "xml", "title", "desc"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "body", "caption", "center", "dd", "details", "dialog", "div"),
    *("dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup", "hr"),
    *("legend", "li", "main", "nav", "p", "section", "summary", "table", "td", "th", "tr"),
    "head",
}
_EMPHASIS: dict[str, dict[str, Any]] = {
    **{tag: {"is_bold": True} for tag in ("b", "strong")},
    **{tag: {"is_italic": True} for tag in ("i", "em")},
    **{tag: {"is_struck": True} for tag in ("s", "del", "strike")},
    **{tag: {"is_code": True} for tag in ("code", "kbd", "samp", "tt")},
    "sup": {"is_superscript": True},
}
_NOT_SHOWN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_FLEX_OR_GRID = re.compile(r"display\s*:\s*(?:inline-|-webkit-)?(?:flex|grid)", re.I)
_BLOCK_DISPLAY = re.compile(r"display\s*:\s*(?:block|flex|grid|table)", re.I)
#: The common frameworks' classes for a flex or grid box. Their style sheets are seldom saved.
_FLEX_CLASSES = {"flex", "inline-flex", "grid", "d-flex", "d-inline-flex", "d-grid"}
#: Word, Outlook, Apple's programs and Google Docs give their text such classes, and start a new
#: span anywhere in a number.
_EDITORS_CLASS = re.compile(r"Mso|^(?:[cps]\d+ ?)+$")
_DECIMALS = re.compile(r"[.,]\d")
_SPACE = re.compile(r"[ \t\r\n\f]+")
#: Mail is padded with characters that show nothing.
_INVISIBLE = re.compile("[\u00ad\u034f\u200b\ufeff]|(?<![^\\s\u034f])\u200c")
#: XHTML may close any element in its opening tag, which HTML takes for a start.
_SELF_CLOSED = re.compile(r"<(script|style|title|textarea|iframe)\b[^<>]*/>", re.I)
_MAX_DEPTH, _MAX_SPAN, _LONGEST_DATA_CELL = 150, 200, 1500


def read(content: bytes, job: ParseJob) -> Iterator[Part]:
    return parts_from(pieces_of(decode(content)[0]), job)


def parts_of(html: str) -> Iterator[Part]:
    """Read HTML that is not a file of its own. Its pictures are marked, and are not read."""
    for piece in pieces_of(html):
        if isinstance(piece, str):
            yield f"{piece}\n\n"
        elif isinstance(piece, Omission):
            yield piece


def pieces_of(
    html: str, load: Callable[[str], bytes | None] = lambda source: None, *, is_book: bool = False
) -> Iterator[Piece]:
    """Yield a page's pieces. `load` returns a picture by its address, and nothing is fetched."""
    parser = etree.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    # Mail programs add text after the end of the document, and browsers show it.
    html = re.sub(r"(?i)</(?:body|html)\s*>", "", _SELF_CLOSED.sub("", html))
    if (root := etree.fromstring(html.encode(errors="replace") or b" ", parser)) is None:
        return
    if not is_book and (title := " ".join(root.findtext("head/title", "").split())):
        yield f"Title: {title}"
    _add_missing_rows(root)
    _space_out(root)
    writer = _Writer(load, is_book)
    for block in writer.blocks(root, _Style()):
        yield from [block, *writer.following]
        writer.following.clear()
    yield from writer.following
    if any(error.level_name == "FATAL" for error in parser.error_log):
        yield Omission("the rest of the page, because it is nested too deeply")


def _add_missing_rows(root: Element) -> None:
    """Put a row around cells that have none, as browsers do."""
    for section in list(root.iter("table", "thead", "tbody", "tfoot")):
        for is_cell, group in groupby(list(section), lambda child: child.tag in ("td", "th")):
            if is_cell:
                cells, row = list(group), section.makeelement("tr")
                cells[0].addprevious(row)
                row.extend(cells)


def _space_out(root: Element) -> None:
    """Put a space between elements that only their style keeps apart."""
    flex_classes = _FLEX_CLASSES | set(_flex_classes_in(root))
    verbatim = {inner for outer in root.iter("pre", "code") for inner in outer.iter()}
    for parent in root.iter():
        if not len(parent) or parent in verbatim:
            continue
        classes = set(parent.get("class", "").split())
        is_flex = _FLEX_OR_GRID.search(parent.get("style", "")) or flex_classes & classes
        for child in parent:
            if child.tag in _BLOCKS or child.tag == "sub":
                continue
            if is_flex or _BLOCK_DISPLAY.search(child.get("style", "")):
                if not _continues_text(child):
                    if (before := child.getprevious()) is None:
                        parent.text = f"{parent.text or ''} "
                    else:
                        before.tail = f"{before.tail or ''} "
                if child.tail and not _DECIMALS.match(child.tail):
                    child.tail = f" {child.tail}"
                elif not child.tail and not _continues_text(child.getnext()):
                    child.tail = " "
            elif not child.tail and _are_two_figures(child, child.getnext()):
                child.tail = " "


def _continues_text(element: Element | None) -> bool:
    """Return whether it belongs to the text before it, as the smaller cents of a price do."""
    if element is None:
        return False
    return element.tag == "sub" or bool(_DECIMALS.match(next(element.itertext(), "")))


def _flex_classes_in(root: Element) -> Iterator[str]:
    for sheet in root.iter("style"):
        for rule in (sheet.text or "").split("}"):
            selectors, _, declarations = rule.rpartition("{")
            if _FLEX_OR_GRID.search(declarations):
                yield from re.findall(r"\.([\w-]+)\s*(?:,|$)", selectors)


def _are_two_figures(one: Element, other: Element | None) -> bool:
    """Return whether two adjacent numbers are probably set apart by an external style sheet."""
    if other is None or {one.tag, other.tag} & {*_EMPHASIS, "sub", "u", "font"}:
        return False
    classes = (element.get("class", "") for element in (one, other, one.getparent()))
    if all(not name or _EDITORS_CLASS.search(name) for name in classes):
        return False
    end, start = "".join(one.itertext())[-1:], "".join(other.itertext())[:1]
    return end.isdigit() and start.isdigit()


@dataclass(frozen=True)
class _Style:
    """The formatting that an element inherits from its ancestors."""

    is_bold: bool = False
    is_italic: bool = False
    is_struck: bool = False
    is_code: bool = False
    is_superscript: bool = False
    is_in_cell: bool = False
    link: str = ""
    label: str = ""

    def run(self, text: str) -> TextRun:
        emphasis = markdown.emphasis_of(self.is_bold, self.is_italic, self.is_struck, self.is_code)
        return TextRun(text, emphasis, self.link, self.label, self.is_superscript)


class _Writer:
    def __init__(self, load: Callable[[str], bytes | None], is_book: bool) -> None:
        self._load, self._is_book = load, is_book
        self.following: list[Piece] = []
        self._tables, self._depth = markdown.NestedTables(), 0

    def blocks(self, element: Element, context: _Style) -> Iterator[str]:
        return _joined(self._inside(element, context))

    def _inside(self, element: Element, context: _Style) -> Iterator[TextRun | str]:
        """Yield runs of text and whole blocks. An empty block only ends the paragraph."""
        if self._depth > _MAX_DEPTH:
            etree.strip_elements(element, *_SKIPPED, with_tail=False)
            yield context.run(_collapsed(" ".join(element.itertext())))
            return
        self._depth += 1
        if element.text:
            yield context.run(_collapsed(element.text))
        for child in element:
            if child.tag not in _SKIPPED:
                yield from self._element(child, self._context(child, context))
            if child.tail:
                yield context.run(_collapsed(child.tail))
        self._depth -= 1

    def _context(self, element: Element, outer: _Style) -> _Style:
        style, address = element.get("style", ""), element.get("href", "").strip()
        if emphasis := _EMPHASIS.get(element.tag):
            outer = replace(outer, **emphasis)
        if "line-through" in style:
            outer = replace(outer, is_struck=True)
        if element.get("hidden") is not None or _NOT_SHOWN.search(style):
            outer = replace(outer, label=markdown.HIDDEN)
        if element.tag == "a" and not address.lower().startswith(("#", "javascript:", "data:")):
            leads_out = ":" in address or not self._is_book
            outer = replace(outer, link=address.replace(" ", "%20") if leads_out else "")
        return outer

    def _element(self, element: Element, context: _Style) -> Iterator[TextRun | str]:
        match tag := element.tag:
            case _ if tag in _HEADINGS:
                text = " ".join(self.blocks(element, context))
                yield text if context.is_in_cell else markdown.heading(_HEADINGS[tag], text)
            case "ul" | "ol" | "menu":
                yield "\n".join(filter(None, self._items(element, context)))
            case "table" if _is_data_table(element, context.is_in_cell):
                yield from self._table(element, context)
            case "tr" if _is_one_line(element):
                cells = (" ".join(self.blocks(one, self._context(one, context))) for one in element)
                yield " ".join(filter(None, cells))
            case "blockquote":
                yield markdown.quote(self.blocks(element, context))
            case "pre":
                for line_break in element.iter("br"):
                    line_break.text = "\n"
                text = "".join(element.itertext())
                yield text.strip() if context.is_in_cell else markdown.code(text)
            case _ if (shown := self._replaced(element)) is not None:
                yield TextRun(shown, link=context.link if tag == "img" else "", label=context.label)
            case _:
                space = " " if tag in ("text", "button") else ""
                edge: TextRun | str = "" if tag in _BLOCKS else TextRun(space)
                yield edge
                yield from self._inside(element, context)
                yield edge

    def _replaced(self, element: Element) -> str | None:
        """Return the text of an element that shows something other than its content."""
        match element.tag:
            case "br":
                return "\n"
            case "img" | "image":
                return self._picture(element)
            case "input":
                return f" {_input_value(element)} "
            case "select":
                options = element.findall(".//option")
                chosen = [one for one in options if one.get("selected") is not None] or options[:1]
                return f" {', '.join(_collapsed(''.join(one.itertext())) for one in chosen)} "
            case "rt":
                return f"({''.join(element.itertext())})"
            case "math":
                return _formula(element)
            case "iframe" | "video" | "audio" | "embed" | "frame" if source := element.get("src"):
                self.following.append(Omission(f"what the page embeds from {source[:100]}"))
        return None

    def _picture(self, element: Element) -> str:
        source = element.get("src") or element.get("xlink:href") or element.get("href") or ""
        try:
            if source.startswith("data:"):
                content: bytes | None = base64.b64decode(source.partition(",")[2])
            else:
                content = self._load(source)
        except ValueError:
            content = None
        description = element.get("alt") or element.get("title")
        inset = picture(description, content)
        self.following += inset.pieces
        # A picture that is neither here nor described is mostly a spacer or a tracker.
        return inset.text if description or content else ""

    def _items(self, listing: Element, context: _Style) -> Iterator[str]:
        step = -1 if listing.get("reversed") is not None else 1
        number = _integer(listing, "start", 1 if step > 0 else len(listing.findall("li")))
        yield _collapsed(listing.text or "").strip()
        for child in listing:
            if child.tag == "li":
                number = _integer(child, "value", number)
                label = f"{markdown.ordinal(number, listing.get('type', '1'))}."
                blocks = self.blocks(child, self._context(child, context))
                yield markdown.item(label if listing.tag == "ol" else "-", blocks)
                number += step
            elif child.tag not in _SKIPPED:
                blocks = _joined(self._element(child, self._context(child, context)))
                yield from (markdown.item("  ", [block]) for block in blocks)
            yield _collapsed(child.tail or "").strip()

    def _table(self, table: Element, context: _Style) -> Iterator[str]:
        grid: dict[int, dict[int, Cell]] = {}
        rows = _rows(table)
        for top, row in enumerate(rows):
            left, in_row = 0, replace(self._context(row, context), is_in_cell=True)
            for cell in _children_named(row, "td", "th"):
                text = "\n".join(self.blocks(cell, self._context(cell, in_row)))
                while left in grid.get(top, ()):
                    left += 1
                height = _integer(cell, "rowspan", 1) or len(rows)
                for y in range(top, min(top + max(height, 1), len(rows))):
                    for x in range(min(max(_integer(cell, "colspan", 1), 1), _MAX_SPAN)):
                        grid.setdefault(y, {})[left + x] = Cell(text, y > top, x > 0)
                cell.clear(keep_tail=True)
        # The caption is left, and any text that stood between the cells.
        yield from self.blocks(table, context)
        cells = [
            [row.get(left, Cell("")) for left in range(max(row) + 1)]
            for _, row in sorted(grid.items())
        ]
        yield self._tables.inner(cells) if context.is_in_cell else self._tables.outer(cells)


def _joined(found: Iterator[TextRun | str]) -> Iterator[str]:
    runs: list[TextRun] = []
    for one in found:
        if isinstance(one, TextRun):
            runs.append(one)
        else:
            yield from filter(None, [markdown.line(runs) if runs else "", one])
            runs = []
    yield from filter(None, [markdown.line(runs)])


def _collapsed(text: str) -> str:
    return _SPACE.sub(" ", _INVISIBLE.sub("", text).replace("\xa0", " "))


def _integer(element: Element, name: str, default: int) -> int:
    found = re.match(r"\s*-?\d{1,9}", element.get(name, ""))
    return int(found[0]) if found else default


def _children_named(outer: Element, *tags: str) -> Iterator[Element]:
    """Yield a table's rows or a row's cells, even if a form or the like is wrapped around them."""
    for child in outer:
        if child.tag in tags:
            yield child
        elif child.tag not in ("table", "td", "th"):
            yield from _children_named(child, *tags)


def _rows(table: Element) -> list[Element]:
    return sorted(_children_named(table, "tr"), key=lambda row: row.getparent().tag == "tfoot")


def _is_data_table(table: Element, is_in_cell: bool) -> bool:
    """Return whether a table has data. Mail and older pages also use tables for layout."""
    rows = [list(_children_named(row, "td", "th")) for row in _rows(table)]
    cells = [cell for row in rows for cell in row]
    if is_in_cell or (any(cell.tag == "th" for cell in cells[:50]) and not _is_layout(table)):
        return True
    if any(len(_collapsed("".join(cell.itertext()))) > _LONGEST_DATA_CELL for cell in cells):
        return False
    filled = [sum(bool("".join(cell.itertext()).strip()) for cell in row) for row in rows]
    wide_rows = sum(count > 1 for count in filled)
    if table.find(".//table") is not None:
        return wide_rows > 1 and 2 * wide_rows > len(rows) and not _is_layout(table)
    return wide_rows > 1 or (wide_rows == 1 and not _is_layout(table))


def _is_layout(table: Element) -> bool:
    return table.get("role") in ("presentation", "none")


def _is_one_line(row: Element) -> bool:
    """Return whether a layout table's row is short enough to keep a label beside its amount."""
    if len(row) < 2 or any(cell.tag not in ("td", "th") for cell in row):
        return False
    has_blocks = next(row.iter("ul", "ol", "pre", *_HEADINGS), None) is not None
    has_rows = any(len(inner) > 1 for inner in row.iterdescendants("tr"))
    return not (has_blocks or has_rows) and len(_collapsed("".join(row.itertext()))) < 200


def _input_value(field: Element) -> str:
    kind = field.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return markdown.box(field.get("checked") is not None)
    if kind in ("hidden", "password"):
        return ""
    return field.get("value") or markdown.labelled("Not filled in", field.get("placeholder", ""))


def _formula(math: Element) -> str:
    """Convert MathML to LaTeX. anydoc accepts it only inside a document, so one is made."""
    import anydoc

    if tex := math.get("alttext"):
        return f"${tex}$"
    files = {
        "META-INF/container.xml": b'<container><rootfile full-path="p"/></container>',
        "p": b'<package><item id="c" href="c"/><itemref idref="c"/></package>',
        "c": b"<html><body>%s</body></html>" % etree.tostring(math, with_tail=False),
    }
    try:
        return " ".join(anydoc.to_markdown_bytes(zipped(files), "epub").split())
    except anydoc.ConvertError:
        return "".join(math.itertext())
