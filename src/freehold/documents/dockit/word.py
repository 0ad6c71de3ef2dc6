"""Make Word documents with good default styles, in a font that is installed."""

from collections.abc import Sequence
from typing import Any

import docx
from docx.shared import Mm, Pt, RGBColor


def document(family: str = "Arial", letter: bool = False) -> Any:
    """Return a new document on A4 paper, or with `letter`, on US Letter."""
    made: Any = docx.Document()
    for names in made.styles.element.xpath("//w:rFonts"):
        names.attrib.clear()
        names.ascii = names.hAnsi = family
    made.styles["Normal"].font.size = Pt(10.5)
    for name in ("Title", "Subtitle", "Heading 1", "Heading 2", "Heading 3"):
        made.styles[name].font.color.rgb = RGBColor(0x17, 0x36, 0x80)
        made.styles[name].paragraph_format.space_after = Pt(8)
    section = made.sections[0]
    if not letter:
        section.page_width, section.page_height = Mm(210), Mm(297)
    section.left_margin = section.right_margin = Mm(24)
    made.core_properties.author = made.core_properties.comments = ""
    return made


def add_table(made: Any, rows: Sequence[Sequence[Any]]) -> Any:
    """Add a table whose first row is a header that every page repeats."""
    table = made.add_table(len(rows), max(map(len, rows)), "Light List Accent 1")
    for row, values in zip(table.rows, rows, strict=True):
        for cell, value in zip(row.cells, values, strict=False):
            cell.text = "" if value is None else str(value)
    properties = table.rows[0]._tr.get_or_add_trPr()
    properties.append(properties.makeelement(properties.tag.replace("}trPr", "}tblHeader")))
    made.add_paragraph()
    return table
