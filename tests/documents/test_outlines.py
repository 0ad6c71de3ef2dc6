"""Outlines as they are really written. These read the deck's file, and render nothing."""

import io
import zipfile
from pathlib import Path

import openpyxl
import pytest
from PIL import Image
from pptx import Presentation

from freehold.documents.dockit import deck, ooxml, outline
from freehold.documents.dockit.basics import Refusal, source_of

SOLAR = Path(__file__).with_name("solar.md").read_text()


@pytest.fixture
def slides(tmp_path):
    def slides(text, template="", shade="auto"):
        (tmp_path / "talk.md").write_bytes(text if isinstance(text, bytes) else text.encode())
        made = deck.make(tmp_path / "talk.md", shade, str(template), [])
        return list(Presentation(made).slides)

    return slides


def texts(slide):
    bodies = ooxml.holders(slide, *ooxml.BODIES)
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
