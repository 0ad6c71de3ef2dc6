"""Register installed fonts with reportlab, whose own cover only Western European letters."""

from functools import cache
from typing import Any

from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFError, TTFont

from . import fonts


@cache
def font(family: str = "Arial", bold: bool = False) -> str:
    """Register an installed font, and return its name for reportlab."""
    name = f"{family}-Bold" if bold else family
    try:
        pdfmetrics.registerFont(TTFont(name, fonts.file_of(family, bold)))
    except TTFError:  # It cannot embed PostScript outlines.
        pdfmetrics.registerFont(TTFont(name, fonts.file_of("Arial", bold)))
    return name


def styles(family: str = "Arial") -> Any:
    """Return reportlab's sample styles, such as Title, Heading1 and BodyText, in this font."""
    from reportlab.lib.styles import getSampleStyleSheet

    usual, bold = font(family), font(family, True)
    pdfmetrics.registerFontFamily(usual, usual, bold, usual, bold)
    sheet = getSampleStyleSheet()
    for style in sheet.byName.values():
        if getattr(style, "fontName", "").startswith("Helvetica"):
            style.fontName = bold if "Bold" in style.fontName else usual
    return sheet
