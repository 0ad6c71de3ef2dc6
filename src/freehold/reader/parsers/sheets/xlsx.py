"""Read XLSX and XLSM files."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from .formats import GENERAL, Format, format_of
from .package import WorkbookArchive, text_of, unescaped
from .sheet import Cell, Extras, Merges, Row, Sheet, column_at, position
from .streaming import attribute, events_in, name_of

#: Only rows that give their own number can be passed over.
_ROW_START = b'<row r="'
_MAY_LACK_RESULT = re.compile(rb"</f>(?!<v>(?:[^<0]|0[^<]))")
_YES = ("1", "true")


class Workbook:
    def __init__(self, package: WorkbookArchive, part: str) -> None:
        self._package, self._part, self._root = package, part, package.xml(part)
        # Programs that cannot calculate store 0 for each formula, and ask Excel to do it.
        self._is_uncalculated = self._has("calcPr", "fullCalcOnLoad")
        self._formats = dict(self._read_formats())
        self._strings: list[str] = []
        self._more_strings = self._read_strings()

    def sheets(self) -> Iterator[Sheet]:
        relations = self._package.relations(self._part)
        for sheet in self._root.iterfind("{*}sheets/{*}sheet"):
            # A module of macros is listed as a sheet that has no part.
            if relation := relations.get(attribute(sheet, "id")):
                is_hidden = sheet.get("state", "visible") != "visible"
                yield self._sheet(sheet.get("name", ""), is_hidden, relation[1])

    def _sheet(self, name: str, is_hidden: bool, part: str) -> Sheet:
        extras = self._package.extras(self._part, part)
        merges = self._look_ahead(part, extras)
        return Sheet(name, is_hidden, self._rows(part), lambda: extras, merges)

    def _look_ahead(self, part: str, extras: Extras) -> Merges:
        """Read the merged ranges and the links, which are stored after all the rows."""

        def is_wanted(piece: bytes) -> object:
            return not extras.lacks_results and _MAY_LACK_RESULT.search(piece)

        merges, relations = {}, self._package.relations(part)
        for _, element in events_in(self._package.open(part), ("end",), _ROW_START, is_wanted):
            if (name := name_of(element)) == "row":
                for cell in element:
                    if len(cell) and cell[0].tag.endswith("}f") and self._lacks_result(cell):
                        extras.lacks_results = True
                element.clear()
            elif name == "mergeCell":
                first, _, last = element.get("ref", "").partition(":")
                merges[position(first)] = position(last or first)
            elif name == "hyperlink" and (link := relations.get(attribute(element, "id"))):
                extras.links.append((*position(element.get("ref", "")), link[1]))
        return merges

    def _rows(self, part: str) -> Iterator[Row]:
        def has_content(piece: bytes) -> bool:
            return b"</v>" in piece or b"</is>" in piece or b"<f" in piece

        at = -1
        for _, row in events_in(self._package.open(part), ("end",), _ROW_START, has_content):
            if not row.tag.endswith("}row"):
                continue
            at, column, cells = int(row.get("r", at + 2)) - 1, -1, {}
            for element in row:
                place = element.get("r")
                column = column_at(place.rstrip("0123456789")) if place else column + 1
                if len(element) and (cell := self._cell(element)):
                    cells[column] = cell
            row.clear()
            if cells:
                yield at, cells

    def _cell(self, cell: Element) -> Cell | None:
        kind, stored = cell.get("t", "n"), ""
        for child in cell:
            if child.tag.endswith("}v"):
                stored = stored or child.text or ""
            elif child.tag.endswith("}is"):
                kind, stored = "inlineStr", text_of(child)
            elif child.tag.endswith("}f") and self._lacks_result(cell):
                return Cell(None, text=f"={child.text or '(a copied formula)'}")
        if not stored.strip():
            return None
        if kind == "n":
            try:
                return Cell(float(stored), self._formats.get(cell.get("s", "0"), GENERAL))
            except ValueError:
                return Cell(stored)
        if kind == "b":
            return Cell(stored in _YES)
        if kind == "e":
            return Cell(None, text=stored)
        if kind == "s":
            stored = self._string(int(stored))
        return Cell(unescaped(stored) if kind == "str" else stored) if stored.strip() else None

    def _lacks_result(self, formula_cell: Element) -> bool:
        stored = formula_cell.findtext("{*}v")
        if not stored:
            return formula_cell.get("t") not in ("str", "inlineStr")
        return self._is_uncalculated and stored == "0"

    def _string(self, number: int) -> str:
        """Return a shared string. They are read lazily, since the first rows need only a few."""
        while number >= len(self._strings) and (text := next(self._more_strings, None)) is not None:
            self._strings.append(text)
        return self._strings[number]

    def _read_strings(self) -> Iterator[str]:
        for part in self._package.related(self._part, "sharedStrings"):
            for _, element in events_in(self._package.open(part)):
                if element.tag.endswith("}si"):
                    yield text_of(element)
                    element.clear()

    def _read_formats(self) -> Iterator[tuple[str, Format]]:
        counts_from_1904 = self._has("workbookPr", "date1904")
        for styles in map(self._package.xml, self._package.related(self._part, "styles")):
            listed = styles.iterfind("{*}numFmts/{*}numFmt")
            codes = {one.get("numFmtId"): one.get("formatCode") for one in listed}
            for at, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
                number = style.get("numFmtId", "0")
                yield str(at), format_of(int(number), codes.get(number), counts_from_1904)

    def _has(self, name: str, setting: str) -> bool:
        return any(one.get(setting) in _YES for one in self._root.iterfind(f"{{*}}{name}"))
