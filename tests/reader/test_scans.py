"""OCR of PDFs and pictures, and the household's languages. It needs Tesseract's Russian pack."""

import sys

import pytest
from PIL import Image, ImageDraw, ImageFont

from freehold.reader.parsers import ocr
from freehold.reader.parsers.ocr import lines
from freehold.reader.parsers.parts import Unreadable
from tests.support.pdfs import FONT, by_hand, drawn, fill_with, photographed, scanned, write
from tests.support.reading import parsed, read_in_chat

pytestmark = pytest.mark.xdist_group("scans")

STEPS = "Zuerst die Tür öffnen", "Potem zapłacić należność", "Enfin fermer la fenêtre"
RUSSIAN = "Проверка котла состоится в среду", "Просим оплатить до пятницы"


def test_a_scan_is_read_whichever_way_up_it_lies():
    text = parsed("a.pdf", scanned(*(photographed(*STEPS, turned=by) for by in (90, 182, 270))))
    assert text == "".join(f"\n[Page {n}]\n" + "\n".join(STEPS) + "\n" for n in (1, 2, 3))


def test_a_stamped_scan_gives_its_table_and_its_stamp_and_a_text_layer_is_not_doubled():
    def page(canvas):
        fill_with(canvas, photographed("Roof report", "Tiles\t140", "Gutter\t85"))
        write(canvas, 25, 10, "Received 2 May")
        layer = canvas.beginText(25, 92)
        layer.setFont("Helvetica", 14)
        layer.setTextRenderMode(3)
        layer.textOut("Roof report")
        canvas.drawText(layer)

    text = parsed("a.pdf", drawn(page))
    assert text.endswith("| Tiles | 140 |\n|---|---|\n| Gutter | 85 |\n\nReceived 2 May\n")
    assert text.count("Roof report") == 1


@pytest.mark.parametrize("degrees", [-4, 88])
def test_a_crooked_table_keeps_its_narrow_columns_and_its_lone_digit(degrees):
    rows = [
        ("Date", "Item", "Qty", "Price", "Sum"),
        ("03.01.", "Roof tiles", "140", "2.50", "350.00"),
        ("04.01.", "Gutter pipe", "12", "18.00", "216.00"),
        ("09.01.", "Nails", "8", "4.10", "32.80"),
        ("11.01.", "Lead sheet", "305", "11.25", "3431.25"),
    ]
    picture = Image.new("RGB", (900, 420), "white")
    pen, font, x = ImageDraw.Draw(picture), ImageFont.truetype(FONT, 26), 60
    pen.text((x, 30), "Invoice for the repair of the roof in January", "black", font)
    for at, column in enumerate(zip(*rows, strict=True)):
        width = max(map(font.getlength, column))
        for row, text in enumerate(column):
            indent = width - font.getlength(text) if at > 1 else 0
            pen.text((x + indent, 100 + 44 * row), text, "black", font)
        x += width + 18.2
    picture = picture.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    table = [line for line in ocr.text_in(picture, ["en"]).split("\n") if line.startswith("| ")]
    assert table == [f"| {' | '.join(row)} |" for row in rows]


def test_a_page_whose_font_gives_garbage_is_read_as_it_looks():
    shown = "The boiler was checked today"
    meanings = {letter: chr(0xE000 + ord(letter)) for letter in shown if letter != " "}
    assert parsed("a.pdf", by_hand(shown, meanings)) == f"\n[Page 1]\n{shown}\n"


def test_another_script_is_read_with_its_pack_and_named_without(monkeypatch):
    picture = photographed(*RUSSIAN, turned=180)
    assert ocr.text_in(picture, ["ru-RU"]) == "\n".join(RUSSIAN)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Unreadable, match=r"script that cannot be read.*what to install"):
        ocr.text_in(picture, ["ru-RU"])


def test_a_picture_without_text_gives_none():
    assert ocr.text_in(Image.radial_gradient("L").resize((600, 100)).convert("RGB"), ["en"]) == ""


def test_without_the_extra_a_scan_names_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    monkeypatch.setattr(lines, "_engine", lines._engine.__wrapped__)
    text = parsed("a.pdf", scanned(photographed("Anything")))
    assert "[Not read: a scan or picture on page 1, because it takes OCR" in text
    assert "extra documents" in text


def test_an_admin_adds_languages_and_sees_what_is_missing(install, model):
    freehold = install().start()
    user, admin, path = freehold.user(), freehold.user(admin=True), "/api/admin/languages"

    def listed():
        return {one.pop("code"): one for one in admin.read(path)["languages"]}

    assert user.put(f"{path}/ru").status_code == 403
    assert "cannot be read" in admin.put(f"{path}/qq").text
    user.patch("/api/me", json={"language": "dv-MV"}).raise_for_status()
    admin.put(f"{path}/ru").raise_for_status()
    assert listed()["ru"] == {"is_spoken": False, "is_readable": True, "remedy": None}
    assert listed()["dv"]["remedy"].endswith("-div")
    status = admin.post("/api/admin/checks", json={"names": ["scans"]}).text
    assert listed()["dv"]["remedy"] in status

    scan = scanned(photographed(*RUSSIAN))
    assert "\n".join(RUSSIAN) in read_in_chat(user, model, {"letter.pdf": scan})["letter.pdf"]

    for code in ("ru", "dv"):
        admin.delete(f"{path}/{code}").raise_for_status()
    assert {"ru", "dv"} & listed().keys() == {"dv"}
