"""Workbooks are read as their sheets show them, and their tables load into pandas unchanged."""

import datetime
import io
import re
import struct
import subprocess
import zipfile

import openpyxl
import orjson
import pandas as pd
import pytest
import xlfmt
import xlsxwriter
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.drawing.image import Image
from PIL import Image as Picture

from freehold.reader.parsers import sheets
from freehold.reader.parsers.dispatch import Dispatcher
from freehold.reader.parsers.parts import Unreadable
from freehold.reader.parsers.sheets.formats import format_of
from freehold.reader.table_files import from_workbook
from freehold.reader.table_loader import loader
from freehold.tools.content.tables import outline
from tests.support.model import use
from tests.support.reading import parsed, read_in_chat

pytestmark = [
    pytest.mark.xdist_group("sheets"),
    # Pandas calls calamine in a way that it means to change.
    pytest.mark.filterwarnings("ignore:The default load_merged_cells"),
]

KINDS = ("xlsx", "xls", "ods")
MOMENT = datetime.datetime.fromisoformat("2031-03-04 17:45:50")
#: Each is a value, its format, and what the sheet shows.
CELLS = [
    (1067, "00000", "01067"),
    (0.1256, "0.0%", "12.6%"),
    (-1234.565, '#,##0.00 "€"', "-1,234.57 €"),
    (-50, "#,##0.00;[Red]#,##0.00", "-50.00"),
    (0.1 + 0.2, "General", "0.3"),
    (4915112345678, "General", "4915112345678"),
    (MOMENT, "dd.mm.yyyy hh:mm", "04.03.2031 17:45"),
    (MOMENT, "mm-dd-yy", "2031-03-04"),
    (datetime.time(6, 5), "h:mm AM/PM", "6:05 AM"),
    (datetime.timedelta(hours=37, minutes=30), "[h]:mm", "37:30"),
    (True, "General", "TRUE"),
    ("#N/A", "General", "#N/A"),
    ("a|b\nc", "General", r"a\|b<br>c"),
    *((text, "General", text) for text in ("NA", "None", "N/A", "1E5")),
    *((text, "@", text) for text in ("+4915112345678", "12345678901234567")),
]


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def workbook(rows, **formats):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for column, code in formats.items():
        for cell in book.active[column]:
            cell.number_format = code
    return book


