"""Read DOCX files."""

import posixpath
from collections.abc import Iterator

from lxml import etree

from .. import markdown
from ..package import Element, Package, attribute, first, name_of, replace, text_of, within
from ..parts import Omission
from ..pieces import Inset, Piece
from . import drawings, ole
from .docx_numbering import Numbering
from .marks import Margin, Marks, TextStyle, convert

_CHANGES = {"ins": "Inserted", "moveTo": "Inserted", "del": "Deleted", "moveFrom": "Deleted"}
_OFF = ("0", "false", "off")


def read(content: bytes) -> Iterator[Piece]:
    package, marks = Package(content), Marks()
    main = next(iter(package.related("", "officeDocument")), "word/document.xml")
    roots = {main: package.required(main)}
    marker = _Marker(package, main, roots[main], marks)
    unshown = _unshown_margins(package, main, roots[main])
    marker.mark(main, roots[main])
    for kind in ("footnotes", "endnotes", "header", "footer", "comments", "numbering"):
        for path in package.related(main, kind):
            if (root := package.xml(path)) is None:
                yield Omission(f"the {kind}, because that part of the file is damaged")
            elif kind.endswith("notes"):
                roots[path] = marker.mark(path, root)
            elif kind in ("header", "footer") and path not in unshown:
                label = marker.paragraph(marks.add(Margin(kind.title())))
                first(roots[main], "body").extend([label, *marker.mark(path, root)])
    yield from convert(package.changed(roots | marker.unnumbered), "docx", marks)


def _unshown_margins(package: Package, main: str, document: Element) -> set[str]:
    """Return the headers and footers that Word keeps although they have been switched off."""
    settings = package.xml(next(iter(package.related(main, "settings")), "word/settings.xml"))
    is_on = {
        "first": any(map(_is_on, within(document, "titlePg"))),
        "even": settings is not None and _is_on(first(settings, "evenAndOddHeaders")),
    }
    paths: dict[bool, set[str]] = {True: set(), False: set()}
    for one in within(document, "headerReference", "footerReference"):
        is_shown = is_on.get(attribute(one, "type"), True)
        paths[is_shown].add(package.target(main, attribute(one, "id")))
    return paths[False] - paths[True]


def _is_on(switch: Element) -> bool:
    return switch is not None and attribute(switch, "val") not in _OFF


