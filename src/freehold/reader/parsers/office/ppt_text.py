"""Read the text of a shape in a PPT file, with its bullets, numbers and emphasis."""

from collections.abc import Iterator
from typing import NamedTuple

from .. import markdown
from ..markdown import TextRun
from .ole import number
from .records import Record, utf16

TEXT_HEAD = 0x0F9F
_WIDE_TEXT, _NARROW_TEXT, _TEXT_REFERENCE, _STYLES = 0x0FA0, 0x0FA8, 0x0F9E, 0x0FA1
TAGS, _NUMBERS = 0x138B, 0x0FAC
#: These records stand for a slide's number, its date and its footer, in place of text.
_FIELDS = (0x0FD8, 0x0FF7, 0x0FF8, 0x0FF9, 0x0FFA)
_TITLES, _BODIES = (0, 6), (1, 7, 8)
#: Formatting is a mask, and then a field for each of these groups of bits that the mask has.
_BULLET, _TABS, _EMPHASIS, _HEIGHT = 0xF, 0x100000, 0xFFFF, 0x80000
_PARAGRAPH_FIELDS = (
    *((_BULLET, 2), (0x80, 2), (0x10, 2), (0x40, 2), (0x20, 4), (0x800, 2), (0x1000, 2)),
    *((0x2000, 2), (0x4000, 2), (0x100, 2), (0x400, 2), (0x8000, 2), (_TABS, 2), (0x10000, 2)),
    *((0xE0000, 2), (0x200000, 2)),
)
_LETTER_FIELDS = (
    *((_EMPHASIS, 2), (0x10000, 2), (0x200000, 2), (0x400000, 2), (0x800000, 2), (0x20000, 2)),
    *((0x40000, 4), (_HEIGHT, 2)),
)
_IS_NUMBERED, _SCHEME = 0x2000000, 0x1000000
_NUMBER_FIELDS = ((0x800000, 2), (_IS_NUMBERED, 2), (_SCHEME, 4))
#: Two more masks follow each entry for numbering. Nothing in them is needed.
_UNUSED_FIELDS = (((0x100000, 4),), ((0x20, 4), (0x40, 2)))
_SCHEMES = ("a.", "A.", "1)", "1.", "(i)", "i)", "i.", "I.", "(a)", "a)", "(A)", "A)", "(1)", "1")


class _Format(NamedTuple):
    mask: int = 0
    fields: dict[int, int] = {}  # noqa: RUF012 (It is never changed.)
    depth: int = 0


def text_of(shape: Record, texts: list[list[Record]]) -> str:
    """Return a shape's text. A placeholder only refers to its text, in the list of slides."""
    atoms = list(shape.find(TEXT_HEAD, _WIDE_TEXT, _NARROW_TEXT, _STYLES, *_FIELDS))
    if (reference := shape.atom(_TEXT_REFERENCE)) and number(reference, 0) < len(texts):
        atoms = texts[number(reference, 0)]
    bodies = {one.kind: one.body for one in atoms}
    text = utf16(bodies.get(_WIDE_TEXT, b"")) + bodies.get(_NARROW_TEXT, b"").decode("latin-1")
    role, styles = number(bodies.get(TEXT_HEAD, b""), 0), bodies.get(_STYLES, b"")
    size = len(text.encode("utf-16-le")) // 2 + 1
    paragraphs, end = _formats(styles, 0, size, _PARAGRAPH_FIELDS)
    letters, _ = _formats(styles, end, size, _LETTER_FIELDS)
    fields = {number(one.body, 0) for one in atoms if one.kind in _FIELDS}
    schemes = dict(enumerate(_schemes(b"".join(one.atom(_NUMBERS) for one in shape.find(TAGS)))))
    lines, counters, at = [], dict[int, int](), 0
    for paragraph in text.split("\r"):
        own, scheme = paragraphs[at], schemes.get(letters[at].fields.get(_EMPHASIS, 0) >> 10 & 15)
        runs = []
        for letter in paragraph:
            if at not in fields:
                runs.append(_run(letter, letters[at]))
            at += 2 if letter > "\uffff" else 1  # Positions count UTF-16 code units.
        at += 1
        if not (line := markdown.line(runs)):
            continue
        is_item = own.fields[_BULLET] & 1 if own.mask & 1 else role in _BODIES
        label = _label(scheme if is_item else None, own.depth, counters)
        lines.append("   " * own.depth + markdown.item(label, [line]) if is_item else line)
    return markdown.heading(2, " ".join(lines)) if role in _TITLES else "\n".join(lines)


def _run(letter: str, text_style: _Format) -> TextRun:
    style = text_style.fields.get(_EMPHASIS, 0) & text_style.mask
    emphasis = markdown.emphasis_of(bool(style & 1), bool(style & 2), False)
    is_superscript = 0 < text_style.fields.get(_HEIGHT, 0) <= 100
    return TextRun(letter.replace("\v", "\n"), emphasis, is_superscript=is_superscript)


def _label(scheme: tuple[str, int] | None, depth: int, counters: dict[int, int]) -> str:
    for ended in [one for one in counters if one > depth or (one == depth and not scheme)]:
        del counters[ended]
    if not scheme:
        return "-"
    pattern, start = scheme
    counters[depth] = counters.get(depth, start - 1) + 1
    style = pattern.strip("().")
    return pattern.replace(style, markdown.ordinal(counters[depth], style))


def _format(data: bytes, at: int, layout: tuple[tuple[int, int], ...]) -> tuple[_Format, int]:
    mask, fields, at = number(data, at), {}, at + 4
    for bits, size in layout:
        if mask & bits:
            fields[bits], at = number(data, at, size), at + size
            if layout is _PARAGRAPH_FIELDS and bits == _TABS:
                at += 4 * fields[bits]
    return _Format(mask, fields), at


def _formats(
    data: bytes, at: int, size: int, layout: tuple[tuple[int, int], ...]
) -> tuple[list[_Format], int]:
    """Return the formatting at each of `size` positions, and where the list of it ends."""
    found: list[_Format] = []
    while len(found) < size and at < len(data):
        count, depth, at = number(data, at), 0, at + 4
        if layout is _PARAGRAPH_FIELDS:
            depth, at = min(number(data, at, 2), 8), at + 2
        one, at = _format(data, at, layout)
        found += [one._replace(depth=depth)] * min(count, size)
    return found + [_Format()] * (size - len(found)), at


def _schemes(data: bytes) -> Iterator[tuple[str, int] | None]:
    at = 0
    while at < len(data):
        one, at = _format(data, at, _NUMBER_FIELDS)
        for layout in _UNUSED_FIELDS:
            _, at = _format(data, at, layout)
        start, scheme = divmod(one.fields.get(_SCHEME, 0x10003), 0x10000)
        pattern = _SCHEMES[scheme] if scheme < len(_SCHEMES) else "1."
        yield (pattern, start) if one.fields.get(_IS_NUMBERED) else None
