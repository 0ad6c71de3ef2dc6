"""Word documents and slides.

`samples/saved.zip` holds `lease.fodt` and `deck.fodp` as `soffice --convert-to` saves them in each
format. They are stored because LibreOffice takes seconds for each.
"""

import io
import re
import struct
import zipfile
from pathlib import Path

import pytest
from olefile import OleFileIO
from PIL import Image, ImageDraw
from pptx import Presentation
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE

from freehold.reader.parsers.office import mathtype, ole
from freehold.reader.parsers.office.doc_file import DocFile, Structure
from freehold.reader.parsers.parts import Unreadable
from tests.support.documents import zipped
from tests.support.installation import on_one_database
from tests.support.reading import parsed, read_in_chat

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006"
SPACES = (
    f'xmlns:w="{WORD}" xmlns:m="{OFFICE}/math" xmlns:r="{OFFICE}/relationships" '
    'xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main" '
    'xmlns:d="http://schemas.openxmlformats.org/drawingml/2006/diagram" '
    'xmlns:o="urn:schemas-microsoft-com:office:office"'
)
LEASES = ("lease.docx", "lease.doc", "lease.odt", "lease.rtf")
DECKS = ("deck.pptx", "deck.ppt", "deck.odp")


def saved(name):
    with zipfile.ZipFile(Path(__file__).with_name("samples") / "saved.zip") as archive:
        return archive.read(name)


def docx(body, **parts):
    """Each part is named for its kind. Text is put inside the part's root element."""
    links = "".join(
        f'<Relationship Id="{kind}" Type="{OFFICE}/relationships/{kind}" Target="{kind}.xml"/>'
        for kind in parts
    )
    space = "http://schemas.openxmlformats.org/package/2006/relationships"
    files = {
        "word/_rels/document.xml.rels": f'<Relationships xmlns="{space}">{links}</Relationships>'
    }
    for kind, part in (parts | {"document": f"<w:body>{body}</w:body>"}).items():
        is_xml = isinstance(part, str)
        files[f"word/{kind}.xml"] = f"<w:{kind} {SPACES}>{part}</w:{kind}>" if is_xml else part
    return zipped(files)


