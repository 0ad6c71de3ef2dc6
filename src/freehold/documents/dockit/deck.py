"""An outline as a presentation. Everything goes into the placeholders of its template."""

import hashlib
import io
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from PIL import Image as Pictures
from PIL import ImageOps

from . import charts, outline, templates
from .basics import Box, Refusal, quoted, source_of
from .ooxml import TITLES, box_of, emus, family_of, find, holders, move, remove
from .outline import MAX_SLIDES, Slide, Table, Visual
from .prose import Image, Paragraph
from .tables import Grid
from .typeset import Setter

_GAP = 28

Content = list[Paragraph] | Visual
#: A placeholder of the layout, and the room that it is given.
Slot = tuple[Any, Box]


def make(source: Path, shade: str, template: str, remarks: list[str]) -> Path:
    if source.suffix.lower() in (".pptx", ".potx"):
        raise Refusal(f"{source} is a deck. Give the path of a Markdown outline.")
    slides, target = outline.parse(source_of(source)), source.with_suffix(".pptx")
    if target.exists() and templates.opened(target).core_properties.identifier != _mark(target):
        raise Refusal(
            f"{target} was changed, or not made from an outline, and would be lost. "
            f"Rename it or {source}."
        )
    deck = templates.start(template, shade, remarks)
    builder = _Builder(deck, source.parent, slides[0].title if slides[0].kind == "cover" else "")
    for slide in slides:
        before = len(deck.slides)
        builder.add(slide)
        if (count := len(deck.slides) - before) > 1:
            remarks.append(f"{quoted(slide.title)} was too much for one slide, and takes {count}.")
    about = deck.core_properties
    about.title = slides[0].title[:255]
    about.author = about.last_modified_by = about.comments = ""
    about.created = about.modified = datetime.now(UTC)
    deck.save(draft := target.with_name(f".{target.name}"))
    about.identifier = _mark(draft)
    deck.save(draft)
    return draft.replace(target)


def _mark(path: Path) -> str:
    """It changes with anything but the properties, in which it is kept."""
    with ZipFile(path) as packed:
        parts = sorted((part.filename, part.CRC) for part in packed.infolist())
    content = [part for part in parts if part[0] != "docProps/core.xml"]
    return f"dockit-{hashlib.sha256(repr(content).encode()).hexdigest()}"


