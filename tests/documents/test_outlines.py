"""Outlines as they are really written. These read the deck's file, and render nothing."""

import io
import zipfile
from pathlib import Path

import openpyxl
import pytest
from PIL import Image
from pptx import Presentation

from freehold.documents.dockit import ooxml, sheets
from freehold.documents.dockit.basics import Refusal, source_of
from freehold.documents.dockit.diagrams import diagram
from freehold.documents.dockit.slides import deck, outline

SOLAR = Path(__file__).with_name("solar.md").read_text()


@pytest.fixture
def slides(tmp_path):
    def slides(text, template="", shade="auto"):
        (tmp_path / "talk.md").write_bytes(text if isinstance(text, bytes) else text.encode())
        made = deck.make(tmp_path / "talk.md", shade, str(template), [])
        return list(Presentation(made).slides)

    return slides


def texts(slide):
    bodies = ooxml.placeholders_of(slide, *ooxml.BODIES)
    return [p.text for s in bodies if s.has_text_frame for p in s.text_frame.paragraphs]


def cells(slide):
    [table] = (shape.table for shape in slide.shapes if getattr(shape, "has_table", False))
    return [[cell.text.strip() for cell in row.cells] for row in table.rows]


@pytest.mark.parametrize(
    "written",
    [
        "\ufeff" + SOLAR.replace("\n", "\r\n"),
        f"Here it is:\n\n```markdown\n{SOLAR}```\nTell me what to change.",
        f"```\n{SOLAR}",
        f"---\nmarp: true\n---\n{SOLAR}",
        SOLAR.replace("\n## ", "\n---\n\n## Slide 2: "),
        SOLAR.replace("\n\n", "\n").replace("Notes:", "**Speaker notes:**"),
        SOLAR.replace("\n- ", "\n• ").replace("\n|---|---|---|\n", "\n"),
        SOLAR.replace("Notes: Lead", "<!-- Lead").replace("that number.", "that number. -->"),
    ],
    ids=["windows", "fence", "open fence", "front matter", "rules", "tight", "typed", "comment"],
)
def test_a_spelling_gives_the_same_slides(written, tmp_path):
    def meaning(source):
        return [
            (s.kind, s.title, s.text, s.notes, [(v.rows, v.chart) for v in s.visuals])
            for s in outline.parse(source)
        ]

    (tmp_path / "talk.md").write_bytes(written.encode())
    assert meaning(source_of(tmp_path / "talk.md")) == meaning(SOLAR)


def test_too_much_for_a_slide_goes_on_over_several_and_none_is_lost(slides):
    points = [f"Point {n} says enough to take most of a line of the slide" for n in range(20)]
    rows = [[f"Part {n}", str(n), ""] for n in range(20)]
    table = "Name | Count | Remark\n--|--|--\n" + "\n".join(" | ".join(r[:2]) for r in rows)
    made = slides("## Points\n- " + "\n- ".join(points) + f"\n## Parts\n{table}")
    listed = [slide for slide in made if slide.shapes.title.text.startswith("Points (")]
    assert len(listed) > 1
    assert [text for slide in listed for text in texts(slide)] == points
    tables = [cells(slide) for slide in made[len(listed) :]]
    assert {tuple(table[0]) for table in tables} == {("Name", "Count", "Remark")}
    assert [row for table in tables for row in table[1:]] == rows


def test_names_in_a_chart_stay_text_and_its_numbers_are_numbers(slides):
    [slide] = slides(
        "## A\nChart: bar\n| x | =B1 |\n| =1+1 | $1,200.50 |\n| {=A1} | -$3 |\n| c | |"
    )
    [chart] = (shape.chart for shape in slide.shapes if getattr(shape, "has_chart", False))
    assert chart.plots[0].series[0].values == (1200.5, -3, None)
    sheet = openpyxl.load_workbook(io.BytesIO(chart.part.chart_workbook.xlsx_part.blob)).active
    kept = [(sheet[at].value, sheet[at].data_type) for at in ("B1", "A2", "A3")]
    assert kept == [("=B1", "s"), ("=1+1", "s"), ("{=A1}", "s")]