def run(text):
    return f"<w:r><w:t>{text}</w:t></w:r>"


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def table(*rows):
    cells = ("".join(f"<w:tc>{cell}</w:tc>" for cell in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def odt(body, styles=""):
    names = ("office", "text", "style", "drawing", "form")
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in names)
    content = (
        f"<office:document-content {spaces}><office:automatic-styles>{styles}"
        f"</office:automatic-styles><office:body><office:text>{body}</office:text></office:body>"
        "</office:document-content>"
    )
    return zipped({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})


def lines(name, content):
    return [line.strip() for line in parsed(name, content).splitlines() if line.strip()]


@pytest.mark.parametrize("name", LEASES)
def test_all_that_a_document_holds_is_read_in_each_format(name):
    text = parsed(name, saved(name))
    assert text.startswith("[Header]\nHeaderword Müller\n\n# Lease\n")
    assert "1. Rent\n   1.1 Monthly\n      (a) Cash\n2. Pets\n   2.1 Cats\n\n" in text
    for wanted in (
        "Rent is [Deleted by Dora: 900][Inserted by Ines: 950] euros[^1] for 10² metres",
        "[Comment by Carla: Commentword]",
        "~~Struck~~ [Hidden text: Hiddenword] [Linkword](https://example.org/a) Привет 日本語",
        "\nBoxword\n",
        "| Tall | x | In1 / In2 |",
        "[^1]: Footword\n\n[^2]: Endword",
        "[Footer]\nIBAN DE89 3704",
        "[Not read: what a picture shows]",
    ):
        assert wanted in text


def test_a_document_has_the_same_words_in_each_format():
    def words(name):
        # LibreOffice does not save a picture's description in a DOC file.
        return set(re.findall(r"\w+", parsed(name, saved(name)).replace("A red wall", "")))

    assert words("lease.docx") == words("lease.doc") == words("lease.odt") == words("lease.rtf")
    assert "[Picture: A red wall]" in parsed("lease.docx", saved("lease.docx"))


@pytest.mark.parametrize("name", DECKS)
def test_slides_keep_their_numbers_notes_and_comments(name, monkeypatch):
    # The deck has so few words that its picture would go to OCR, which is slow.
    monkeypatch.setattr("freehold.reader.parsers.pieces._MIN_LETTERS", 0)
    found = [line.replace(": A red wall", "") for line in lines(name, saved(name))]
    assert found == [
        *("[Slide 1]", "Titleone", "Bodyone", "[Comment by Carla: Commentword]"),
        *("[Speaker notes]", "Noteword", "[Slide 2]"),
        *("[Slide 3]", "[Hidden slide]", "Hiddenslide", "[Picture]"),
        *("[Slide 4]", "| A | B |", "| --- | --- |", "| 1 | 2 |"),
        "[Not read: what a picture shows, on slide 3]",
    ]


def test_an_integral_does_not_remove_the_other_equations():
    def math(text):
        return f"<m:r><m:t>{text}</m:t></m:r>"

    integral = (
        f"<m:nary><m:sub>{math(1)}</m:sub><m:sup>{math(4)}</m:sup><m:e>{math('Fdx')}</m:e></m:nary>"
    )
    body = "".join(
        f"<w:p>{run('Use ')}<m:oMath>{one}</m:oMath></w:p>" for one in (math("p=mv"), integral)
    )
    assert lines("a.docx", docx(body)) == ["Use $p=mv$", r"Use $\int_{1}^{4}{Fdx}$"]


def test_an_equation_of_the_old_editor_is_read_whole_or_not_at_all():
    def line(*records):
        return b"\1" + b"".join(records) + b"\0"

    def letter(one):
        return b"\2\x83" + one.encode("utf-16-le")

    head = b"\2\0\3\1\1\3\0\x0a"
    fraction = b"\3\x0e\0\0" + line(letter("s")) + line(letter("t")) + b"\0"
    assert mathtype.tex_of(head + line(letter("v"), letter("="), fraction)) == r"v=\frac{s}{t}"
    assert mathtype.tex_of(head + line(letter("v"), b"\3\x2f\0\0\0")) == ""


def test_clause_numbers_run_on_past_prose_tables_and_deleted_clauses():
    def clause(text, depth=0, use=1, more=""):
        numbering = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{use}"/></w:numPr>'
        return f"<w:p><w:pPr>{numbering}{more}</w:pPr>{run(text)}</w:p>"

    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:lvlText w:val="{pattern}"/></w:lvl>'
        for depth, pattern in enumerate(("§ %1", "%1.%2"))
    )
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    uses = "".join(
        f'<w:num w:numId="{use}"><w:abstractNumId w:val="0"/>{more}</w:num>'
        for use, more in enumerate(("", "", restart), 1)
    )
    body = [
        *(clause("Term"), clause("Start", 1), paragraph("Prose"), clause("End", 1)),
        clause("Gone", more="<w:rPr><w:del/></w:rPr>"),
        *(table([clause("Keys", use=2), clause("Spare", 1)]), clause("Annex", use=3)),
    ]
    numbering = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>{uses}'
    assert lines("a.docx", docx("".join(body), numbering=numbering)) == [
        *("§ 1 Term", "1.1 Start", "Prose", "1.2 End", "Gone"),
        *("| § 2 Keys | 2.1 Spare |", "| --- | --- |", "§ 1 Annex"),
    ]


def test_an_opendocument_list_resumes_at_a_deeper_level():
    def listing(*items, more=""):
        inner = "".join(f"<text:list-item>{one}</text:list-item>" for one in items)
        return f'<text:list text:style-name="L" {more}>{inner}</text:list>'

    levels = "".join(
        f'<text:list-level-style-number text:level="{n}" style:num-format="1" '
        f'text:display-levels="{n}"/>'
        for n in (1, 2)
    )
    a, b, c, d = (f"<text:p>{text}</text:p>" for text in "ABCD")
    body = listing(a + listing(b)) + listing(listing(c), d, more='text:continue-numbering="true"')
    styles = f'<text:list-style style:name="L">{levels}</text:list-style>'
    assert lines("a.odt", odt(body, styles)) == ["1 A", "1.1 B", "1.2 C", "2 D"]


def test_a_form_gives_what_was_ticked_chosen_and_left_empty():
    def field(data):
        begin = f'<w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar>'
        return f'<w:r>{begin}</w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'

    def control(content, settings=""):
        return f"<w:sdt><w:sdtPr>{settings}</w:sdtPr><w:sdtContent>{content}</w:sdtContent></w:sdt>"

    entries = '<w:result w:val="1"/><w:listEntry w:val="Bus"/><w:listEntry w:val="Bike"/>'
    answers = (
        field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>') + run(" Lunch"),
        field('<w:checkBox><w:default w:val="0"/></w:checkBox>') + run(" Swim"),
        '<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>' + run(" Photos"),
        field(f"<w:ddList>{entries}</w:ddList>"),
        control(run("Your name"), "<w:showingPlcHdr/>"),
    )
    row = control(f"<w:tr><w:tc>{paragraph('Class')}</w:tc><w:tc>{paragraph('4b')}</w:tc></w:tr>")
    body = "".join(f"<w:p>{one}</w:p>" for one in answers) + f"<w:tbl>{row}</w:tbl>"
    assert lines("a.docx", docx(body))[:-1] == [
        *("☒ Lunch", "☐ Swim", "☒ Photos", "Bike", "[Not filled in: Your name]", "| Class | 4b |")
    ]
    rtf = rb"{\rtf1{\field{\*\fldinst FORMCHECKBOX {\*\formfield{\ffres25\ffdefres1}}}} Lunch\par}"
    assert lines("a.rtf", rtf) == ["☒ Lunch"]
    box = '<form:checkbox form:id="c" form:label="Lunch" form:current-state="checked"/>'
    form = f'<form:form>{box}</form:form><text:p><drawing:control drawing:control="c"/></text:p>'
    assert lines("a.odt", odt(form)) == ["☒ Lunch"]


