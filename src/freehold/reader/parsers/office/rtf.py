"""Read Rich Text Format files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .. import markdown
from ..kinds import OLE_SIGNATURE
from ..parts import Omission
from ..pieces import Inset, Piece, omitted, picture
from . import ole
from .marks import ListLabel, Margin, Marks, Meaning, TextStyle, convert

#: A group holds control words, stretches of text and other groups.
Group = list["bytes | Group"]

_TOKEN = re.compile(rb"\\([a-zA-Z]+)(-?\d+)? ?|\\'[0-9a-fA-F]{2}|\\.|[{}]|[^\\{}]+", re.S)
_HEADING_STYLE = re.compile(rb"\\s(\d+) [^;]*?[Hh]eading ([1-9]);")
_MARGINS = {
    kind.lower().encode() + side: kind
    for kind in ("Header", "Footer")
    for side in (b"", b"l", b"r", b"f")
}
#: These groups hold settings or mathematics, in which no mark may be put.
_UNTOUCHED = {b"fonttbl", b"colortbl", b"stylesheet", b"info", b"mmath", b"listtable"}
#: These groups repeat something for older programs, or are not shown.
_DROPPED = {b"nonshppict", b"shprslt", b"nonesttables", b"pn", b"xe", b"tc", b"atnid"}
_LETTERS = {b"u", b"tab", b"emdash", b"endash", b"lquote", b"rquote", b"ldblquote", b"rdblquote"}


def read(content: bytes) -> Iterator[Piece]:
    document, is_whole = _parse(content)
    marker = _Marker(content, document)
    yield from convert(marker.marked(), "rtf", marker.marks)
    if not is_whole:
        yield Omission("the end of the file, which was cut short")


def _parse(content: bytes) -> tuple[Group, bool]:
    document: Group = []
    groups, at = [document], content.index(b"{") + 1
    while groups and (token := _TOKEN.match(content, at)):
        at = token.end()
        if token[0] == b"{":
            inner: Group = []
            groups[-1].append(inner)
            groups.append(inner)
        elif token[0] == b"}":
            # Some programs close one group too many in the middle of the document.
            if len(groups) > 1 or b"}" not in content[at:]:
                groups.pop()
        elif token[1] == b"bin":
            size = max(int(token[2] or 0), 0)
            groups[-1].append(content[at : at + size].hex().encode())
            at += size
        elif token[0] in (b"\\\n", b"\\\r"):
            groups[-1].append(rb"\par ")
        elif token[1]:
            groups[-1].append(token[0].rstrip() + b" ")
        elif text := token[0].translate(None, b"\r\n"):
            groups[-1].append(text)
    return document, not groups


def _word(token: bytes | Group) -> tuple[bytes, int]:
    """Return a control word's name and number. A switch without a number is on."""
    if isinstance(token, list) or token[:1] != b"\\" or not token[1:2].isalpha():
        return b"", 0
    name = token[1:].rstrip(b"-0123456789 ")
    return name, int(token[1 + len(name) :].strip() or 1)


def _name(group: Group) -> bytes:
    return next((_word(token)[0] for token in group[:2] if token != rb"\*"), b"")


def _find(group: Group, *names: bytes) -> Iterator[Group]:
    for inner in group:
        if isinstance(inner, list) and _name(inner) not in _DROPPED:
            yield from [inner] if _name(inner) in names else _find(inner, *names)


def _serialise(group: Group) -> bytes:
    return b"{%s}" % b"".join(one if isinstance(one, bytes) else _serialise(one) for one in group)


def _content(group: Group) -> Group:
    """Return a group without the control words that say what it is."""
    return group[2:] if group[:1] == [rb"\*"] else group[1:]


def _time_of(comment: Group) -> str:
    stored = b"".join(map(_serialise, _find(comment, b"atndate")))
    bits = re.search(rb"-?\d{1,10}", stored)
    return markdown.from_word(int(bits[0])) if bits else ""


def _binary(group: Group) -> bytes:
    texts = (one for one in group if isinstance(one, bytes) and one[:1] != b"\\")
    digits = re.sub(rb"[^0-9a-fA-F]", b"", b"".join(texts))
    return bytes.fromhex(digits[: len(digits) & ~1].decode())


