"""Build a presentation from an outline, using the placeholders of its template."""

import hashlib
import io
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from PIL import Image as Pictures
from PIL import ImageOps

from ..basics import Box, Refusal, quoted, source_of
from ..ooxml import TITLES, box_of, emus, family_of, find, move, placeholders_of, remove
from . import charts, outline, templates
from .arrange import Arrangement, Arranger, Content, Slot, parts_of
from .outline import MAX_SLIDES, Slide, Table
from .prose import Image, Paragraph
from .tables import Grid
from .typeset import Typesetter


def make(source: Path, shade: str, template: str, remarks: list[str]) -> Path:
    if source.suffix.lower() in (".pptx", ".potx"):
        raise Refusal(f"{source} is a deck. Give the path of a Markdown outline.")
    slides, target = outline.parse(source_of(source)), source.with_suffix(".pptx")
    if target.exists() and not _is_untouched(target):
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
    properties = deck.core_properties
    properties.title = slides[0].title[:255]
    properties.author = properties.last_modified_by = properties.comments = ""
    properties.created = properties.modified = datetime.now(UTC)
    deck.save(draft := target.with_name(f".{target.name}"))
    properties.identifier = _content_digest(draft)
    deck.save(draft)
    return draft.replace(target)


def _is_untouched(path: Path) -> bool:
    return bool(templates.opened(path).core_properties.identifier == _content_digest(path))


def _content_digest(path: Path) -> str:
    """Return a digest of the whole deck except its properties, where the digest is stored."""
    with ZipFile(path) as packed:
        parts = sorted((part.filename, part.CRC) for part in packed.infolist())
    content = [part for part in parts if part[0] != "docProps/core.xml"]
    return f"dockit-{hashlib.sha256(repr(content).encode()).hexdigest()}"


class _Builder:
    def __init__(self, deck: Any, folder: Path, footer: str) -> None:
        self._deck, self._folder, self._footer = deck, folder, footer
        self._layouts = templates.layouts_of(deck)
        self._arranger = Arranger(self._layouts)

    def add(self, slide: Slide) -> None:
        parts_by_slide = [parts for page in self._pages(slide) for parts in _slides_of(page)]
        count = len(parts_by_slide)
        if len(self._deck.slides) + count > MAX_SLIDES:
            raise Refusal(f"Line {slide.line}: the deck passes its limit of {MAX_SLIDES} slides.")
        for number, (layout, pieces) in enumerate(parts_by_slide, 1):
            made = self._deck.slides.add_slide(layout)
            title = f"{slide.title} ({number}/{count})" if count > 1 else slide.title
            head = placeholders_of(layout, *TITLES)[0]
            setter = Typesetter(layout, head, box_of(head))
            setter.write(_placeholder_on(made, head), [Paragraph.of(title)])
            for slot, content, split in pieces:
                self._put(made, slot, content, split)
            for holder in list(made.placeholders):
                if holder.has_text_frame and not holder.text_frame.text:
                    remove(holder.element)
            if slide.kind == "content":
                self._add_footer(made)
            if slide.notes and number == 1:
                made.notes_slide.notes_text_frame.text = slide.notes

    def _pages(self, slide: Slide) -> list[Arrangement]:
        if slide.kind != "content":
            layout = self._layouts[slide.kind]
            text = [replace(paragraph, kind="plain") for paragraph in slide.text]
            slots = [Slot(holder, box_of(holder), text) for holder in templates.bodies(layout)[:1]]
            if slots or not text:
                return [Arrangement(layout, slots)]
        return self._arranger.pages(slide)

    def _put(self, made: Any, slot: Slot, content: Content, split: bool) -> None:
        (source, box, whole), layout = slot, made.slide_layout
        holder = source and _placeholder_on(made, source)
        if isinstance(content, list):
            if holder is None:  # The layout has no placeholder left for it.
                source = templates.bodies(layout)[0]
                made.shapes.clone_placeholder(source)
                holder = made.shapes[-1]
            # Screen readers follow the order of the shapes.
            holder.element.getparent().append(holder.element)
            if box != box_of(source):
                move(holder, box)
            setter = Typesetter(layout, source, box)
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
        placed = Box(x - across, y - down, x + across, y + down)
        shape = made.shapes.add_picture(content, *emus(placed))
        find(shape.element, "*/p:cNvPr")[0].set("descr", image.description)
        return shape

    def _add_footer(self, made: Any) -> None:
        """Copy the layout's footer and number to a slide, which shows only its own copies."""
        for source in placeholders_of(made.slide_layout, "ftr", "sldNum"):
            copy = deepcopy(source.element)
            find(copy, "*/p:cNvPr")[0].set("id", str(1000 + len(made.shapes)))
            find(made.element, "//p:spTree")[0].append(copy)
        for footer in placeholders_of(made, "ftr"):
            # LibreOffice styles a footer as its layout says only if it has a position of its own.
            move(footer, box_of(footer))
            if not footer.text_frame.text and len(self._footer) < 60:
                footer.text_frame.text = self._footer


def _placeholder_on(slide: Any, holder: Any) -> Any:
    return slide.placeholders[holder.placeholder_format.idx]


def _slides_of(page: Arrangement) -> Iterator[tuple[Any, list[tuple[Slot, Content, bool]]]]:
    """Yield each slide of a page, with each slot's part and whether its content was split."""
    parts = [parts_of(page.layout, slot) for slot in page.slots]
    for contents in list(zip_longest(*parts)) or [()]:
        pieces = zip(page.slots, contents, parts, strict=True)
        yield page.layout, [(slot, part, len(every) > 1) for slot, part, every in pieces if part]
