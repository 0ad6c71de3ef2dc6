"""Check what only the source of a DOCX or XLSX shows: its fonts, and cells that are cut short."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from . import fonts
from .basics import Refusal, quoted
from .office import reading

_MAX_CELLS = 200_000
#: The number of points in one unit of a column's width.
_COLUMN_UNIT = 5.6


def of_docx(path: Path) -> Iterator[str]:
    import docx
    from docx.oxml import parse_xml

    from .ooxml import find

    with reading(path), ZipFile(path) as packed:
        document: Any = docx.Document(str(path))
        themes = [parse_xml(packed.read(n)) for n in packed.namelist() if "theme/theme1.xml" in n]
    styles, names = document.styles.element, set()
    defaults = styles.xpath("w:docDefaults//w:rFonts")
    for run in document.element.xpath("//w:r[w:t]"):
        used = run.xpath("w:rPr/w:rStyle/@w:val | ancestor::w:p[1]/w:pPr/w:pStyle/@w:val")
        chain = run.xpath("w:rPr/w:rFonts")
        for name in [*reversed(used), "Normal"]:
            style = styles.get_by_id(name.replace('"', ""))
            for _ in range(10):  # Styles may be based on each other in a circle.
                if style is None:
                    break
                chain += style.xpath("w:rPr/w:rFonts")
                style = style.base_style
        named = ({k.rpartition("}")[2]: v for k, v in e.attrib.items()} for e in chain + defaults)
        chosen = next((one for one in named if {"ascii", "asciiTheme"} & one.keys()), {})
        if kind := chosen.get("asciiTheme", "")[:5]:
            path_in_theme = f"//a:{'major' if kind == 'major' else 'minor'}Font/a:latin/@typeface"
            names |= {str(name) for theme in themes for name in find(theme, path_in_theme)}
        else:
            names.add(chosen.get("ascii", ""))
    yield from fonts.problems(names, "".join(document.element.xpath("//w:t/text()")))


def of_xlsx(path: Path) -> Iterator[str]:
    import openpyxl

    with reading(path):
        book = openpyxl.load_workbook(path)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if sum(sheet.max_row * sheet.max_column for sheet in sheets) > _MAX_CELLS:
        raise Refusal(f"{path} has over {_MAX_CELLS:,} cells. Render a copy with fewer.")
    cells = [c for sheet in sheets for row in sheet.iter_rows() for c in row if c.value is not None]
    for sheet in sheets:
        yield from islice(_cut_short(sheet), 10)
    families = (cell.font.name or "" for cell in cells)
    yield from fonts.problems(families, "".join(str(cell.value) for cell in cells))


def _cut_short(sheet: Any) -> Iterator[str]:
    """Report text that is too wide for its cell and cannot overflow into an empty neighbour."""
    spans = [d for d in sheet.column_dimensions.values() if d.min]
    for column in list(sheet.iter_cols()):
        own = next((d for d in spans if d.min <= column[0].column <= d.max), None)
        if own and own.hidden:
            continue
        width = (own and own.width) or sheet.sheet_format.defaultColWidth or 8.43
        room = width * _COLUMN_UNIT + 4
        for cell in column:
            if cell.data_type != "s" or cell.alignment.wrap_text or cell.offset(0, 1).value is None:
                continue
            font = cell.font
            needed = fonts.width(cell.value or "", "Arial", font.sz or 11, bool(font.b))
            if needed > room * 1.15:
                yield (
                    f"Sheet {sheet.title}, {cell.coordinate}: {quoted(cell.value)} is cut short. "
                    f"Widen the column to {needed / _COLUMN_UNIT + 2:.0f}, or wrap its text."
                )
                break
