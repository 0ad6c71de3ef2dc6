"""PDFs that hold their text: tables, forms, columns, scripts, additions and faults."""

import io

import pypdfium2
import pytest
from PIL import Image
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Paragraph, Table

from freehold.reader.parsers.parts import Unreadable
from tests.support.pdfs import FONT, by_hand, drawn, stream, write
from tests.support.reading import parsed

ROWS = [
    ["Date", "Item", "Paid in", "Paid out"],
    ["03.01.", "Rent for the flat and for the garage in the yard", "", "1,185.00"],
    ["04.01.", "Wages", "2,400.10", ""],
    ["09.01.", "Pipes | valves", "", "7.50"],
]
STYLES = {
    "grid": [("GRID", (0, 0), (-1, -1), 0.5, "black")],
    "inner grid": [("INNERGRID", (0, 0), (-1, -1), 0.5, "black")],
    "lines across": [("LINEBELOW", (0, 0), (-1, -1), 0.5, "black")],
    "lines down": [
        ("BOX", (0, 0), (-1, -1), 1, "black"),
        ("LINEAFTER", (0, 0), (-1, -1), 1, "red"),
    ],
    "stripes": [("ROWBACKGROUNDS", (0, 0), (-1, -1), ["white", "lightgrey"])],
    "none": [],
}
PROSE = [f"the {n} line of this story runs to the very edge" for n in "abcdefgh"]


def read(*pages, **options):
    return parsed("a.pdf", drawn(*pages, **options))


def draw_table(canvas, style, align="TOP"):
    body = getSampleStyleSheet()["BodyText"]
    rows = [[date, Paragraph(item, body), *sums] for date, item, *sums in ROWS]
    places = [("ALIGN", (2, 1), (-1, -1), "RIGHT"), ("VALIGN", (0, 0), (-1, -1), align)]
    table = Table(rows, [60, 140, 90, 90], style=style + places)
    table.drawOn(canvas, 50, 400 - table.wrap(500, 500)[1])
    write(canvas, 50, 420, "This is the statement for the month of January, as you asked.")
    write(canvas, 50, 280, "Thank you.")


TABLE = (
    "as you asked.\n\n| Date | Item | Paid in | Paid out |\n|---|---|---|---|\n"
    "| 03.01. | Rent for the flat and for the garage in the yard |  | 1,185.00 |\n"
    "| 04.01. | Wages | 2,400.10 |  |\n| 09.01. | Pipes \\| valves |  | 7.50 |\n\nThank you.\n"
)


@pytest.mark.parametrize("align", ["TOP", "MIDDLE", "BOTTOM"])
@pytest.mark.parametrize("style", STYLES)
def test_a_table_has_its_rows_and_columns(style, align):
    assert read(lambda canvas: draw_table(canvas, STYLES[style], align)).endswith(TABLE)


def test_a_table_on_its_side_is_the_same_table():
    def page(canvas):
        canvas.translate(595, 0)
        canvas.rotate(90)
        draw_table(canvas, STYLES["grid"])

    assert read(page).endswith(TABLE)


def test_dots_part_an_entry_from_its_price():
    text = read(lambda canvas: write(canvas, 50, 700, f"Soup{'.' * 40}4.50", f"Tea{'.' * 43}2.00"))
    assert "| Soup | 4.50 |\n|---|---|\n| Tea | 2.00 |" in text


def test_columns_are_read_one_after_the_other_between_header_and_footer():
    def page(canvas):
        write(canvas, 50, 800, "Parish news")
        write(canvas, 500, 800, "May")
        for at in range(4):
            write(canvas, 50, 700 - 13 * at, PROSE[at])
            write(canvas, 310, 700 - 13 * at, PROSE[at + 4])
        write(canvas, 50, 30, "Account DE02 1203")

    text = read(page, lambda canvas: write(canvas, 50, 700, "Overleaf"))
    expected = ["[Page 1] Parish news May", *PROSE, "Account DE02 1203 [Page 2] Overleaf"]
    assert " ".join(text.split()) == " ".join(expected)


def test_a_split_word_is_mended_and_a_power_stays_raised():
    def page(canvas):
        write(canvas, 50, 700, "The tank was cleaned by the care-", "taker last week.")
        write(canvas, 50, 500, "Ask the caretaker.")
        text = canvas.beginText(50, 600)
        text.textOut("It holds 10")
        text.setFont("Helvetica", 6)
        text.setRise(4)
        text.textOut("3")
        for size, rise, letters in ((10, 0, " l of H"), (6, -4, "2"), (10, 0, "O")):
            text.setFont("Helvetica", size)
            text.setRise(rise)
            text.textOut(letters)
        canvas.drawText(text)

    assert "by the caretaker last week.\n\nIt holds 10³ l of H2O\n" in read(page)