def rewritten(content, part, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    assert old in parts[part]
    return zipped(parts | {part: parts[part].replace(old, new)})


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def tables_of(content):
    job = Dispatcher(["en"]).job("book", content)
    summaries = list(sheets.tables(content, job, [], is_quick=False))
    return from_workbook(orjson.loads(orjson.dumps(summaries)))


def loaded(folder, content, at=0):
    (file := folder / "without a suffix").write_bytes(content)
    names = {"pd": pd}
    exec(loader(str(file), tables_of(content).tables[at]), names)
    return names["df"]


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """One workbook, and the same as LibreOffice saves it in the other formats."""
    book = workbook([["Case", "Value"], *([n, cell[0]] for n, cell in enumerate(CELLS))])
    for row, cell in enumerate(CELLS, 2):
        book.active.cell(row, 2).number_format = cell[1]
    trips = book.create_sheet("Trips")
    for row in [
        [None, "Spring trips"],
        [],
        [None, "who", "country", "postcode", "phone", 2031, "day"],
        [None, "Ada", "NA", 1067, "+4915112345678", 1.4, MOMENT],
        [None, None, "None", 10115, "+4930123456", 1.4, MOMENT],
        [None, "Ben", None, 4109, "1E5", "N/A", MOMENT],
    ]:
        trips.append(row)
    for row in (4, 5, 6):
        for column, code in {"D": "00000", "F": "0", "G": "d mmm yyyy"}.items():
            trips[f"{column}{row}"].number_format = code
    trips.merge_cells("B1:G1")
    trips.merge_cells("B4:B5")
    trips["C4"].comment = Comment("Namibia", "Ada")
    trips["B6"].hyperlink = "https://example.org/ben"
    (chart := BarChart()).add_data(Reference(trips, 6, 4, 6, 5))
    trips.add_chart(chart, "J2")
    Picture.new("RGB", (60, 60)).save(picture := io.BytesIO(), "png")
    trips.add_image(Image(picture), "J22")
    plan = book.create_sheet("Plan")
    plan.append(["who", 2031, None, "Later"])
    plan.append([None, "May", "June", "May", "June"])
    plan.append(["Ada", 70, None, "away"])
    plan.append(["Ben", 1, 2, 3, 4])
    for cells in ("A1:A2", "B1:C1", "D1:E1", "B3:C3", "D3:E3"):
        plan.merge_cells(cells)
    book.create_sheet("Gifts").append(["A kite"])
    book["Gifts"].sheet_state = "hidden"
    folder = tmp_path_factory.mktemp("copies")
    book.save(folder / "book.xlsx")
    for kind in KINDS[1:]:
        profile = f"-env:UserInstallation=file://{folder}/profile"
        command = ["soffice", profile, "--headless", "--convert-to", kind, "book.xlsx"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return {kind: (folder / f"book.{kind}").read_bytes() for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_what_the_sheets_show(copies, kind):
    # The chart has no stored data until LibreOffice saves it. That of XLS is not read.
    chart = {
        "xlsx": ["[Bar chart] Drawn from 'Trips'!$F$4:$F$5"],
        "xls": [],
        "ods": ["[Bar chart] Drawn from Trips.F4:Trips.F5", "|  | Column F |", "| --- | --- |"],
    }[kind] + ["| 1 | 1.4 |", "| 2 | 1.4 |"] * (kind == "ods")
    # LibreOffice dates a comment when it saves it as ODS.
    text, dates = re.subn(r"(?<=Namibia) \([-\d :]+\)", "", parsed("book", copies[kind]))
    assert dates == (kind == "ods")
    assert list(filter(None, text.split("\n"))) == [
        *("## Sheet", "| Case | Value |", "| --- | --- |"),
        *(f"| {n} | {cell[2]} |" for n, cell in enumerate(CELLS)),
        *("## Trips", "Spring trips", "| who | country | postcode | phone | 2031 | day |"),
        "| --- | --- | --- | --- | --- | --- |",
        "| Ada | NA | 01067 | +4915112345678 | 1 | 4 Mar 2031 |",
        "| Ada | None | 10115 | +4930123456 | 1 | 4 Mar 2031 |",
        "| Ben |  | 04109 | 1E5 | N/A | 4 Mar 2031 |",
        *("Comment on C4: Namibia", "Link in B6: https://example.org/ben"),
        *chart,
        f'[Not read: {"a chart and " * (kind != "ods")}a picture in the sheet "Trips"]',
        *("## Plan", "| who | 2031 | 2031 | Later | Later |", "| --- | --- | --- | --- | --- |"),
        *("| who | May | June | May | June |", "| Ada | 70 |  | away | away |"),
        *("| Ben | 1 | 2 | 3 | 4 |", "## Gifts (hidden sheet)", "A kite"),
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_pandas_gets_texts_as_typed_and_numbers_unrounded(copies, tmp_path, kind):
    table = loaded(tmp_path, copies[kind], 1)
    assert table.drop(columns=["2031", "day"]).fillna("").to_numpy().tolist() == [
        ["Ada", "NA", "01067", "+4915112345678"],
        ["Ada", "None", "10115", "+4930123456"],
        ["Ben", "", "04109", "1E5"],
    ]
    assert table["2031"].sum() == 2.8
    assert list(table["day"].dt.month) == [3, 3, 3]


def test_an_outline_leaves_nothing_out_in_silence(copies):
    shown = outline("book.ods", tables_of(copies["ods"]), 2000)
    assert "\nAda,NA,01067,+4915112345678,1,4 Mar 2031\n" in shown
    assert "Comment on C4: Namibia" in shown
    assert shown.endswith(
        'Hidden sheet "Gifts":\nA kite\n[Not read: a picture in the sheet "Trips"]'
    )


@pytest.mark.parametrize("kind", KINDS)
def test_equal_column_names_are_told_apart_by_the_merged_name_above(copies, tmp_path, kind):
    table = loaded(tmp_path, copies[kind], 2)
    assert list(table) == ["who", "2031 May", "2031 June", "Later May", "Later June"]
    assert table["2031 May"].sum() == 71


def text_of(rows, *merged):
    book = workbook(rows)
    for cells in merged:
        book.active.merge_cells(cells)
    return parsed("a.xlsx", saved(book))


def test_wide_titles_long_notes_and_typed_amounts_are_given_once():
    days, long = [f"d{n}" for n in range(30)], "Ask first. " * 20
    rows = [["Rota"], ["who", "June"], [None, *days], ["Ada", "On leave"], ["Ben", long]]
    rows += [["Cy", "1,200 €"], ["Di", 2000], ["Helpers"], ["Ed", *days]]
    text = text_of(rows, "A1:AE1", "B2:AE2", "B4:AE4", "B5:D5", "B6:D6", "B7:D7", "A8:C8")
    assert text.count("June") == 30
    for once in ("Rota", "On leave", long.strip(), "1,200 €", "2000", "Helpers"):
        assert text.count(once) == 1, once


def test_a_lone_cell_keeps_its_column_where_it_belongs_to_the_table():
    rows = [["Bills"], [None, "Paid"], ["what", "May", "June"], ["gas", 1, 2]]
    assert "\nBills\n\n|  | Paid | Paid |\n" in text_of(rows, "B2:C2")
    rows = [["Food"], ["tea", 2], ["jam", 3], [], ["Home"], ["gas", 9], [], ["Cars"], ["a", "b"]]
    assert text_of(rows).startswith(
        "## Sheet\n\n| Food |  |\n| --- | --- |\n| tea | 2 |\n| jam | 3 |\n"
        "| Home |  |\n| gas | 9 |\n\nCars\n\n| a | b |\n"
    )


def charted(count):
    """A workbook whose second sheet is a chart with stored data."""
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet, chart = book.add_worksheet("Use"), book.add_chart({"type": "line"})
        sheet.write_column(0, 0, ["day", *(f"d{n}" for n in range(count))])
        sheet.write_column(0, 1, ["gas", *range(count)])
        names, values = (["Use", 1, column, count, column] for column in (0, 1))
        chart.add_series({"name": "=Use!$B$1", "categories": names, "values": values})
        chart.set_title({"name": "Heating"})
        book.add_chartsheet("Plot").set_chart(chart)
    return file.getvalue()


def test_a_chart_gives_its_data_and_is_no_table_of_the_outline():
    line = "[Line chart: Heating] Drawn from Use!$A$2:$A$3, Use!$B$2:$B$3"
    table = "|  | gas |\n| --- | --- |\n| d0 | 0 |\n| d1 | 1 |"
    content = charted(2)
    assert parsed("a.xlsx", content).endswith(f"## Plot\n\n{line}\n\n{table}\n\n")
    found = tables_of(content)
    assert (len(found.tables), found.omissions) == (1, [])
    assert outline("a.xlsx", found, 2000).endswith(f'Sheet "Plot":\n{line}')
    linked = rewritten(content, "xl/charts/chart1.xml", b">Use!", b">[1]Use!")
    assert outline("a.xlsx", tables_of(linked), 2000).endswith(table)
    damaged = rewritten(content, "xl/charts/chart1.xml", b"</c:chartSpace>", b"")
    assert '[Not read: a chart in the sheet "Plot"]' in parsed("a.xlsx", damaged)


def test_a_long_chart_names_its_range():
    content = charted(2100)
    assert parsed("a.xlsx", content).endswith("Drawn from Use!$A$2:$A$2101, Use!$B$2:$B$2101\n\n")
    linked = rewritten(content, "xl/charts/chart1.xml", b">Use!", b">[1]Use!")
    assert '[Not read: a chart in the sheet "Plot"]' in parsed("a.xlsx", linked)


def test_a_thread_of_comments_has_its_times():
    book = workbook([["tea"]])
    book.active["A1"].comment = Comment("A stand-in", "Ada")
    links = "xl/worksheets/_rels/sheet1.xml.rels"
    link = b'<Relationship Id="t" Type="x/threadedComment" Target="/t.xml"/></Relationships>'
    content = io.BytesIO(rewritten(saved(book), links, b"</Relationships>", link))
    thread = '<threadedComment ref="A1" dT="2031-03-04T17:45:50.12"><text>Green?</text>'
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("t.xml", f"<all>{thread}</threadedComment></all>")
    assert "Comment on A1: (2031-03-04 17:45): Green?" in parsed("a.xlsx", content.getvalue())


def test_a_formula_without_a_stored_result_is_shown_and_named():
    content = saved(workbook([["a", "twice"], [4, "=A2*2"]]))
    part = "xl/worksheets/sheet1.xml"
    formula = re.search(rb"</f><v ?/>|</f><v></v>", zipfile.ZipFile(io.BytesIO(content)).read(part))
    # Some libraries store 0 in place of a result.
    for one in (content, rewritten(content, part, formula[0], b"</f><v>0</v>")):
        assert "| 4 | =A2*2 |\n\n[Not read: the results of formulas" in parsed("a.xlsx", one)
    stored = parsed("a.xlsx", rewritten(content, part, formula[0], b"</f><v>8</v>"))
    assert stored.endswith("| 4 | 8 |\n\n")


def test_the_short_way_for_plain_amounts_agrees_with_the_format_library():
    codes = ["0", "00000", "0.00", "00.0", "0.0%", "0 %", "#,##0", '#,##0.00 "€";[Red]-0.00']
    codes += ['000"-"00', "[$£-809]#,##0.00", '[>9]0.0;0" small"', '_("$"* #,##0.00_)', "#,##0,"]
    for code in codes:
        for number in (0.0004, 0.5, 1.005, 2.675, 7.0, 999.995, 1067.0, 98765432.125):
            expected = " ".join(xlfmt.format_value(number, code).split())
            assert format_of(164, code).shown(number) == expected, code


def test_dates_of_an_old_mac_count_from_1904():
    book = workbook([["due", MOMENT]], B="yyyy-mm-dd")
    book.epoch = datetime.datetime.fromisoformat("1904-01-01")
    assert "| due | 2031-03-04 |" in parsed("a.xlsx", saved(book))


def test_empty_rows_and_a_stray_cell_add_nothing_but_that_cell(tmp_path):
    book = workbook([["item", "cost"], ["tea", 2], ["jam", 3]])
    book.active["XFD1048576"] = "oops"
    empty = b"".join(b'<row r="%d"><c r="A%d" s="0"/></row>' % (n, n) for n in range(9, 50_000))
    last = b'<row r="1048576"'
    content = rewritten(saved(book), "xl/worksheets/sheet1.xml", last, empty + last)
    assert parsed("a.xlsx", content).endswith("| jam | 3 |\n\nXFD1048576: oops\n\n")
    assert loaded(tmp_path, content).to_dict("list") == {"item": ["tea", "jam"], "cost": [2, 3]}


def test_a_column_that_starts_far_down_is_kept():
    rows = [["n", "twice"], *([n, 2 * n] for n in range(450)), [450, 900, "late"]]
    text = parsed("a.xlsx", saved(workbook(rows)))
    assert "| n | twice |  |\n" in text
    assert text.endswith("| 450 | 900 | late |\n\n")


def test_a_binary_workbook_is_read_with_its_formats():
    def record(kind, data=b""):
        start = bytes([kind & 0x7F | 0x80, kind >> 7]) if kind > 0x7F else bytes([kind])
        size = bytes([len(data) & 0x7F | 0x80, len(data) >> 7] if len(data) > 0x7F else [len(data)])
        return start + size + data

    def string(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    def relations(**targets):
        listed = (f'<Relationship Id="{k}" Type="x/{k}" Target="{t}"/>' for k, t in targets.items())
        return f"<Relationships>{''.join(listed)}</Relationships>"

    long = "word " * 30 + "end"
    styles = record(44, b"\xa4\0" + string("00000")) + record(617)
    styles += record(47, bytes(4)) + record(47, b"\0\0\xa4\0")
    cells = record(0, bytes(4)) + record(7, bytes(12))
    cells += record(2, struct.pack("<3I", 1, 1, 1067 << 2 | 2))
    cells += record(9, struct.pack("<2Id", 2, 0, 2.5)) + record(3, struct.pack("<2IB", 3, 0, 7))
    parts = {
        "_rels/.rels": relations(officeDocument="xl/workbook.bin"),
        "xl/_rels/workbook.bin.rels": relations(one="a.bin", styles="b.bin", sharedStrings="c.bin"),
        "xl/workbook.bin": record(156, bytes(8) + string("one") + string("Post")),
        "xl/a.bin": cells,
        "xl/b.bin": styles,
        "xl/c.bin": record(19, b"\0" + string(long)),
    }
    text = parsed("a.xlsb", zipped(parts))
    assert text.startswith(f"## Post\n\n| {long} | 01067 | 2.5 | #DIV/0! |\n")


def test_a_password_is_named(copies):
    entry = ("Workbook".encode("utf-16-le").ljust(64, b"\0"), b"\x12\0")
    locked_entry = ("EncryptedPackage".encode("utf-16-le").ljust(64, b"\0"), b"\x22\0")
    end = b"</manifest:manifest>"
    locked = {
        "a.xlsx": copies["xls"].replace(b"".join(entry), b"".join(locked_entry)),
        # The record that follows the start of the workbook becomes the one that holds its key.
        "a.xls": copies["xls"].replace(b"\xe1\0\x02\0\xb0\x04", b"\x2f\0\x02\0\x01\0"),
        "a.ods": rewritten(
            copies["ods"], "META-INF/manifest.xml", end, b"<manifest:encryption-data/>" + end
        ),
    }
    for name, content in locked.items():
        with pytest.raises(Unreadable, match="it has a password"):
            parsed(name, content)


def test_a_long_sheet_is_outlined_from_all_of_its_rows(model, install):
    user = install().start().user()
    rows = [[None, f"guest{n}", 10_000 + n, "PT", 0.4] for n in range(1500)]
    rows[1250][2:4] = 1067, "NA"
    book = workbook([[None, "name", "postcode", "country", "fee"], *rows], C="00000", E="0")
    (chart := BarChart()).add_data(Reference(book.active, 5, 1, 5, 9))
    book.active.add_chart(chart, "J2")
    files = {"guests.xlsx": saved(book)}
    book.active["XFD1048576"] = "oops"
    files["stray.xlsx"] = saved(book)
    for shown in read_in_chat(user, model, files, find="guest1250").values():
        assert shown.startswith('Sheet "Sheet" of 1500 rows.')
        assert "- country (text): PT, NA\n" in shown
        assert "\nguest1250,01067,NA," in shown
        assert '[Not read: a chart in the sheet "Sheet"]' in shown

    def add_up(request):
        line = re.search("In python: (.*)", script.results[-1])[1]
        return use("python", code=f"{line}\nround(df['fee'].sum()), *df.iloc[1250, 1:3]")

    file = user.upload("guests.xlsx", files["guests.xlsx"])
    rename = use("shell", command=f"cp files/{file['id'][-6:]}/guests.xlsx guests")
    script = model.script(rename, use("read_file", path="guests"), add_up, "Done.")
    user.ask(script, files=[file["id"]])
    assert script.results[-1] == "(600, '01067', 'NA')"


def test_rows_after_a_blank_one_stay_in_their_columns():
    rows = [["Name", "Mon", "Tue", "Wed"], ["A", "Late", "Off", "Off"], [], ["B", None, "Early"]]
    assert "| B |  | Early |" in parsed("rota.xlsx", saved(workbook(rows)))


def test_numbers_are_rounded_as_a_sheet_does_and_hours_can_be_negative():
    assert format_of(0, "0.00").shown(33.3 * 0.15) == "5.00"
    assert format_of(0, "[h]:mm").shown(-0.25) == "-6:00"
