"""The toolchain as people get it: through an agent, in the sandbox, with real LibreOffice."""

import asyncio
import base64
import io
import re
import zlib
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import docx
import openpyxl
import pytest
from PIL import Image, ImageDraw
from pptx import Presentation
from pptx.util import Pt
from reportlab.pdfgen.canvas import Canvas

from freehold.accounts import groups
from freehold.documents.toolchain import Toolchain
from freehold.errors import TooLarge
from freehold.settings import SandboxSettings
from freehold.settings.abilities import DocumentSettings
from freehold.workspace.sandbox import Sandbox
from tests.documents.brand import FAMILY, write_pack
from tests.support.model import shell, use

pytestmark = pytest.mark.xdist_group("documents")

SOLAR = Path(__file__).with_name("solar.md").read_text()
SKILLS = {"docx", "drawio", "ocr", "pdf", "plots", "pptx", "xlsx"}
CLEAN = "No overflow, overlap or missing font was found."
TOOLS = "deck, render, shell, write_file, edit_file, skill"


@pytest.fixture(scope="module")
def freehold(install_for_module):
    freehold = install_for_module("")
    freehold.write("agents/maker.md", f"---\ntools: [{TOOLS}]\n---\nMake documents.")
    write_pack(freehold.home / "assets/harbour")
    freehold.start()
    with freehold.transaction() as tx:
        groups.put(tx, "makers", ["documents"])
        groups.put(tx, "brand", ["assets:harbour"])
    return freehold


class Chat:
    def __init__(self, freehold, model, *held):
        self.user, self._model = freehold.user("members", *held), model
        self.id = self.user.chat(agent="maker")
        self.folder = freehold.home / "workspaces" / self.id
        self.folder.mkdir(parents=True, exist_ok=True)

    def do(self, *replies):
        self.script = self._model.script(*replies, "Done.")
        assert self.user.ask(self.script, self.id)["answer"] == "Done."
        return self.script.results[-len(replies) :]

    def example(self, skill):
        text = self.user.read(f"/api/skills/{skill}")["text"]
        return shell("set -e\n" + re.search(r"```bash\n(.*?)```", text, re.DOTALL)[1], wait=250)

    def download(self, result):
        return self.user.get(re.search(r"\]\((/api/files/\S+)\)", result)[1]).content

    @property
    def pictures(self):
        found = re.findall(r"data:image/png;base64,([\w+/=]+)", str(self.script.requests[-1]))
        return [Image.open(io.BytesIO(base64.b64decode(one))) for one in found]


@pytest.fixture
def chat(freehold, model):
    return Chat(freehold, model, "makers")


def test_a_branded_deck_is_made_in_both_themes_revised_and_downloaded(freehold, model):
    chat = Chat(freehold, model, "makers", "brand")
    _, light, _, dark = chat.do(
        use("write_file", path="solar.md", content=SOLAR),
        use("deck", path="solar.md", template="harbour", theme="light"),
        use("edit_file", path="solar.md", old="Summer carried", new="July carried"),
        use("deck", path="solar.md", template="harbour", theme="dark"),
    )
    assert "Brand packs: harbour." in chat.script.requests[0]["messages"][0]["content"]
    assert CLEAN in light
    assert CLEAN in dark
    # A corner of the second slide.
    grounds = [picture.convert("L").getpixel((1040, 20)) for picture in chat.pictures]
    assert [ground > 128 for ground in grounds] == [True, False]

    first, revised = (
        list(Presentation(io.BytesIO(chat.download(r))).slides) for r in (light, dark)
    )
    assert first[2].shapes.title.text == "Summer carried the year"
    assert revised[2].shapes.title.text == "July carried the year"
    assert len(revised) == 9
    assert all(shape.is_placeholder for slide in revised for shape in slide.shapes)
    assert "48,200 kWh generated" in revised[1].placeholders[1].text_frame.text
    assert revised[1].notes_slide.notes_text_frame.text.startswith("Lead with the saving.")
    assert revised[2].placeholders[1].chart.series[1].values == (6800, 16900, 17700, 6800)
    assert revised[5].placeholders[2].table.cell(1, 1).text == "€27,000"

    [seen] = chat.do(
        shell(f"fc-match '{FAMILY}' file; touch /assets/harbour/x /toolchain/dockit/x")
    )
    assert "/assets/harbour/fonts/Regular.ttf" in seen
    assert seen.count("Read-only file system") == 2


def test_without_its_grant_a_pack_is_not_there(chat, freehold):
    (chat.folder / "a.md").write_text("# A")
    seen, named, by_path = chat.do(
        shell(f"ls /assets {freehold.home}/assets; fc-list | grep -c Harbour"),
        use("deck", path="a.md", template="harbour"),
        use("deck", path="a.md", template="/assets/harbour/template.pptx"),
    )
    assert seen.count("No such file") == 2
    assert "\n0\n" in seen
    assert "one of your packs (none)" in named
    assert "There is no file" in by_path
    assert "harbour" not in chat.script.requests[0]["messages"][0]["content"]


def test_without_its_grant_the_toolchain_is_not_there(chat, freehold, model):
    assert {skill["name"] for skill in chat.user.read("/api/skills")["items"]} == SKILLS
    other = Chat(freehold, model)
    assert other.user.read("/api/skills")["items"] == []
    seen, refused = other.do(shell("ls /toolchain /etc/libreoffice"), use("deck", path="a.md"))
    assert seen.count("No such file") == 2
    assert refused.startswith("Denied by policy")
    assert "deck" not in str(other.script.requests[0]["tools"])


