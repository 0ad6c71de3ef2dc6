"""Read OpenDocument texts and slides."""

import re
from collections.abc import Iterator

from lxml import etree

from .. import markdown
from ..package import Element, Package, attribute, first, name_of, replace, resolve, within, zipped
from ..parts import Unreadable
from ..pieces import EmbeddedFile, Inset, Piece, omitted, picture
from . import drawings, odf_numbering, ole
from .marks import Margin, Marks, TextStyle, convert

_TEXT, _DRAW, _SLIDES = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("text", "drawing", "presentation")
)
_SHAPES = (
    *("custom-shape", "rect", "ellipse", "circle", "polygon", "polyline", "regular-polygon"),
    *("path", "line", "connector", "caption", "measure"),
)
_MARGINS = [f"{kind}{side}" for kind in ("header", "footer") for side in ("-first", "", "-left")]
_OBJECTS = {"spreadsheet": "ods", "text": "odt", "presentation": "odp"}


def read(content: bytes) -> Iterator[Piece]:
    package, marks = Package(content), Marks()
    manifest = package.xml("META-INF/manifest.xml")
    if first(manifest, "encryption-data") is not None:
        raise Unreadable("it has a password")
    root, styles = package.required("content.xml"), package.xml("styles.xml")
    body = first(root, "body")[0]
    if name_of(body) == "chart":
        return iter(chart_in(body).inset.pieces)
    is_slides = name_of(body) == "presentation"
    if not is_slides:
        _append_margins(body, styles, marks)
    _Marker(package, marks, root, styles).mark(body)
    if is_slides:
        _mark_slides(root, marks)
    else:
        _mark_lists(root, styles, marks)
    changed = package.changed({"content.xml": root})
    return convert(changed, "odp" if is_slides else "odt", marks, is_slides=is_slides)


def _paragraph(text: str) -> Element:
    paragraph = etree.Element(f"{_TEXT}p")
    paragraph.text = text
    return paragraph


def _box(*blocks: Element) -> Element:
    frame = etree.Element(f"{_DRAW}frame")
    etree.SubElement(frame, f"{_DRAW}text-box").extend(blocks)
    return frame


def _words(element: Element) -> str:
    """Return the text of an element's paragraphs, without the names and dates beside them."""
    for space in within(element, "s", "tab", "line-break"):
        space.text = " "
    blocks = (one for one in element if name_of(one) in ("p", "h", "list", "table", "section"))
    return " ".join("".join(one.itertext()) for block in blocks for one in within(block, "p", "h"))


def _append_margins(body: Element, styles: Element, marks: Marks) -> None:
    for page in within(styles, "master-page"):
        for margin in list(page):
            if name_of(margin) in _MARGINS and attribute(margin, "display") != "false":
                label = name_of(margin).partition("-")[0].title()
                body.extend([_paragraph(marks.add(Margin(label))), *margin])


def chart_in(body: Element) -> drawings.Chart:
    rows = [[_words(cell) for cell in row] for row in within(body, "table-row")]
    titles = map(_words, within(body, "title", "subtitle"))
    shown = [["" if text == "NaN" else text for text in row] for row in rows]
    kinds = (attribute(one, "class").partition(":")[2] for one in within(body, "chart", "series"))
    ranges = [
        attribute(one, "cell-range-address") or attribute(one, "values-cell-range-address")
        for one in within(body, "categories", "domain", "series")
    ]
    return drawings.Chart(titles, kinds, shown, (r for r in ranges if "local-table" not in r))


def _mark_lists(root: Element, styles: Element, marks: Marks) -> None:
    for paragraph, item in odf_numbering.items(root, styles):
        paragraph.text = marks.add(item) + (paragraph.text or "")
        # This keeps anydoc from giving a heading a second number.
        paragraph.set(f"{_TEXT}is-list-header", "true")
    etree.strip_elements(root, f"{_TEXT}number", with_tail=False)
    etree.strip_tags(root, *(_TEXT + name for name in ("list", "list-item", "list-header")))


