"""PDFs and scans for tests to read."""

import io
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

#: It has Latin, Greek, Cyrillic, Hebrew, Arabic and Georgian letters.
FONT = str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
SIZE = 595, 842


def drawn(*pages, **options):
    """Each page is a function that draws on a canvas."""
    canvas = Canvas(saved := io.BytesIO(), SIZE, **options)
    for page in pages:
        canvas.setFont("Helvetica", 10)
        page(canvas)
        canvas.showPage()
    canvas.save()
    return saved.getvalue()


def write(canvas, x, y, *lines, step=13):
    for at, line in enumerate(lines):
        canvas.drawString(x, y - at * step, line)


def photographed(*lines, turned=0):
    """A tab in a line starts another column."""
    picture = Image.new("RGB", (900, 110 + 50 * len(lines)), "white")
    pen, font = ImageDraw.Draw(picture), ImageFont.truetype(FONT, 28)
    for row, line in enumerate(lines):
        for column, text in enumerate(line.split("\t")):
            pen.text((50 + 300 * column, 50 + 50 * row), text, "black", font)
    return picture.rotate(turned, Image.Resampling.BICUBIC, expand=True, fillcolor="white")


def fill_with(canvas, picture):
    """Make the page the picture, at half a point to the pixel."""
    canvas.setPageSize((picture.width / 2, picture.height / 2))
    canvas.drawImage(ImageReader(picture), 0, 0, picture.width / 2, picture.height / 2)


def scanned(*pictures):
    return drawn(*(lambda canvas, one=one: fill_with(canvas, one) for one in pictures))


def by_hand(shown, meanings=None, page="", catalogue="", objects=""):
    """One page in Helvetica. `meanings` is the font's table of what each character stands for."""
    pairs = [f"<{ord(k):02x}><{v.encode('utf-16-be').hex()}>" for k, v in (meanings or {}).items()]
    table = f"begincmap {len(pairs)} beginbfchar {' '.join(pairs)} endbfchar endcmap"
    return (
        f"%PDF-1.7\n1 0 obj<</Type/Catalog/Pages 2 0 R{catalogue}>>endobj\n"
        "2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        f"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 200]/Contents 4 0 R{page}/Resources"
        "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 5 0 R>>>>>>>>endobj\n"
        f"{stream(4, f'BT /F1 14 Tf 20 150 Td ({shown}) Tj ET')}{stream(5, table)}{objects}"
        "trailer<</Root 1 0 R>>\n%%EOF"
    ).encode()


def stream(number, text):
    return f"{number} 0 obj<</Length {len(text)}>>stream\n{text}\nendstream endobj\n"
