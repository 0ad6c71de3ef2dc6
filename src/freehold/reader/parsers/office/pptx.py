"""Read PPTX files."""

from collections.abc import Iterator

from lxml import etree

from .. import markdown
from ..package import Element, Package, attribute, first, replace, text_of, within
from ..pieces import Inset, Piece, omitted
from . import drawings
from .marks import Marks, TextStyle, convert

_SHAPE = (
    '<sp xmlns="http://schemas.openxmlformats.org/presentationml/2006/main"><txBody>'
    '<p xmlns="http://schemas.openxmlformats.org/drawingml/2006/main"><pPr><buNone/></pPr>'
    "<r><t>{}</t></r></p></txBody></sp>"
)
_EMPTY_SLIDE = (
    '<sld xmlns="http://schemas.openxmlformats.org/presentationml/2006/main">'
    "<cSld><spTree>{}</spTree></cSld></sld>"
)


def read(content: bytes) -> Iterator[Piece]:
    package, marks = Package(content), Marks()
    main = next(iter(package.related("", "officeDocument")), "ppt/presentation.xml")
    listed = within(first(package.required(main), "sldIdLst"), "sldId")
    paths = [package.target(main, attribute(one, "id")) for one in listed]
    authors = {
        one.get("id"): one.get("name")
        for path in package.related(main, "commentAuthors", "authors")
        for one in within(package.xml(path), "cmAuthor", "author")
    }
    slides = {}
    for number, path in enumerate(paths, 1):
        if first(slide := package.xml(path), "spTree") is None:
            damage = marks.add(omitted("everything, because the slide is damaged"))
            slide = etree.fromstring(_EMPTY_SLIDE.format(_SHAPE.format(damage)))
        _mark(package, path, slide, marks)
        shapes = first(slide, "spTree")
        is_hidden = slide.get("show") in ("0", "false")
        shapes.insert(0, _shape(marks.slide(number, len(paths), is_hidden)))
        shapes.extend(_shape(marks.add(Inset(one))) for one in _comments(package, path, authors))
        slides[path] = slide
    if slides:
        yield from convert(package.changed(slides), "pptx", marks, is_slides=True)


def _shape(mark: str) -> Element:
    return etree.fromstring(_SHAPE.format(mark))


def _mark(package: Package, path: str, slide: Element, marks: Marks) -> None:
    drawings.choose_alternatives(slide)
    for frame in within(slide, "graphicFrame", "contentPart") + within(slide, "pic"):
        is_in_frame = next(frame.iterancestors("{*}graphicFrame"), None) is not None
        if first(frame, "tbl") is None and not is_in_frame:
            insets = drawings.insets(package, path, frame)
            replace(frame, (_shape(marks.add(one)) for one in insets))
    for shape in within(slide, "sp"):
        role = attribute(first(shape, "ph"), "type")
        if role == "ftr" or (role == "dt" and first(shape, "fld") is None):
            footer = markdown.section("Footer", [text_of(shape)])
            replace(shape, [_shape(marks.add(Inset(footer)))])
    for run in within(slide, "r"):
        height = attribute(run.find("{*}rPr"), "baseline").rstrip("%")
        if height.isdigit() and int(height) and (text := run.find("{*}t")) is not None:
            text.text = marks.around(text.text or "", TextStyle(is_superscript=True))


def _comments(package: Package, path: str, authors: dict[str, str]) -> Iterator[str]:
    for part in package.related(path, "comments"):
        for one in within(package.xml(part), "cm", "reply"):
            text = one.findtext("{*}text") or text_of(one.find("{*}txBody"))
            time = one.get("dt") or one.get("created")
            yield markdown.comment(authors.get(one.get("authorId")), time, text)