def _mark_slides(root: Element, marks: Marks) -> None:
    hidden = {
        attribute(one.getparent(), "name")
        for one in within(root, "drawing-page-properties")
        if attribute(one, "visibility") == "hidden"
    }
    footers = {attribute(one, "name"): one.text or "" for one in within(root, "footer-decl")}
    etree.strip_elements(root, f"{_TEXT}page-number", with_tail=False)
    slides = list(root.iter(f"{_DRAW}page"))
    for number, slide in enumerate(slides, 1):
        is_hidden = attribute(slide, "style-name") in hidden
        start = _box(_paragraph(marks.slide(number, len(slides), is_hidden)))
        # anydoc puts a slide's titles before all else.
        start.set(f"{_SLIDES}class", "title")
        slide.insert(0, start)
        own = [one for one in slide if attribute(one, "class") == "footer"]
        texts = [_words(box) for one in own for box in within(one, "text-box")]
        footer = "".join(texts).strip() or footers.get(attribute(slide, "use-footer-name"), "")
        slide.append(_box(_paragraph(marks.add(Inset(markdown.section("Footer", [footer]))))))


class _Marker:
    def __init__(self, package: Package, marks: Marks, root: Element, styles: Element) -> None:
        self._package, self._marks = package, marks
        self._text_styles = {
            attribute(one.getparent(), "name"): TextStyle(
                markdown.HIDDEN if attribute(one, "display") == "none" else "",
                bool(re.match(r"super|[1-9]", attribute(one, "text-position"))),
            )
            for one in within(styles, "text-properties") + within(root, "text-properties")
        }
        self._changes = {
            attribute(one, "id"): one[0] for one in within(root, "changed-region") if len(one)
        }
        self._controls = {
            attribute(one, "id"): one for form in within(root, "form") for one in form
        }
        #: The labels of the tracked changes that have begun and not yet ended.
        self._open: dict[str, str] = {}

    def mark(self, body: Element) -> None:
        for one in within(body, "tracked-changes"):
            replace(one)
        for one in within(body, "annotation"):
            author, time = one.findtext("{*}creator"), one.findtext("{*}date")
            self._put(one, Inset(markdown.comment(author, time, _words(one))))
        for one in within(body, "change"):
            if (change := self._changes.get(attribute(one, "change-id"))) is not None:
                self._put(one, Inset(markdown.labelled(_label(change), _words(change))))
        for one in within(body, "control", "fieldmark", "fieldmark-start"):
            if value := self._form_value(one):
                self._put(one, Inset(value))
        etree.strip_tags(body, f"{_DRAW}g", f"{_DRAW}a")
        for one in reversed(list(body.iter(*(_DRAW + name for name in ("frame", *_SHAPES))))):
            self._drawing(one)
        for one in within(body, "table-index", "object-index", "user-index", "numbered-paragraph"):
            one.tag = f"{_TEXT}section"
        self._mark_text(body, TextStyle(), is_text=False)

    def _put(self, element: Element, new: Inset | Element) -> None:
        """Replace an element with a mark or a frame, in the form that its place calls for."""
        outer = name_of(element.getparent())
        holds_text = outer in ("p", "h", "span", "a", "content-control", "meta")
        if isinstance(new, Inset):
            if holds_text:
                replace(element, text=self._marks.add(new))
                return
            new = _box(_paragraph(self._marks.add(new)))
        if not holds_text and outer not in ("page", "notes"):
            new, frame = _paragraph(""), new
            new.append(frame)
        replace(element, [new])

    def _drawing(self, drawing: Element) -> None:
        if name_of(drawing) != "frame":
            self._put(drawing, _box(*drawing.iterchildren("{*}p", "{*}list")))
        elif drawing.find("{*}text-box") is not None:
            if name_of(drawing.getparent()) in ("text", "section"):
                self._put(drawing, _box(*drawing.find("{*}text-box")))
        elif (table := drawing.find("{*}table")) is not None:
            self._put(drawing, _box(table))
        elif inset := self._inset(drawing):
            self._put(drawing, inset)

    def _inset(self, frame: Element) -> Inset | None:
        """Return None for an equation, which anydoc reads."""
        content = first(frame, "object", "object-ole", "plugin", "image")
        if content is None or first(frame, "math") is not None:
            return None
        path = resolve("", attribute(content, "href"))
        match name_of(content):
            case "object":
                return self._object(path)
            case "object-ole":
                return ole.embedded(self._package.read(path))
            case "plugin":
                return omitted("a video or a sound recording")
        description = frame.findtext("{*}desc") or frame.findtext("{*}title")
        inset = picture(description, self._package.read(path))
        inset.text += _words(content)
        return inset

    def _object(self, folder: str) -> Inset | None:
        root = self._package.xml(f"{folder}/content.xml")
        if root is not None and name_of(root) == "math":
            return None
        body = first(root, "body")
        kind = name_of(body[0]) if body is not None and len(body) else ""
        if kind == "chart":
            return chart_in(body).inset
        if kind not in _OBJECTS:
            return omitted("an embedded object")
        files = {"mimetype": f"application/vnd.oasis.opendocument.{kind}".encode()}
        for name in self._package.names:
            if name.startswith(f"{folder}/"):
                files[name.removeprefix(f"{folder}/")] = self._package.read(name) or b""
        files.setdefault("META-INF/manifest.xml", b"<manifest/>")
        return Inset(pieces=[EmbeddedFile(f"{folder}.{_OBJECTS[kind]}", zipped(files))])

    def _form_value(self, field: Element) -> str:
        if (control := self._controls.get(attribute(field, "control"))) is not None:
            if name_of(control) not in ("checkbox", "radio"):
                return attribute(control, "current-value") or attribute(control, "value")
            state = attribute(control, "current-state") or attribute(control, "current-selected")
            return f" {markdown.box(state in ('checked', 'true'))} {attribute(control, 'label')} "
        given = [(attribute(one, "name"), attribute(one, "value")) for one in field]
        if attribute(field, "type").endswith("FORMCHECKBOX"):
            return markdown.box(("Checkbox_Checked", "true") in given)
        entries = [value for name, value in given if name == "Dropdown_ListEntry"]
        chosen = int(dict(given).get("Dropdown_Selected", 0))
        return "".join(entries[chosen : chosen + 1])

    def _mark_text(self, element: Element, text_style: TextStyle, is_text: bool) -> None:
        def marked(text: str | None) -> str | None:
            if not (text and is_text):
                return text
            label = next(reversed(self._open.values()), text_style.label)
            return self._marks.around(text, TextStyle(label, text_style.is_superscript))

        name = name_of(element)
        if name == "change-start":
            change = self._changes.get(identifier := attribute(element, "change-id"))
            if change is not None and name_of(change) != "format-change":
                self._open[identifier] = _label(change)
        elif name == "change-end":
            self._open.pop(attribute(element, "change-id"), None)
        elif name in ("p", "h", "span"):
            own = self._text_styles.get(attribute(element, "style-name"), TextStyle())
            is_superscript = own.is_superscript or text_style.is_superscript
            text_style = TextStyle(own.label or text_style.label, is_superscript)
            is_text = True
        elif name in ("note", "frame"):
            text_style, is_text = TextStyle(), False
        elif attribute(element, "showing-place-holder") == "true":
            text_style = TextStyle("Not filled in")
        element.text = marked(element.text)
        for child in element:
            self._mark_text(child, text_style, is_text)
            child.tail = marked(child.tail)


def _label(change: Element) -> str:
    action = "Deleted" if name_of(change) == "deletion" else "Inserted"
    return markdown.by(action, change.findtext(".//{*}creator"))
