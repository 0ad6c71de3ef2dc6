"""Render a document as pictures of its pages, and report the problems on them."""

import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import check_office, fonts, office, pages
from .basics import Refusal, existing

MAX_CHECKED = 200

_KINDS = (".pptx", ".docx", ".xlsx", ".pdf", ".drawio")
_CELL_ERROR = re.compile(r"#(?:DIV/0!|REF!|NAME\?|VALUE!|NUM!|N/A)|Err:\d{3}")


@dataclass
class Report:
    file: str
    pages: int = 0
    pictures: list[str] = field(default_factory=list)
    overviews: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def render(path: Path, first: int = 1, count: int = MAX_CHECKED, overview: bool = False) -> Report:
    if (kind := existing(path).suffix.lower()) not in _KINDS:
        raise Refusal(f"{path} cannot be rendered. The kinds are {', '.join(_KINDS)}.")
    report = Report(str(path))
    with tempfile.TemporaryDirectory() as scratch:
        pdf_path = path if kind == ".pdf" else Path(scratch, "pages.pdf")
        slides = _make_pdf(path, pdf_path, report)
        pdf = pages.opened(pdf_path)
        report.pages = len(pdf)
        if not 1 <= first <= len(pdf):
            raise Refusal(f"{path} has {len(pdf)} page(s), so there is no page {first}.")
        if kind != ".drawio":
            _check(pdf, kind, slides, report)
        (folder := path.with_name(f"{path.name}.pages")).mkdir(exist_ok=True)
        for old in folder.glob("*.png"):
            if re.fullmatch(r"(overview-)?\d+", old.stem):
                old.unlink()
        for number in range(first, min(first + count, len(pdf) + 1)):
            pages.picture(pdf[number - 1]).save(picture := folder / f"{number}.png")
            report.pictures.append(str(picture))
        report.overviews = [*map(str, pages.overviews(pdf, folder))] if overview else []
    report.problems = [*dict.fromkeys(report.problems)][:500]
    return report


def _make_pdf(path: Path, pdf_path: Path, report: Report) -> list[Any]:
    """Check the source and make a PDF of it. Return its slides, if it is a presentation."""
    kind, slides = path.suffix.lower(), []
    if kind == ".drawio":
        from .diagrams import sketch

        sketch.draw(path, pdf_path, report.problems, report.remarks)
    elif kind == ".pptx":
        from .slides import check_slides, templates

        slides = list(templates.opened(path).slides)
        families = (name for slide in slides for name in check_slides.families(slide))
        report.problems += fonts.problems(families, "".join(map(check_slides.text_of, slides)))
    elif kind != ".pdf":
        report.problems += (check_office.of_docx if kind == ".docx" else check_office.of_xlsx)(path)
    if kind not in (".pdf", ".drawio"):
        office.convert(path, pdf_path)
    return slides


def _check(pdf: Any, kind: str, slides: list[Any], report: Report) -> None:
    if len(pdf) > MAX_CHECKED:
        report.remarks.append(f"Only the first {MAX_CHECKED} pages were checked.")
    left_out: set[str] = set()
    for at in range(min(len(pdf), MAX_CHECKED)):
        page = pages.PdfPage(pdf[at])
        if at < len(slides):
            from .slides import check_slides

            found = list(check_slides.problems(slides[at], page))
        elif kind == ".xlsx":  # Its cells clip their text, which the PDF still holds whole.
            found = [f"a formula gives {e}. Correct it." for e in _CELL_ERROR.findall(page.text)]
            if "###" in page.text:
                found.append("a number shows as ###. Widen its column.")
        else:
            found = list(page.problems())
        if kind == ".pdf":
            left_out |= page.fonts_left_out()
        report.problems += [f"{'Slide' if slides else 'Page'} {at + 1}: {one}" for one in found]
    report.problems += [f"The font {name} is missing from the PDF. Embed it." for name in left_out]