@dataclass
class _State:
    """The formatting in force, which a group inherits and restores when it ends."""

    deleted: int = 0
    revised: int = 0
    revauth: int = 0
    revauthdel: int = 0
    v: int = 0
    ilvl: int = 0
    is_superscript: bool = False
    is_in_table: bool = False
    #: Whether this is in a text box inside a table, whose paragraphs must not end the table.
    is_inline: bool = False


class _Marker:
    def __init__(self, content: bytes, document: Group) -> None:
        self.marks, self._document = Marks(), document
        self._encoding = b"".join(re.findall(rb"\\ansicpg\d+|\\mac\b", content[:200]))
        self._authors = [
            self._plain(one).rstrip(";")
            for table in _find(document, b"revtbl")
            for one in table
            if isinstance(one, list)
        ]
        self._has_list_labels = rb"\listtext" in content
        self._headings = {
            int(number): rb"\outlinelevel%d " % (int(level) - 1)
            for sheet in _find(document, b"stylesheet")
            for number, level in _HEADING_STYLE.findall(_serialise(sheet))
        }
        self._text_style, self._commenter, self._label = TextStyle(), "", ""
        self._boxes: list[Group] = []
        self._margins: Group = []

    def marked(self) -> bytes:
        body = self._group(self._document, _State())
        end = self._control(rb"\par ", b"par", 1, _State())
        return _serialise([*body, *end, rb"\pard \par ", *self._margins])

    def _plain(self, group: Group) -> str:
        document = rb"{\rtf1\ansi%s%s}" % (self._encoding, _serialise(group))
        return " ".join(one for one in convert(document, "rtf", Marks()) if isinstance(one, str))

    def _mark(self, meaning: Meaning) -> Group:
        return [self.marks.add(meaning).encode()]

    def _show(self, text_style: TextStyle) -> Group:
        if text_style == self._text_style:
            return []
        self._text_style = text_style
        return [self._mark(text_style)]

    def _text_style_of(self, state: _State) -> TextStyle:
        label = markdown.HIDDEN if state.v else ""
        if state.deleted or state.revised:
            at = state.revauthdel if state.deleted else state.revauth
            author = "".join(self._authors[at : at + 1])
            label = markdown.by("Deleted" if state.deleted else "Inserted", author)
        return TextStyle(label, state.is_superscript)

    def _group(self, group: Group, outer: _State) -> Group:
        state = replace(outer)
        marked: Group = []
        for token in group:
            if isinstance(token, list):
                marked += self._inner(token, state)
                continue
            name, number = _word(token)
            if name in _LETTERS or not (name or token == rb"\*"):
                marked += [*self._show(self._text_style_of(state)), token]
            else:
                marked += self._control(token, name, number, state)
        return marked

    def _control(self, token: bytes, name: bytes, number: int, state: _State) -> Group:
        match name:
            case b"deleted" | b"revised" | b"revauth" | b"revauthdel" | b"v" | b"ilvl":
                setattr(state, name.decode(), number)
            case b"super" | b"sub" | b"nosupersub":
                state.is_superscript = name == b"super" and number != 0
            case b"plain":
                state.deleted = state.revised = state.v = state.is_superscript = False
            case b"pard" if state.is_inline:
                return []
            case b"par" | b"cell" | b"row" if state.is_inline:
                return [rb"\line "]
            case b"pard":
                state.is_in_table, state.ilvl = False, 0
            case b"intbl":
                state.is_in_table = True
            case b"s":
                return [token, self._headings.get(number, b"")]
            case b"ls" if self._has_list_labels:
                return []
            case b"par" | b"cell" | b"nestcell" | b"sect":
                boxes, self._boxes = self._boxes, []
                label, self._label = self._label, ""
                item = self._mark(ListLabel(label, min(state.ilvl, 8))) if label else []
                return [*self._show(TextStyle()), item, token, *boxes]
        return [token]

    def _inner(self, group: Group, state: _State) -> Group:
        match name := _name(group):
            case _ if name in _DROPPED:
                pass
            case _ if name in _MARGINS:
                start: Group = [rb"\pard \plain ", self._mark(Margin(_MARGINS[name])), rb"\par "]
                content = self._mark_separately(_content(group), _State())
                self._margins += [start, [*content, rb"\par "]]
            case b"footnote":
                return [self._mark_separately(group, _State())]
            case b"atnauthor":
                self._commenter = self._plain(_content(group))
            case b"annotation":
                body = self._plain(_content(group))
                text = markdown.comment(self._commenter, _time_of(group), body)
                return [*self._show(TextStyle()), self._mark(Inset(text))]
            case b"listtext" | b"pntext":
                self._label = self._list_label(group)
            case b"shpgrp":
                return [self._drawing(shape, state) for shape in _find(group, b"shp")]
            case b"shp" | b"shppict" | b"pict" | b"do":
                return self._drawing(group, state)
            case b"object":
                return [self._mark(_object(group))]
            case b"nesttableprops":
                # An inner row's edges follow its cells, and anydoc would apply them to the next.
                return [[rb"\nestrow "]]
            case b"field":
                return [*self._field_value(group), self._group(group, state)]
            case _ if name in _UNTOUCHED or group[:1] == [rb"\*"]:
                return [group]
            case _:
                return [self._group(group, state)]
        return []

    def _mark_separately(self, group: Group, state: _State) -> Group:
        """Mark text that stands apart from the paragraph around it."""
        around = self._text_style, self._boxes, self._label
        self._text_style, self._boxes, self._label = TextStyle(), [], ""
        marked = [*self._group(group, state), *self._boxes]
        self._text_style, self._boxes, self._label = around
        return marked

    def _list_label(self, group: Group) -> str:
        """Return a list item's label, which is stored as shown. A lone symbol is a bullet."""
        letters: Group = [one for one in group if _word(one)[0] in (b"", b"u", b"uc", b"bullet")]
        label = self._plain(letters).strip()
        return label if label.isdigit() or len(label) != 1 else "-"

    def _drawing(self, group: Group, state: _State) -> Group:
        properties = {
            _serialise(_content(name)).strip(b"{ }"): value
            for pair in _find(group, b"sp")
            for name in _find(pair, b"sn")
            for value in _find(pair, b"sv")
        }
        marked: Group = []
        for box in _find(group, b"shptxt", b"dptxbxtext"):
            if state.is_in_table:
                inner = self._group(_content(box), replace(state, is_inline=True))
                marked.append([rb"\line ", *inner])
            else:
                inner = self._mark_separately(_content(box), _State())
                self._boxes.append([rb"\pard \plain ", *inner, rb"\par "])
        if art := properties.get(b"gtextUNICODE"):
            marked.append(self._mark(Inset(f" {self._plain(_content(art))} ")))
        for image in _find([group, properties.get(b"pib", [])], b"pict", b"shptxt", b"sp"):
            if _name(image) == b"pict":
                description = self._plain(_content(properties.get(b"wzDescription", [])))
                marked.append(self._mark(picture(description, _binary(image))))
        return marked

    def _field_value(self, field: Group) -> Group:
        """Return what a checkbox, drop-down or symbol shows, which its instruction stores."""
        instruction = next(_find(field, b"fldinst"), [])
        written = _serialise(instruction).decode("latin-1")
        if found := re.search(r'SYMBOL (\d+) .*?f "([^"]+)"', written):
            return [self._mark(Inset(markdown.symbol(found[2], int(found[1]))))]
        settings = dict(re.findall(r"\\(ffres|ffdefres)(\d+)", written))
        # The number 25 stands for "as by default".
        value = int(settings.get("ffdefres" if settings.get("ffres", "25") == "25" else "ffres", 0))
        if "FORMCHECKBOX" in written:
            return [self._mark(Inset(markdown.box(value == 1)))]
        chosen = list(_find(instruction, b"ffl"))[value : value + 1]
        return [self._mark(Inset(self._plain(_content(one)))) for one in chosen]


def _object(group: Group) -> Inset:
    data = b"".join(map(_binary, _find(group, b"objdata")))
    if (start := data.find(OLE_SIGNATURE, 0, 200)) >= 0:
        return ole.embedded(data[start:])
    if data[12:20] == b"Package\0":
        return ole.packaged(data[32:])
    return omitted("an embedded object")