def test_markup_in_text_stays_text_and_a_picture_keeps_its_shape(slides, tmp_path):
    Image.new("RGB", (300, 100)).save(tmp_path / "my photo.webp")
    [slide] = slides("## R&D <b>\n- a < b & </a:t>\n\n![A roof](my photo.webp)")
    assert (slide.shapes.title.text, texts(slide)) == ("R&D <b>", ["a < b & </a:t>"])
    [picture] = (shape for shape in slide.shapes if hasattr(shape, "image"))
    assert picture.width / picture.height == pytest.approx(3)


def test_a_potx_with_one_layout_serves_for_every_kind_of_slide(slides, tmp_path):
    template = Presentation()
    for layout in [one for one in template.slide_layouts if one.name != "Title and Content"]:
        template.slide_layouts.remove(layout)
    template.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "own.potx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"ml.presentation.main", b"ml.template.main"))
    made = slides("# Cover\nBelow\n## Both\n### A\n- a\n### B\n- b", tmp_path / "own.potx")
    assert [texts(slide) for slide in made] == [["Below"], ["A", "a", "B", "b"]]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("", "no headings"),
        ("## A".encode("utf-16"), "not UTF-8"),
        ("## A\n|a|b|\n|-|-|\n|1|2|3|", "Line 4: this row has 3 cells"),
        ("## A\nChart: pie", "Line 2: `Chart:` needs a Markdown table"),
        ("## A\nChart: radar\n|a|b|\n|x|1|", "no kind of chart"),
        ("## A\nChart: bar\n|a|b|\n|x|1,5|", 'Line 4: a chart cannot use "1,5"'),
        ("## A\nChart: bar\n|a|b|\n|x|1.2M|\n|y|900k|", "Line 5: .* different units"),
        ("## A\nChart: bar\n|a|b|\n|x|950|\n|y|1.200|", 'Line 5: is the point in "1.200"'),
        ("## A\nChart: bar\n|a|b|\n|x|1½|", 'cannot use "1½"'),
        ("## A\nChart: pie\n|a|b|\n|x|5|\n|y|-3|", 'Line 5: .* cannot show "-3"'),
        ("## A\nChart: 100% stacked\n|a|b|\n|x|1|", "no kind of chart"),
        ("## A\n|a|b|\n|x|![logo](logo.png)|", "Line 3: .* cannot hold an image"),
        ("## A\n<!-- open\n- b", "Line 2: this comment is never closed"),
        ("## A\n![x](gone.png)", "no image gone.png"),
        ("## A\n![x](talk.md)", "not a PNG"),
        ("## A\n```python\nx = 1\n## B", "Line 2: this code block is never closed"),
        ("## A\n- b\n" * 101, "limit is 100"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_drawn_is_refused_with_its_cause(slides, written, cause):
    with pytest.raises(Refusal, match=cause):
        slides(written)


def test_somebody_s_own_deck_is_not_overwritten(slides, tmp_path):
    Presentation().save(own := tmp_path / "talk.pptx")
    before = own.read_bytes()
    with pytest.raises(Refusal, match="would be lost"):
        slides("## A\n- b", own)
    assert own.read_bytes() == before


def test_a_deck_is_made_again_unless_it_has_been_edited(slides, tmp_path):
    slides(SOLAR)
    slides("## A\n- b")
    edited = Presentation(path := tmp_path / "talk.pptx")
    edited.slides[0].shapes.title.text = "Edited"
    edited.save(path)
    with pytest.raises(Refusal, match="would be lost"):
        slides("## A\n- c")
    assert Presentation(path).slides[0].shapes.title.text == "Edited"


def test_a_diagram_loses_neither_an_edit_nor_a_label(tmp_path):
    (source := tmp_path / "a.dot").write_text('digraph { a -> b [headlabel="many"] }')
    with pytest.raises(Refusal, match='Put "many" in the label'):
        diagram.make(source)
    source.write_text("digraph { Café -> b }")
    diagram.make(source)
    made = diagram.make(source)
    made.write_text(made.read_text().replace("Café", "Bar"))
    with pytest.raises(Refusal, match="would be lost"):
        diagram.make(source)


def test_signs_years_and_sources_are_not_taken_for_markup(slides):
    points = ["> 50% agree", "- 3 degrees", "# of users", "2024.", "2*3*4 cm"]
    rest = ["2025. A good year", "[1]: example.org"]
    [slide] = slides("## A\n- " + "\n- ".join(points) + "\n\n" + "\n\n".join(rest))
    assert texts(slide) == points + rest


@pytest.mark.parametrize(
    ("written", "shown", "notes"),
    [
        ("- a <!-- quietly -->\n<!-- too --> - b", ["a", "b"], "quietly\ntoo"),
        ("- a\n<!--\n## Left out\n- b\n-->", ["a"], "## Left out\n- b"),
        ("- `<!-- a -->`\n```\n<!-- b\n```", ["<!-- a -->", "<!-- b"], ""),
        ("- Notes: bring pens\n- b", ["b"], "bring pens"),
        ("- a\nNotes: [it](https://example.org)", ["a"], "it (https://example.org)"),
        ("- a\n### Notes\n- b", ["a"], "- b"),
    ],
)
def test_notes_are_kept_whole_and_apart_from_what_is_shown(written, shown, notes):
    first, second = outline.parse(f"## A\n{written}\n## Notes: what we heard\n- c")
    assert ([paragraph.text for paragraph in first.text], first.notes) == (shown, notes)
    assert second.title == "Notes: what we heard"


def table_of(name, rows=2):
    return f"| {name} | Cost |\n|---|---|\n" + "| Part | 1 |\n" * rows


def in_reading_order(slide):
    """The texts of a slide's body, with a table or a chart by its first name."""
    for shape in sorted(slide.shapes, key=lambda shape: (shape.top, shape.left)):
        if getattr(shape, "has_table", False):
            yield shape.table.cell(0, 0).text
        elif getattr(shape, "has_chart", False):
            yield "Chart"
        elif hasattr(shape, "image"):
            yield "Picture"
        elif shape in ooxml.placeholders_of(slide, *ooxml.BODIES):
            yield from shape.text_frame.text.split("\n")


@pytest.mark.parametrize(
    ("written", "pages"),
    [
        (f"Intro\n{table_of('A')}### Sub\n{table_of('B')}", ["Intro A Sub B"]),
        (f"Intro\n{table_of('A', 7)}### Sub\n{table_of('B', 7)}", ["Intro A", "Sub B"]),
        (f"{table_of('A')}\nAfter", ["A After"]),
        (f"{table_of('A', 8)}\nNext\n{table_of('B', 8)}", ["A", "Next B"]),
        (f"{table_of('A', 14)}\nAfter", ["A", "A", "After"]),
        (f"Intro\n![x](x.png)\nBelow\n{table_of('A', 6)}", ["Intro Picture", "Below A"]),
        (f"**One**\n\nChart: bar\n{table_of('A')}\n**Two**\n\n- b", ["One Chart", "Two b"]),
        (f"### One\n- a\n- b\n- c\n### Two\n{table_of('A', 3)}", ["One a b c Two A"]),
    ],
    ids=["fits", "too tall", "text last", "text between", "long table", "picture", "chart", "last"],
)
def test_a_slide_keeps_the_order_of_its_outline(slides, tmp_path, written, pages):
    Image.new("RGB", (300, 100)).save(tmp_path / "x.png")
    assert [" ".join(in_reading_order(slide)) for slide in slides(f"## T\n{written}")] == pages


def test_an_image_below_the_notes_is_on_the_slide():
    [slide] = outline.parse("## A\nNotes: b\n\n![c](d.png)")
    assert (slide.notes, slide.visuals) == ("b", [("d.png", "c")])


@pytest.mark.parametrize(
    ("number", "shown"), [("0.00002", "0.00000"), ("2024", "0"), ("1,200.5", "#,##0.0")]
)
def test_a_chart_shows_its_title_and_its_numbers_as_written(slides, number, shown):
    [slide] = slides(f"## A\nChart: line: Bar sales\n|a|b|\n|x|{number}|")
    [chart] = (shape.chart for shape in slide.shapes if getattr(shape, "has_chart", False))
    assert (chart.chart_type.name, chart.chart_title.text_frame.text) == ("LINE", "Bar sales")
    assert chart.value_axis.tick_labels.number_format == shown


def test_a_long_number_keeps_its_digits_in_a_sheet(tmp_path):
    sheets.add_sheet(book := sheets.workbook(), "A", [["Parcel"], [12345678901234567891]])
    book.save(tmp_path / "a.xlsx")
    assert openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"].value == "12345678901234567891"