class _Builder:
    def __init__(self, deck: Any, folder: Path, footer: str) -> None:
        self._deck, self._folder, self._footer = deck, folder, footer
        self._layouts = templates.layouts_of(deck)

    def add(self, slide: Slide) -> None:
        if slide.kind != "content":
            layout = self._layouts[slide.kind]
            slots = [(holder, box_of(holder)) for holder in templates.bodies(layout)[:1]]
            if slots or not slide.text:
                text = [replace(paragraph, kind="plain") for paragraph in slide.text]
                return self._pages(slide, layout, slots, [text] * len(slots))
        contents: list[Content] = [*_columns(slide), *slide.visuals]
        for at in range(0, len(contents), 2):
            self._pages(slide, *self._arrange(contents[at : at + 2]), contents[at : at + 2])
            slide = replace(slide, notes="")
        return None

    def _arrange(self, contents: list[Content]) -> tuple[Any, list[Slot]]:
        layout = self._layouts["content"]
        box = box_of(body := templates.bodies(layout)[0])
        if len(contents) == 1:
            return layout, [(body, box)]
        (first, second), other = contents, None
        if pair := self._layouts.get("pair"):
            layout, (body, other) = pair, sorted(templates.bodies(pair), key=box_of)
        if isinstance(first, list) and not isinstance(second, list):
            table = isinstance(second, Table) and second.chart is None
            height = Setter(layout, body, box).height(first, 1) + 8
            if height < box.height * (0.4 if table else 0.16):
                below = box._replace(top=box.top + height + 6)
                return layout, [(body, box._replace(bottom=box.top + height)), (other, below)]
            cut = box.left + box.width * 0.38
        elif pair:
            return layout, [(body, box_of(body)), (other, box_of(other))]
        else:
            cut = box.centre[0]
        left, right = box._replace(right=cut - _GAP / 2), box._replace(left=cut + _GAP / 2)
        return layout, [(body, left), (other, right)]

    def _pages(self, slide: Slide, layout: Any, slots: list[Slot], given: list[Content]) -> None:
        parts = [self._split(layout, *pair) for pair in zip(slots, given, strict=True)]
        pages = list(zip_longest(*parts)) or [()]
        if len(self._deck.slides) + len(pages) > MAX_SLIDES:
            raise Refusal(f"Line {slide.line}: the deck passes its limit of {MAX_SLIDES} slides.")
        for number, contents in enumerate(pages, 1):
            made = self._deck.slides.add_slide(layout)
            title = slide.title + f" ({number}/{len(pages)})" * (len(pages) > 1)
            head = holders(layout, *TITLES)[0]
            Setter(layout, head, box_of(head)).write(_twin(made, head), [Paragraph.of(title)])
            for slot, content, whole, every in zip(slots, contents, given, parts, strict=True):
                if content:
                    self._put(made, slot, content, whole, len(every) > 1)
            for holder in list(made.placeholders):
                if holder.has_text_frame and not holder.text_frame.text:
                    remove(holder.element)
            if slide.kind == "content":
                self._foot(made)
            if slide.notes and number == 1:
                made.notes_slide.notes_text_frame.text = slide.notes

    def _split(self, layout: Any, slot: Slot, content: Content) -> list[Any]:
        if isinstance(content, list):
            return Setter(layout, slot[0] or templates.bodies(layout)[0], slot[1]).pages(content)
        if isinstance(content, Table) and content.chart is None:
            return Grid(content, family_of(layout.slide_master), slot[1]).pages()
        return [content]

    def _put(self, made: Any, slot: Slot, content: Content, whole: Content, split: bool) -> None:
        (source, box), layout = slot, made.slide_layout
        holder = source and _twin(made, source)
        if isinstance(content, list):
            if holder is None:  # The template has no layout with two columns.
                source = templates.bodies(layout)[0]
                made.shapes.clone_placeholder(source)
                holder = made.shapes[-1]
            if box != box_of(source):
                move(holder, box)
            setter = Setter(layout, source, box)
            return setter.write(holder, content, setter.split_scale if split else None)
        if isinstance(content, Image):
            shape = self._picture(made, content, box)
        elif content.chart is not None:
            shape = charts.draw(made, content, box)
        else:
            assert isinstance(whole, Table)
            shape = Grid(whole, family_of(layout.slide_master), box).draw(made, content.rows)
        for mark in find(holder.element, "*/p:nvPr/p:ph[not(@type)]") if holder else []:
            find(shape.element, "*/p:nvPr")[0].insert(0, deepcopy(mark))
            remove(holder.element)
        return None

    def _picture(self, made: Any, image: Image, box: Box) -> Any:
        paths = (self._folder / image.path, Path(image.path))
        if (path := next(filter(Path.is_file, paths), None)) is None:
            raise Refusal(
                f"There is no image {image.path[:200]} in the workspace. Put it there, or take it "
                "out of the outline. Nothing is downloaded."
            )
        try:
            with Pictures.open(path) as opened:
                upright, kind = ImageOps.exif_transpose(opened), opened.format
                upright.thumbnail((2560, 2560))
                if kind == "JPEG":
                    upright.convert("RGB").save(content := io.BytesIO(), kind, quality=92)
                else:
                    upright.convert("RGBA").save(content := io.BytesIO(), "PNG")
        except (OSError, Pictures.DecompressionBombError) as error:
            raise Refusal(f"{path} is damaged, huge, or not a PNG, JPEG, GIF or WebP.") from error
        scale = min(box.width / upright.width, box.height / upright.height) / 2
        (x, y), across, down = box.centre, upright.width * scale, upright.height * scale
        shape = made.shapes.add_picture(
            content, *emus(Box(x - across, y - down, x + across, y + down))
        )
        find(shape.element, "*/p:cNvPr")[0].set("descr", image.description)
        return shape

    def _foot(self, made: Any) -> None:
        """A slide shows the number and footer of its layout only if it has its own copies."""
        for source in holders(made.slide_layout, "ftr", "sldNum"):
            copy = deepcopy(source.element)
            find(copy, "*/p:cNvPr")[0].set("id", str(1000 + len(made.shapes)))
            find(made.element, "//p:spTree")[0].append(copy)
        for footer in holders(made, "ftr"):
            # LibreOffice styles a footer as its layout says only if it has a position of its own.
            move(footer, box_of(footer))
            if not footer.text_frame.text and len(self._footer) < 60:
                footer.text_frame.text = self._footer


def _twin(slide: Any, holder: Any) -> Any:
    return slide.placeholders[holder.placeholder_format.idx]


def _columns(slide: Slide) -> list[list[Paragraph]]:
    """Text under exactly two subheadings is a comparison."""
    leads = [at for at, paragraph in enumerate(slide.text) if paragraph.kind == "lead"]
    if not slide.visuals and len(leads) == 2 and 0 == leads[0] < leads[1] - 1 < len(slide.text) - 2:
        return [slide.text[: leads[1]], slide.text[leads[1] :]]
    return [slide.text] * bool(slide.text)