def test_an_inner_table_stays_a_table_and_a_merged_amount_counts_once():
    inner = table(map(paragraph, ("Tap", "12")), map(paragraph, ("Pipe", "30")))
    start, rest = (f'<w:tcPr><w:vMerge w:val="{how}"/></w:tcPr>' for how in ("restart", "continue"))
    body = table(
        map(paragraph, ("Room", "Parts", "Cost")),
        [start + paragraph("Bath"), inner, start + paragraph("42 €")],
        [rest, paragraph("a|b"), rest],
    )
    assert lines("a.docx", docx(body))[2:] == [
        *("| Bath | [See inner table 1] | 42 € |", r"| Bath | a\|b | (merged with above) |"),
        *("[Inner table 1]", "| Tap | 12 |", "| --- | --- |", "| Pipe | 30 |"),
    ]


def test_the_rows_of_an_inner_table_in_rtf_line_up():
    row = rb"\pard\intbl\itap2 %s\nestcell %s\nestcell"
    row += rb"{\*\nesttableprops\trowd\cellx50\cellx2000\nestrow}"
    inner = row % (b"Tap", b"12") + row % (b"Pipe", b"30")
    rtf = rb"{\rtf1\trowd\cellx3000%s\pard\intbl\cell\row}" % inner
    assert lines("a.rtf", rtf)[-3:] == ["| Tap | 12 |", "| --- | --- |", "| Pipe | 30 |"]


def test_smart_art_and_embedded_files_are_read_and_a_lost_chart_is_named():
    points = "".join(
        f'<d:pt modelId="{name}"><d:t><a:p><a:r><a:t>{name}</a:t></a:r></a:p></d:t></d:pt>'
        for name in ("Chair", "Treasurer")
    )
    insets = (
        '<w:drawing><d:relIds r:dm="diagramData"/></w:drawing>',
        '<w:object><o:OLEObject r:id="package"/></w:object>',
        '<w:drawing><a:chart r:id="missing"/></w:drawing>',
    )
    text = parsed(
        "a.docx",
        docx(
            "".join(f"<w:p><w:r>{one}</w:r></w:p>" for one in insets),
            diagramData=points + '<d:cxn srcId="Chair" destId="Treasurer"/>',
            package=saved("lease.doc"),
        ),
    )
    assert text.startswith("- Chair\n   - Treasurer\n")
    assert "2.1 Cats" in text.partition("[File: embedded file.doc]")[2]
    assert "[Not read: a chart, whose data is not stored in the document]" in text


def test_a_chart_gives_its_data_with_gaps_in_their_places():
    bars, dots, deck = CategoryChartData(), XyChartData(), Presentation()
    bars.categories = ["May", "June", "July"]
    bars.add_series("Gas", [31, None, 12.5])
    dots.add_series("Height").add_data_point(3, 98)
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    chart = shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, bars).chart
    chart.chart_title.text_frame.text = "Heating"
    shapes.add_chart(XL_CHART_TYPE.XY_SCATTER, 0, 0, 9, 9, dots)
    deck.save(file := io.BytesIO())
    text = parsed("a.pptx", file.getvalue())
    assert "[Line chart: Heating]\n\n|  | Gas |\n" in text
    assert "| May | 31 |\n| June |  |\n| July | 12.5 |" in text
    assert "[Scatter chart]\n\n|  | Height |\n| --- | --- |\n| 3 | 98 |" in text


