"""Read ODS files, which store each cell's text as it is shown, beside its value."""

import re
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ..markdown import to_the_minute
from ..parts import Unreadable
from . import charts
from .formats import GENERAL, ISO_DATE, ISO_MOMENT, LEAST_CODE_DIGITS, Format, format_of, signed
from .sheet import Cell, Extras, Merges, Row, Sheet
from .streaming import attribute, events_in, name_of

_OFFICE, _TABLE, _TEXT, _DRAW = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "table", "text", "drawing")
)
_SHEET, _ROW, _COLUMN = f"{_TABLE}table", f"{_TABLE}table-row", f"{_TABLE}table-column"
_PARAGRAPH, _STYLE, _TYPE = f"{_TEXT}p", f"{_TABLE}style-name", f"{_OFFICE}value-type"
_OWN_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_ROW_START = b"<table:table-row "
#: Rows without any of these are only cells, and can be passed over without unbalancing the XML.
_MORE_THAN_CELLS = (b"</table:table>", b"<draw:", b"<office:annotation", b"-rows>", b"-row-group")
_ROW_REPEATS = re.compile(rb'number-rows-repeated="(\d+)"')
_MAX_REPEATS, _MAX_COLUMNS = 5_000_000, 1 << 14
#: An object says what it is after its styles, which are shorter than this.
_STYLES_BYTES = 4 << 20
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_DATE, _TIME = Format(kind="date"), Format(kind="time")


class Workbook:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise Unreadable("it has a password")
        self._archive = archive
        #: The formats by the name of their style. A cell with any other style is shown as its text.
        self._formats = {"": GENERAL}
        self._hidden_styles: set[str] = set()
        self._is_skipping, self._next_row = False, 0
        file = archive.open("content.xml")
        self._events = events_in(file, ("start", "end"), _ROW_START, self._is_wanted)

    def sheets(self) -> Iterator[Sheet]:
        if "styles.xml" in self._archive.namelist():
            for _, element in events_in(self._archive.open("styles.xml")):
                self._learn_style(element)
        for event, element in self._events:
            if event == "end":
                self._learn_style(element)
            elif element.tag == _SHEET:
                yield self._sheet(element)

    def _is_wanted(self, piece: bytes) -> bool:
        if not self._is_skipping or any(mark in piece for mark in _MORE_THAN_CELLS):
            return True
        repeats = [int(count) - 1 for count in _ROW_REPEATS.findall(piece)]
        self._next_row += piece.count(_ROW_START) + sum(repeats)
        return False

    def _learn_style(self, style: Element) -> None:
        kind, name = name_of(style), attribute(style, "name")
        if kind == "number-style":
            count = int(max((attribute(p, "min-integer-digits") for p in style), default="") or 0)
            is_general = [len(part.attrib) for part in style] == [1] and count == 1
            digits = count if count >= LEAST_CODE_DIGITS else 0
            self._formats[name] = GENERAL if is_general else Format(digits=digits)
        elif kind == "date-style" and (code := _short_date(style)):
            self._formats[name] = format_of(0, code)
        elif kind == "style":
            inherited = attribute(style, "data-style-name") or attribute(style, "parent-style-name")
            if inherited in self._formats:
                self._formats[name] = self._formats[inherited]
            if any(part.get(f"{_TABLE}display") == "false" for part in style):
                self._hidden_styles.add(name)

    def _sheet(self, table: Element) -> Sheet:
        extras, merges = Extras(), Merges()
        rows = self._rows(table, extras, merges)

        def finish() -> Extras:
            self._is_skipping = True
            for _ in rows:
                pass
            self._is_skipping = False
            return extras

        is_hidden = table.get(_STYLE) in self._hidden_styles
        return Sheet(table.get(f"{_TABLE}name", ""), is_hidden, rows, finish, merges)

    def _rows(self, table: Element, extras: Extras, merges: Merges) -> Iterator[Row]:
        self._next_row = 0
        column_styles: list[str] = []
        for event, element in self._events:
            if event == "start":
                continue
            if element.tag == _ROW:
                at = self._next_row
                cells = self._cells(element, at, column_styles, extras, merges)
                self._next_row = end = at + int(element.get(f"{_TABLE}number-rows-repeated", 1))
                element.clear()
                if (end - at) * len(cells) > _MAX_REPEATS:
                    raise Unreadable(f"it repeats a row's cells over {_MAX_REPEATS:,} times")
                if cells and not self._is_skipping:
                    yield from ((number, dict(cells)) for number in range(at, end))
            elif element.tag == _COLUMN:
                count = min(_repeats(element), _MAX_COLUMNS - len(column_styles))
                column_styles += [attribute(element, "default-cell-style-name")] * count
            elif element.tag == f"{_TABLE}shapes":
                self._add_drawn(element, extras)
            elif element is table:
                table.clear()
                return

    def _cells(
        self, row: Element, at: int, styles: list[str], extras: Extras, merges: Merges
    ) -> dict[int, Cell]:
        cells, column = {}, 0
        for element in row:
            end = column + _repeats(element)
            if len(element) or element.get(_TYPE) or element.get(f"{_TABLE}formula"):
                style = element.get(_STYLE) or (styles[column] if column < len(styles) else "")
                text = self._text_of(element, at, column, extras)
                if cell := _cell(element, text, self._formats.get(style)):
                    cells.update(dict.fromkeys(range(column, min(end, _MAX_COLUMNS)), cell))
                    if cell.value is None and cell.text.startswith("="):
                        extras.lacks_results = True
                height = int(element.get(f"{_TABLE}number-rows-spanned", 1))
                width = int(element.get(f"{_TABLE}number-columns-spanned", 1))
                if height > 1 or width > 1:
                    merges[at, column] = at + height - 1, column + width - 1
            column = end
        return cells

    def _text_of(self, cell: Element, row: int, column: int, extras: Extras) -> str:
        lines = []
        for child in cell:
            if child.tag == _PARAGRAPH:
                lines.append(_line(child))
                for link in child.iter(f"{_TEXT}a") if len(child) else ():
                    if not (target := attribute(link, "href")).startswith("#"):
                        extras.links.append((row, column, target))
            elif child.tag == f"{_OFFICE}annotation":
                text = " ".join(map(_line, child.iter(_PARAGRAPH)))
                # LibreOffice stores midnight where it knows only the day.
                time = to_the_minute(child.findtext("{*}date")).removesuffix(" 00:00")
                extras.comments.append((row, column, f"{text} ({time})" if time else text))
            else:
                self._add_drawn(child, extras)
        return "\n".join(lines)

    def _is_chart(self, part: str) -> bool:
        with self._archive.open(part) as file:
            return b"<office:chart" in file.read(_STYLES_BYTES)

    def _add_drawn(self, element: Element, extras: Extras) -> None:
        if (inner := element.find(f"{_DRAW}object")) is not None:
            part = f"{attribute(inner, 'href').removeprefix('./').rstrip('/')}/content.xml"
            if part in self._archive.namelist() and self._is_chart(part):
                extras.add(charts.read(self._archive.open(part)))
            else:
                extras.unread["embedded file"] += 1
        elif element.find(f"{_DRAW}object-ole") is not None:
            extras.unread["embedded file"] += 1
        elif element.find(f"{_DRAW}image") is not None:
            extras.unread["picture"] += 1
        elif element.find(_PARAGRAPH) is not None:
            if text := " ".join(map(_line, element.iter(_PARAGRAPH))).strip():
                extras.text_boxes.append(text)
        else:
            for child in element:
                self._add_drawn(child, extras)


