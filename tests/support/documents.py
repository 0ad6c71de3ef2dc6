"""Small documents in each format, and ways to add and find them."""

import io
import zipfile
from email.message import EmailMessage

from tests.support.installation import eventually


def indexed(user):
    return eventually(
        lambda: not (counts := user.read("/api/knowledge"))["pending"] and counts, 200
    )


def add(user, title, text, **more):
    return user.act("/api/documents", title=title, text=text, **more)["id"]


def add_file(user, name, content, **more):
    return user.act("/api/documents", file=user.upload(name, content)["id"], **more)["id"]


def titles(user, query, **more):
    return [found["title"] for found in user.read("/api/search", q=query, **more)["items"]]


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def pdf(text):
    drawn = f"BT /F1 18 Tf 50 700 Td ({text}) Tj ET"
    return (
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        "2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        "3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources"
        "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
        f"4 0 obj<</Length {len(drawn)}>>stream\n{drawn}\nendstream endobj\n"
        "trailer<</Root 1 0 R>>\n%%EOF"
    ).encode()


def scan(text):
    from PIL import Image, ImageDraw

    page = Image.new("RGB", (700, 120), "white")
    ImageDraw.Draw(page).text((20, 40), text, "black", font_size=28)
    return _saved(lambda file: page.save(file, "PDF", resolution=150))


def docx(text):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    body = f"<w:body><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:body>"
    return zipped({"word/document.xml": f'<w:document xmlns:w="{space}">{body}</w:document>'})


def pptx(text):
    from pptx import Presentation

    deck = Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = text
    return _saved(deck.save)


def xlsx(text):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["Note", "Cost"])
    book.active.append([text, None])
    return _saved(book.save)


def epub(text):
    return zipped(
        {
            "META-INF/container.xml": '<c><rootfile full-path="book.opf"/></c>',
            "book.opf": '<package><item id="one" href="one.html"/><itemref idref="one"/></package>',
            "one.html": f"<p>{text}</p>",
        }
    )


def mail(text):
    message = EmailMessage()
    message["Subject"] = "Grüße"
    message.set_content(f"<p>{text}</p>", "html", cte="base64")
    return message.as_bytes()


def _saved(save):
    save(file := io.BytesIO())
    return file.getvalue()