def form(canvas):
    fields = canvas.acroForm
    write(canvas, 50, 700, "Tenant: ______________", "Deposit", "Floor", "Phone", step=30)
    fields.textfield(name="a", value="Inès Okafor", x=90, y=694, width=200, height=20)
    fields.textfield(name="b", value="0950.00", x=200, y=664, height=20)
    fields.choice(
        name="c", value="2", options=[("First", "1"), ("Second", "2")], x=200, y=634, height=20
    )
    fields.textfield(name="d", x=200, y=604, height=20)
    for x, label in ((50, "Cat"), (150, "Dog")):
        fields.checkbox(name=label, checked=label == "Dog", x=x, y=497, size=12)
        write(canvas, x + 16, 500, label)
    for y, label in ((400, "Monthly"), (380, "Yearly")):
        fields.radio(name="paid", value=label, selected=label == "Monthly", x=50, y=y - 3, size=12)
        write(canvas, 66, y, label)
    write(canvas, 50, 300, "Street")
    write(canvas, 300, 300, "Town")
    fields.textfield(name="e", value="Mill Lane 4", x=50, y=272, height=20)
    fields.textfield(name="f", value="Leeds", x=300, y=272, height=20)
    fields.textfield(name="g", value="77-B", tooltip="File number", x=400, y=100, height=20)


def test_each_value_of_a_form_is_by_its_label():
    text = read(form)
    for expected in (
        "Tenant: Inès Okafor",
        "| Deposit | 0950.00 |",
        "| Floor | Second |",
        "| Phone | [blank] |",
        "[not ticked] Cat [ticked] Dog",
        "[ticked] Monthly\n[not ticked] Yearly",
        "| Street | Town |\n|---|---|\n| Mill Lane 4 | Leeds |",
        "File number: 77-B",
    ):
        assert expected in text


def test_a_box_stays_with_a_label_that_is_not_right_beside_it():
    def page(canvas):
        for x, label in ((50, "Gas"), (170, "Oil")):
            for y in (700, 675):
                canvas.acroForm.checkbox(checked=label == "Oil", x=x, y=y - 2, size=10)
                write(canvas, x + 25, y, label)

    assert read(page).count("| [not ticked] Gas | [ticked] Oil |") == 2


def test_a_form_keeps_its_values_when_merged_into_another_file():
    merged = pypdfium2.PdfDocument.new()
    merged.import_pages(source := pypdfium2.PdfDocument(drawn(form)))
    merged.save(saved := io.BytesIO())
    source.close()
    merged.close()
    text = parsed("a.pdf", saved.getvalue())
    assert "| Deposit | 0950.00 |" in text
    assert "[not ticked] Cat [ticked] Dog" in text


def test_a_form_that_only_adobe_draws_gives_its_values():
    data = stream(6, "<datasets><data><Surname>Okafor</Surname></data></datasets>")
    catalogue = "/NeedsRendering true/AcroForm<</Fields[]/XFA[(datasets) 6 0 R]>>"
    text = parsed("a.pdf", by_hand("Please wait", catalogue=catalogue, objects=data))
    assert "Surname: Okafor\n\n[Not read: the labels and layout of its form" in text


def test_an_arabic_ligature_keeps_the_order_of_its_letters():
    meanings = {"a": "س", "b": "لا", "c": "م", "d": "ل", "e": "أ", "f": "و", "g": "د"}
    assert parsed("a.pdf", by_hand("gbfe 12.50 cba", meanings)).endswith("سلام 12.50 أولاد\n")


def test_right_to_left_lines_and_tables_are_in_reading_order():
    registerFont(TTFont("any", FONT))

    def page(canvas):
        canvas.setFont("any", 10)
        write(canvas, 300, 700, f".14/03 {'ביום'[::-1]} Blue Water {'הטכנאי של'[::-1]}")
        write(canvas, 300, 650, "\ufee1\ufefc\ufeb3")
        write(canvas, 300, 600, "מחיר"[::-1], "120")
        write(canvas, 400, 600, "פריט"[::-1], "שסתום"[::-1])

    assert read(page).endswith(
        "הטכנאי של Blue Water ביום 14/03.\n\nسلام\n\n| פריט | מחיר |\n|---|---|\n| שסתום | 120 |\n"
    )