def _cell(element: Element, text: str, format: Format | None) -> Cell | None:
    kind, formula = element.get(_TYPE), element.get(f"{_TABLE}formula")
    if formula in ("of:=TRUE()", "of:=FALSE()"):  # LibreOffice makes these of Excel's booleans.
        return Cell("TRUE" in formula)
    if element.get(_OWN_TYPE) == "error":
        return Cell(None, text=text or "#N/A")
    if kind in ("float", "percentage", "currency") and (number := element.get(f"{_OFFICE}value")):
        is_general = kind == "float" and format is GENERAL
        shown = "" if is_general else signed(float(number), " ".join(text.split()))
        return Cell(float(number), format or GENERAL, shown)
    if kind == "date":
        stored = element.get(f"{_OFFICE}date-value", "")
        moment = f"{stored[:10]} {stored[11:19] or '00:00:00'}"
        return Cell(moment, _DATE, moment[: len(format.code)] if format and format.code else text)
    if kind == "time" and (time := _DURATION.fullmatch(element.get(f"{_OFFICE}time-value", ""))):
        days, hours, minutes, seconds = (float(part or 0) for part in time.groups()[1:])
        days += hours / 24 + minutes / 1440 + seconds / 86400
        return Cell(-days if time[1] else days, _TIME, text)
    if kind == "boolean":
        return Cell(element.get(f"{_OFFICE}boolean-value", "").lower() == "true")
    if (text := text or element.get(f"{_OFFICE}string-value", "")).strip():
        return Cell(text)
    is_stored = kind or element.find(_PARAGRAPH) is not None
    return Cell(None, text=f"={formula.partition('=')[2]}") if formula and not is_stored else None


def _short_date(style: Element) -> str:
    """Return the code for a style that stands for Excel's short date, or else ""."""
    parts = [
        (part.text or "") if name_of(part) == "text" else name_of(part) + attribute(part, "style")
        for part in style
    ]
    if parts[:5] != ["month", "/", "day", "/", "yearlong"]:
        return ""
    return {"": ISO_DATE, " hours:minuteslong": ISO_MOMENT}.get("".join(parts[5:]), "")


def _line(paragraph: Element) -> str:
    text = paragraph.text or ""
    for child in paragraph:
        spaces = {"s": " " * min(int(attribute(child, "c") or 1), 100), "tab": "\t"}
        text += (spaces | {"line-break": "\n"}).get(name_of(child)) or _line(child)
        text += child.tail or ""
    return text


def _repeats(element: Element) -> int:
    return int(element.get(f"{_TABLE}number-columns-repeated", 1))