class _Marker:
    def __init__(self, package: Package, main: str, document: Element, marks: Marks) -> None:
        self._package, self._marks = package, marks
        self._w = f"{{{etree.QName(document).namespace}}}"
        numbering, styles = (
            next(iter(package.related(main, kind)), f"word/{kind}.xml")
            for kind in ("numbering", "styles")
        )
        self._numbering = Numbering(package.xml(numbering), package.xml(styles))
        #: With this part in place of the lists' definitions, anydoc adds no numbers of its own.
        self.unnumbered = {numbering: self._new("numbering")}
        self._comments = {
            attribute(one, "id"): markdown.comment(
                attribute(one, "author"), attribute(one, "date"), text_of(one)
            )
            for path in package.related(main, "comments")
            for one in within(package.xml(path), "comment")
        }

    def mark(self, path: str, root: Element) -> Element:
        drawings.choose_alternatives(root)
        self._spell_out(root)
        for drawing in reversed(self._all(root, "drawing", "pict", "object")):
            self._drawing(path, drawing)
        for run, text_style in self._text_styles(root).items():
            for text in run.iterchildren(f"{self._w}t"):
                text.text = self._marks.around(text.text or "", text_style)
        self._number(root)
        self._keep_changes(root)
        for chunk in self._all(root, "altChunk"):
            file = self._package.target(path, attribute(chunk, "id"))
            name = posixpath.basename(file).replace(".mht", ".eml")
            inset = ole.embedded(self._package.read(file), name)
            replace(chunk, [self.paragraph(self._marks.add(inset))])
        # A header's links must not depend on its part, because its text is moved to the body.
        for link in self._all(root, "hyperlink"):
            if address := self._package.target(path, attribute(link, "id")):
                link.tag = f"{self._w}fldSimple"
                link.set(f"{self._w}instr", f'HYPERLINK "{address}"')
        etree.strip_elements(root, f"{self._w}sdtPr", f"{self._w}sdtEndPr")
        etree.strip_tags(root, f"{self._w}sdt", f"{self._w}sdtContent", f"{self._w}customXml")
        return root

    def paragraph(self, text: str) -> Element:
        return self._new("p", self._new("r", self._text(text)))

    def _all(self, root: Element, *names: str) -> list[Element]:
        return list(root.iter(*(self._w + name for name in names)))

    def _new(self, name: str, *children: Element) -> Element:
        element = etree.Element(self._w + name)
        element.extend(children)
        return element

    def _text(self, text: str) -> Element:
        element = self._new("t")
        element.text = text
        return element

    def _inset(self, inset: Inset) -> Element:
        return self._text(self._marks.add(inset))

    def _spell_out(self, root: Element) -> None:
        """Turn into text what Word shows without storing it as text."""
        for one in self._all(root, "delText", "delInstrText"):
            one.tag = self._w + ("t" if name_of(one) == "delText" else "instrText")
        for fonts in self._all(root, "rFonts"):
            if "dings" in (font := attribute(fonts, "ascii")).lower() or font == "Symbol":
                for text in fonts.getparent().getparent().iterchildren(f"{self._w}t"):
                    letters = (
                        one if one.isspace() else markdown.symbol(font, ord(one))
                        for one in text.text or ""
                    )
                    text.text = "".join(letters)
        for one in self._all(root, "noBreakHyphen"):
            replace(one, [self._text("-")])
        for one in self._all(root, "sym"):
            letter = markdown.symbol(attribute(one, "font"), int(attribute(one, "char") or "0", 16))
            replace(one, [self._inset(Inset(letter))])
        for one in root.findall(f".//{self._w}r/{self._w}tab"):
            replace(one, [self._inset(Inset("\t"))])
        for one in self._all(root, "ruby"):
            base, reading = text_of(first(one, "rubyBase")), text_of(first(one, "rt"))
            replace(one, [self._text(f"{base}({reading})")])
        for one in self._all(root, "commentReference"):
            replace(one, [self._inset(Inset(self._comments.get(attribute(one, "id"), "")))])
        for one in self._all(root, "ffData"):
            one.getparent().addprevious(self._text(_form_value(one)))

    def _drawing(self, path: str, drawing: Element) -> None:
        boxes = self._all(drawing, "txbxContent")
        boxes = [box for box in boxes if name_of(box.getparent()) != "pict"]
        paragraph = next(drawing.iterancestors(f"{self._w}p"), None)
        # A text box follows the paragraph that it is anchored in, so as not to cut a sentence.
        if boxes and paragraph is not None:
            paragraph.append(self._new("r", self._new("pict", *boxes)))
        replace(drawing, map(self._inset, drawings.insets(self._package, path, drawing)))

    def _text_styles(self, root: Element) -> dict[Element, TextStyle]:
        labels: dict[Element, str] = {}
        for switch in filter(_is_on, self._all(root, "vanish")):
            labels[switch.getparent().getparent()] = markdown.HIDDEN
        for switch in filter(_is_on, self._all(root, "showingPlcHdr")):
            runs = self._all(switch.getparent().getparent(), "r")
            labels |= dict.fromkeys(runs, "Not filled in")
        for change in self._all(root, *_CHANGES):
            label = markdown.by(_CHANGES[name_of(change)], attribute(change, "author"))
            labels |= dict.fromkeys(self._all(change, "r"), label)
        raised = {
            one.getparent().getparent()
            for one in self._all(root, "vertAlign")
            if attribute(one, "val") == "superscript"
        }
        return {run: TextStyle(labels.get(run, ""), run in raised) for run in (*labels, *raised)}

    def _number(self, root: Element) -> None:
        for properties in root.iterfind(f".//{self._w}p/{self._w}pPr"):
            # A deleted paragraph takes no number, so the later clauses have their new ones.
            is_deleted = first(properties, "del", "moveFrom") is not None
            if not is_deleted and (item := self._numbering.item(properties)):
                properties.addnext(self._new("r", self._text(self._marks.add(item))))

    def _keep_changes(self, root: Element) -> None:
        for change in self._all(root, "del", "moveFrom"):
            if next(change.iterancestors("{*}oMath"), None) is not None:
                replace(change)
            else:
                change.tag = f"{self._w}ins"


def _form_value(field: Element) -> str:
    if (box := first(field, "checkBox")) is not None:
        state = first(box, "checked")
        return markdown.box(_is_on(first(box, "default") if state is None else state))
    chosen = int(attribute(first(field, "result"), "val") or 0)
    return "".join(attribute(one, "val") for one in within(field, "listEntry")[chosen : chosen + 1])