def test_comments_links_and_attached_files_are_read():
    page = (
        "/Annots[<</Subtype/Text/Rect[0 0 9 9]/T(Ana)/Contents(Too dear)>>"
        "<</Subtype/StrikeOut/Rect[18 145 52 165]>>"
        "<</Subtype/FreeText/Rect[20 50 200 70]/Contents(Paid in cash)>>"
        "<</Subtype/Link/Rect[52 145 90 165]/A<</S/URI/URI(https://example.org/terms)>>>>"
        "<</Subtype/Ink/Rect[0 0 9 9]>>"
        "<</Subtype/FileAttachment/Rect[0 0 9 9]/FS<</F(pinned.txt)/EF<</F 7 0 R>>>>>>]"
    )
    catalogue = "/Names<</EmbeddedFiles<</Names[(a)<</F(bill.txt)/EF<</F 6 0 R>>>>]>>>>"
    objects = stream(6, "Total 48.20") + stream(7, "A pinned note")
    text = parsed("a.pdf", by_hand("Rent terms", None, page, catalogue, objects))
    for expected in (
        "Paid in cash",
        "[Comment by Ana: Too dear]",
        '[Struck out: "Rent"]',
        '[Link "terms": https://example.org/terms]',
        "[Not read: something written or drawn by hand on page 1]",
        "[File: pinned.txt]\nA pinned note",
        "[File: bill.txt]\nTotal 48.20",
    ):
        assert expected in text


def test_charts_and_large_pictures_are_named_and_logos_are_not():
    def with_picture(side):
        def page(canvas):
            write(canvas, 50, 800, *PROSE)
            canvas.drawImage(ImageReader(Image.new("RGB", (9, 9), "red")), 50, 100, side, side)
            canvas.roundRect(40, 690, 300, 125, 8)

        return page

    def bars(canvas):
        for at, height in enumerate((80, 150, 120)):
            canvas.rect(100 + 50 * at, 300, 30, height, fill=1)

    def pie(canvas):
        canvas.wedge(100, 100, 300, 300, 0, 250, fill=1)

    named = [
        line
        for line in read(with_picture(60), with_picture(300), bars, pie).splitlines()
        if line.startswith("[Not read")
    ]
    assert named == [
        "[Not read: a picture on page 2]",
        "[Not read: a chart or drawing on page 3, apart from its labels]",
        "[Not read: a chart or drawing on page 4, apart from its labels]",
    ]


def test_a_password_is_named_and_an_owners_password_is_no_obstacle():
    def page(canvas):
        write(canvas, 50, 700, "Payslip")

    assert "Payslip" in read(page, encrypt=StandardEncryption("", "owner", canCopy=0))
    with pytest.raises(Unreadable, match="it has a password"):
        read(page, encrypt="secret")


def test_a_damaged_page_is_named_and_a_blank_one_is_not():
    def story(canvas):
        write(canvas, 50, 700, *PROSE)

    whole = drawn(story, lambda canvas: None, lambda canvas: write(canvas, 50, 700, "The end"))
    at = whole.index(b"stream\n") + 7
    text = parsed("a.pdf", whole[:at] + b"0" * 40 + whole[at + 40 :])
    assert " ".join(text.split()) == (
        "[Page 1] [Not read: page 1, because it is damaged] [Page 2] [Page 3] The end"
    )


def test_every_page_of_a_long_file_has_its_number():
    pages = [lambda canvas, n=n: write(canvas, 50, 700, f"Entry {n}") for n in range(1, 206)]
    assert read(*pages) == "".join(f"\n[Page {n}]\nEntry {n}\n" for n in range(1, 206))


def test_a_cell_that_fills_its_column_is_still_a_cell():
    def page(canvas):
        write(canvas, 50, 700, "Item", "Long copper pipe", "Valve")
        write(canvas, 130, 700, "Count", "12", "2")

    assert "| Item | Count |\n|---|---|\n| Long copper pipe | 12 |\n| Valve | 2 |" in read(page)


def write_rows(canvas, rows, step=14):
    for x, column in zip((50, 120, 330, 400, 470), zip(*rows, strict=True), strict=False):
        write(canvas, x, 700, *column, step=step)