@pytest.mark.parametrize("name", [*LEASES, *DECKS])
def test_a_comment_has_its_time_where_one_is_stored(name, monkeypatch):
    monkeypatch.setattr("freehold.reader.parsers.pieces._MIN_LETTERS", 0)
    content = saved(name)
    packed = 131 << 20 | 3 << 16 | 4 << 11 | 17 << 6 | 45
    if name.endswith(".rtf"):
        content = content.replace(b"atndate 0", b"atndate %d" % (packed - 2**31))
    elif name.endswith(".ppt"):
        start = b"\xe1\x2e\x1c\0\0\0\1\0\0\0"
        time = struct.pack("<6H", 2031, 3, 2, 4, 17, 45)
        content = content.replace(start + bytes(12), start + time)
    elif name.endswith(".doc"):
        file = DocFile(content)
        table = ole.stream(file.ole, "1Table")
        at = ole.number(file.main, 0x9A + 8 * Structure.COMMENT_TIMES)
        with OleFileIO(changed := io.BytesIO(content), write_mode=True) as writer:
            writer.write_stream("1Table", table[:at] + struct.pack("<I", packed) + table[at + 4 :])
            content = changed.getvalue()
    else:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            parts = {one: archive.read(one) for one in archive.namelist()}
        unknown, time = rb"0+-00-00T00:00:00", b"2031-03-04T17:45:50"
        content = zipped({one: re.sub(unknown, time, part) for one, part in parts.items()})
    assert "[Comment by Carla (2031-03-04 17:45): Commentword]" in parsed(name, content)


def test_a_damaged_slide_or_a_cut_end_is_named_and_the_rest_is_read():
    with zipfile.ZipFile(io.BytesIO(saved("deck.pptx"))) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    text = parsed("a.pptx", zipped(files | {"ppt/slides/slide3.xml": "<p:sld"}))
    assert "[Not read: on slide 3, everything, because the slide is damaged]" in text
    assert "| 1 | 2 |" in text
    assert lines("a.rtf", rb"{\rtf1 Dear {\b Ana") == [
        *("Dear **Ana**", "[Not read: the end of the file, which was cut short]")
    ]


def locked_doc():
    content = bytearray(saved("lease.doc"))
    content[content.index(b"\xec\xa5") + 11] |= 1
    return bytes(content)


def locked_docx():
    old, new = (f"{name}\0".encode("utf-16-le") for name in ("WordDocument", "EncryptedPackage"))
    entry = old.ljust(64, b"\0") + bytes([len(old)])
    return saved("lease.doc").replace(entry, new.ljust(64, b"\0") + bytes([len(new)]))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.doc", locked_doc(), "password"),
        ("a.docx", locked_docx(), "password"),
        ("a.odt", zipped({"META-INF/manifest.xml": "<m><encryption-data/></m>"}), "password"),
        ("a.docx", saved("lease.docx")[:3000], "cut short"),
        ("a.doc", saved("lease.doc")[:3000], "cut short"),
        ("a.docx", docx("<w:p>"), "damaged"),
        ("a.pages", zipped({"Index/Document.iwa": "x"}), "Apple's Pages. Export it .* as Word"),
        ("a.numbers", zipped({"Index/Document.iwa": "x"}), "Apple's Numbers"),
        ("a.key", zipped({"Index/Document.iwa": "x"}), "Apple's Keynote"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_read_names_the_cause(name, content, cause):
    with pytest.raises(Unreadable, match=cause):
        parsed(name, content)


@on_one_database
def test_the_model_gets_a_footer_a_renamed_document_and_a_pasted_scan(user, model):
    scan = Image.new("RGB", (800, 160), "white")
    ImageDraw.Draw(scan).text((20, 60), "The boiler was serviced", "black", font_size=36)
    scan.save(file := io.BytesIO(), "PNG")
    pasted = '<w:p><w:r><w:drawing><a:blip r:embed="image"/></w:drawing></w:r></w:p>'
    files = {
        "letter.docx": docx(paragraph("Please pay."), footer=paragraph("Account 0044 1187")),
        "renamed.doc": saved("lease.docx"),
        "scan.docx": docx(pasted, image=file.getvalue()),
    }
    results = read_in_chat(user, model, files)
    assert "Please pay.\n\n[Footer]\nAccount 0044 1187" in results["letter.docx"]
    assert "2.1 Cats" in results["renamed.doc"]
    assert "boiler was serviced" in results["scan.docx"]


def test_tabs_ticks_and_short_footers_are_kept_and_a_header_that_is_off_is_not():
    tabbed = run("Salary") + "<w:r><w:tab/><w:tab/></w:r>" + run("900")
    tick = '<w:r><w:rPr><w:rFonts w:ascii="Wingdings"/></w:rPr><w:t>þ</w:t></w:r>'
    section = '<w:sectPr><w:headerReference w:type="first" r:id="header"/></w:sectPr>'
    margins = {"header": f"<w:p>{run('Old firm')}</w:p>", "footer": f"<w:p>{run('£250')}</w:p>"}
    text = parsed("a.docx", docx(f"<w:p>{tabbed}</w:p><w:p>{tick}</w:p>{section}", **margins))
    assert text.split("\n\n")[:3] == ["Salary\t\t900", "☒", "[Footer]\n£250"]