def test_the_examples_of_the_skills_run(chat):
    scan = Image.new("RGB", (700, 120), "white")
    ImageDraw.Draw(scan).text((20, 30), "Invoice total 4821", "black", font_size=48)
    scan.save(chat.folder / "scan.png")
    results = dict(zip(sorted(SKILLS), chat.do(*map(chat.example, sorted(SKILLS))), strict=True))
    assert [result for result in results.values() if not result.endswith("[exit code 0]")] == []
    assert "Invoice total 4821" in " ".join(results["ocr"].split())
    assert "3 page(s)" in results["pptx"]
    assert "No problems found." in results["pptx"]
    assert "cylinder: database" in results["drawio"]
    with Image.open(chat.folder / "plot.png") as plot:
        assert plot.size == (1280, 720)
    sheet = openpyxl.load_workbook(chat.folder / "budget.xlsx").active
    assert (sheet["A3"].value, sheet["A3"].data_type, sheet["D3"].data_type) == (
        "=Brushes",
        "s",
        "f",
    )
    cells = list(ElementTree.parse(chat.folder / "orders.drawio").iter("mxCell"))
    names = {cell.get("id"): cell.get("value") for cell in cells}
    joined = {(names[c.get("source")], names[c.get("target")]) for c in cells if c.get("edge")}
    assert {("Buyer", "Web site"), ("In stock?", "Orders")} < joined
    assert [names[c.get("parent")] for c in cells if c.get("value") == "Orders"] == ["Shop"]

    made = ("report.docx", "budget.xlsx", "notice.pdf", "orders.drawio")
    rendered = chat.do(*(use("render", path=path) for path in made))
    assert [result for result in rendered if CLEAN not in result] == []
    assert len(chat.pictures) == len(made)


def test_faults_on_slides_are_named_with_their_slide(chat):
    deck = Presentation()

    def put(slide, text, *box):
        frame = slide.shapes.add_textbox(*map(Pt, box)).text_frame
        frame.text, frame.word_wrap, frame.auto_size = text, True, None
        frame.paragraphs[0].runs[0].font.name = "Arial"
        return frame.paragraphs[0].runs[0]

    fine, full, crowded, off = (deck.slides.add_slide(deck.slide_layouts[6]) for _ in range(4))
    fine.element.set("show", "0")
    put(fine, "All is well", 50, 50, 300, 50).font.name = FAMILY
    put(full, "Far too many words. " * 10, 50, 50, 200, 40)
    put(crowded, "First of two", 50, 50, 300, 50)
    put(crowded, "Second of two", 60, 52, 300, 50)
    put(off, "Down and down it goes. " * 20, 50, 480, 200, 50)
    deck.save(chat.folder / "bad.pptx")
    [result] = chat.do(use("render", path="bad.pptx", page=4))
    assert f"The font {FAMILY} is missing" in result
    assert re.search(r'Slide 2: the text "Far too many.* overflows its box', result)
    assert 'Slide 3: the text "First of two" overlaps the text "Second of two"' in result
    assert re.search(r'Slide 4: the text "Down and.* runs off the slide', result)
    assert "Slide 1" not in result
    assert len(chat.pictures) == 1


def test_faults_in_other_files_are_named(chat):
    word = docx.Document()
    word.add_paragraph().add_run("Hello").font.name = "No Such Face"
    word.save(chat.folder / "bad.docx")
    book = openpyxl.Workbook()
    book.active.append(["A name that is too long for it", "=1/0", 123456789012.5])
    book.active["C1"].number_format = "#,##0.00"
    book.save(chat.folder / "bad.xlsx")
    canvas = Canvas(str(chat.folder / "bad.pdf"))
    canvas.showPage()
    for x, y, text in (
        (50, 700, "One line"),
        (55, 702, "Another line"),
        (560, 400, "Over the edge"),
    ):
        canvas.drawString(x, y, text)
    canvas.save()
    box = (
        '<mxCell id="{}" value="{}" vertex="1"><mxGeometry x="{}" width="60" height="30"/></mxCell>'
    )
    edge = '<mxCell id="e" edge="1" source="a" target="gone"><mxGeometry relative="1"/></mxCell>'
    cells = box.format("a", "A label that is too wide", 0) + box.format("b", "B", 30) + edge
    packed = zlib.compress(quote(f"<mxGraphModel><root>{cells}</root></mxGraphModel>").encode())
    page = base64.b64encode(packed[2:-4]).decode()
    (chat.folder / "bad.drawio").write_text(f"<mxfile><diagram>{page}</diagram></mxfile>")
    (chat.folder / "fake.pptx").write_text("Not a deck")
    expected = {
        "bad.docx": ["The font No Such Face is missing"],
        "bad.xlsx": ["A1: .* is cut short", "Page 1: a formula gives #DIV/0!", "shows as ###"],
        "bad.pdf": ["Page 2: .* overlaps", 'Page 2: "Over the.* runs off the page'],
        "bad.drawio": ["overflows its shape", 'overlaps "B"', "connector e has a loose end"],
        "fake.pptx": ["fake.pptx is not a .pptx file"],
        "gone.pdf": ["There is no file gone.pdf"],
    }
    results = chat.do(*(use("render", path=path) for path in expected))
    for result, faults in zip(results, expected.values(), strict=True):
        assert [fault for fault in faults if not re.search(fault, result)] == [], result


def test_work_past_its_time_is_ended(tmp_path):
    async def check():
        await (sandbox := Sandbox(tmp_path, SandboxSettings())).probe()
        await Toolchain(tmp_path, DocumentSettings(seconds=0.01), sandbox).check()

    with pytest.raises(TooLarge, match=r"documents\.seconds"):
        asyncio.run(check())