def as_markdown(rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


@pytest.mark.parametrize("lines", ["none", "under each day", "grid"])
def test_each_entry_of_a_day_has_its_own_row(lines):
    rows = [
        ["Date", "Text", "Out", "In", "Balance"],
        ["1 May", "Baker", "3.20", "", ""],
        ["", "Wages", "", "900", ""],
        ["2 May", "Refund", "", "8.00", ""],
        ["", "Chemist", "4.10", "", "900.70"],
        ["3 May", "Gas", "50.00", "", "850.70"],
    ]

    def page(canvas):
        write_rows(canvas, rows)
        levels = [710 - 14 * at for at in (0, 1, 3, 5, 6)]
        if lines == "grid":
            canvas.grid([45, 115, 325, 395, 465, 530], levels)
        elif lines != "none":
            canvas.lines([(45, y, 530, y) for y in levels])

    assert read(page).endswith(as_markdown(rows[1:]))


def test_an_amount_or_a_balance_beside_an_entrys_last_line_stays_in_its_row():
    rows = [
        ["Date", "Text", "Out", "In", "Balance"],
        ["1 May", "Baker", "3.20", "", ""],
        ["", "Leeds", "", "", "96.80"],
        ["2 May", "Wages", "", "", ""],
        ["", "April", "", "900.00", ""],
        ["3 May", "Gas", "50.00", "", "946.80"],
    ]
    text = read(lambda canvas: write_rows(canvas, rows))
    assert "| Baker Leeds | 3.20 |  | 96.80 |\n| 2 May | Wages April |  | 900.00 |" in text


@pytest.mark.parametrize("card", ["XXXX XXXX XXXX 1234", "############1234", "PYMT DBTCRD"])
def test_masked_numbers_and_abbreviations_are_not_garbage(card, monkeypatch):
    monkeypatch.delattr("freehold.reader.parsers.pdf.scans._recognised")
    rows = [[str(day), card, "2.50"] for day in range(1, 9)]
    assert read(lambda canvas: write_rows(canvas, rows)).endswith(as_markdown(rows[1:]))


@pytest.mark.parametrize(
    ("end", "start", "earlier", "wanted"),
    [
        ("ida.berg-", "holm@example.org", "Bergholm", "ida.berg-holm@example.org"),
        ("example.org/tax-", "forms", "", "example.org/tax-forms"),
        ("INV-2024-", "0012", "", "INV-2024-0012"),
        ("part-", "time", "", "part-time"),
        ("land-", "lord,", "The Landlord.", "landlord,"),
        ("pre-", "and postnatal", "", "pre- and postnatal"),
    ],
)
def test_a_hyphen_at_a_lines_end_goes_only_with_evidence(end, start, earlier, wanted):
    lines = f"{PROSE[0]} {end}", f"{start} today"
    text = read(lambda c: write(c, 50, 700, earlier), lambda c: write(c, 50, 700, *lines))
    assert f"edge {wanted} today" in text


def test_justified_text_loses_its_hyphens_except_in_compounds():
    def page(canvas):
        ends = {"care-": "", "self-": "taker", "part-": "employed", "a-": "time", "": "b@c.de"}
        for at, (end, start) in enumerate(ends.items()):
            line = f"{start} {PROSE[0]} {end}".strip()
            spare = (300 - canvas.stringWidth(line)) / line.count(" ")
            canvas.drawString(50, 700 - 13 * at, line, wordSpace=spare)
        write(canvas, 50, 500, "It is part-time.")

    wanted = {"caretaker", "self-employed", "part-time", "a-b@c.de"}
    assert wanted <= set(read(page).split())


def test_a_soft_hyphen_goes_and_a_hard_one_stays():
    shown = ") Tj 0 -16 Td (".join(["Ask the care=", "taker or a part-", "time cook"])
    text = parsed("a.pdf", by_hand(shown, {"=": "\xad"}))
    assert "Ask the caretaker or a part-time cook" in text


def test_text_with_a_line_through_it_is_struck_out():
    def page(canvas):
        for y, before, struck, after, rise in (
            (700, "Was ", "£120.00", "£90.00", 3),
            (650, "Open ", "all day", " at noon", 2.5),
            (600, "Pay ", "today", "", -1),
        ):
            write(canvas, 50, y, before + struck + after)
            left = 50 + canvas.stringWidth(before)
            canvas.rect(left, y + rise, canvas.stringWidth(struck), 0.6, stroke=0, fill=1)
        write(canvas, 200, 550, "Target")
        canvas.line(50, 553, 500, 553)
        canvas.setLineWidth(14)
        canvas.line(48, 503, 84, 503)
        write(canvas, 50, 500, "Banner")

    wanted = "Was ~~£120.00~~£90.00 Open ~~all day~~ at noon Pay today Target Banner"
    assert " ".join(read(page).split()).endswith(wanted)


def test_an_overlapped_word_is_kept_and_a_shadow_is_not():
    rows = [
        ["Date", "Text", "Ref", "Out"],
        ["1 May", "CARD PAYMENT TO THE GARDEN SHOP 10101010 UK", "10", "3.20"],
        ["2 May", "Gas", "11", "4.00"],
    ]

    def page(canvas):
        for at, row in enumerate(rows):
            write_rows(canvas, [[""] * 4] * at + [row])
        write(canvas, 50, 500, "Paid in full")
        write(canvas, 51.5, 499, "Paid in full")

    assert read(page).endswith(as_markdown(rows[1:]) + "\nPaid in full\n")


def test_a_reference_number_on_an_entrys_second_line_stays_in_its_cell():
    rows = [
        ["Date", "Text", "Out", "In", "Balance"],
        ["1 May", "Gas, customer", "3.20", "", "96.80"],
        ["", "4711 0815", "", "", ""],
        ["2 May", "Wages", "", "900.00", "996.80"],
    ]
    assert "| Gas, customer 4711 0815 | 3.20 |" in read(lambda canvas: write_rows(canvas, rows))
