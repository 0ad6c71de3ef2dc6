"""Write text, lists, tables and comments as Markdown, in the same way for every format."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby, zip_longest
from operator import attrgetter
from typing import NamedTuple

HIDDEN = "Hidden text"
_TICKED, _UNTICKED = "☒", "☐"

_SUPERSCRIPTS = str.maketrans("0123456789+-\u2212()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁽⁾")
#: These texts mean the same whether or not they are superscript.
_NEEDS_NO_SUPERSCRIPT = re.compile(r"st|nd|rd|th|e|er|re|ème|o|a|\[.*\]|\W*")
_SPACES = re.compile(r"[ \r]{2,}|\r")
_PAGE_NUMBER = re.compile(r"[\s*|./\u2013\u2014-]*\d{0,3}[\s*|./\u2013\u2014-]*")
_AMOUNT = re.compile(r"(?:[A-Z]{3})?\W*\d[\d\W]*[^\d\s]{0,3}\W*")
_LONGEST_REPEATED = 200
#: A symbol font draws a letter as something else.
_WINGDINGS = {
    **dict.fromkeys("opq\xa8", _UNTICKED),
    **dict.fromkeys("x\xfd\xfe", _TICKED),
    **dict(zip("\xfb\xfc\xe0\xe8JL(*", "✗✓→→☺☹☎✉", strict=True)),
}
_WINGDINGS_2 = {"\xa3": _UNTICKED, "O": "✗", "P": "✓", **dict.fromkeys("QRST", _TICKED)}
_SYMBOL = dict(
    zip(
        "abcdefghlmnpqrstwDSW\xa3\xa5\xae\xb3\xb4\xb7\xb8\xb9\xbb\xd6",
        "αβχδεφγηλμνπθρστωΔΣΩ≤∞→≥×•÷≠≈√",  # noqa: RUF001
        strict=True,
    )
)


class TextRun(NamedTuple):
    """A stretch of text that looks the same throughout."""

    text: str
    #: The Markdown that stands before it, such as `**`.
    emphasis: str = ""
    link: str = ""
    #: What a reader must know about it, such as "Deleted by Ana".
    label: str = ""
    is_superscript: bool = False


class Cell(NamedTuple):
    text: str
    #: Whether it continues a merged cell from above or from the left. It has that cell's text.
    is_under: bool = False
    is_beside: bool = False


class ListLine(str):
    """A paragraph that is a list item. No blank line separates it from the next item."""


def emphasis_of(bold: bool, italic: bool, struck: bool, code: bool = False) -> str:
    stars = ("**" if bold else "") + ("*" if italic else "")
    return ("~~" if struck else "") + ("`" if code else stars)


def by(action: str, author: str | None) -> str:
    return f"{action} by {author.strip()}" if author and author.strip() else action


def labelled(label: str, text: str) -> str:
    return f"[{label}: {' '.join(text.split())}]" if text.strip() else ""


def comment(author: str | None, time: str | None, text: str) -> str:
    """Format a comment. `time` is in ISO 8601."""
    label = by("Comment", author) + (f" ({shown})" if (shown := to_the_minute(time)) else "")
    return f" {labelled(label, text)} "


def box(is_ticked: bool) -> str:
    return _TICKED if is_ticked else _UNTICKED


def symbol(font: str, code: int) -> str:
    if 0xFF < code < 0xF000:
        return chr(code)
    letter = chr(code & 0xFF)
    if "dings" in font.lower():
        return (_WINGDINGS_2 if font.endswith("2") else _WINGDINGS).get(letter, "•")
    return _SYMBOL.get(letter, letter) if font == "Symbol" else letter


def line(runs: Iterable[TextRun]) -> str:
    """Return a paragraph's text, without space around it."""
    text = ""
    for label, in_label in groupby((run for run in runs if run.text), lambda run: run.label):
        inner = "".join(
            _wrapped("[", _emphasised(in_link), f"]({link})") if link else _emphasised(in_link)
            for link, in_link in groupby(in_label, lambda run: run.link)
        )
        text += _wrapped(f"[{label}: ", inner, "]") if label else inner
    return "\n".join(one.strip() for one in _SPACES.sub(" ", text).strip().split("\n"))


def _emphasised(runs: Iterable[TextRun]) -> str:
    joined = []
    for (emphasis, is_superscript), same in groupby(runs, attrgetter("emphasis", "is_superscript")):
        text = "".join(run.text for run in same)
        joined.append((_superscript(text) if is_superscript else text, emphasis))
    written = []
    for at, (text, emphasis) in enumerate(joined):
        before = joined[at - 1][0][-1] if at else " "
        after = joined[at + 1][0][0] if at + 1 < len(joined) else " "
        # Stars inside a word would hide it from a search.
        if (before + text[0]).isalnum() or (text[-1] + after).isalnum():
            emphasis = emphasis.replace("*", "")
        written.append(_wrapped(emphasis, text, emphasis[::-1]))
    return "".join(written)


def _superscript(text: str) -> str:
    """Write a superscript, so that ten squared does not become 102."""
    core = text.strip()
    if core and all(ord(letter) in _SUPERSCRIPTS for letter in core):
        return text.translate(_SUPERSCRIPTS)
    return text if _NEEDS_NO_SUPERSCRIPT.fullmatch(core) else _wrapped("^(", text, ")")


def _wrapped(opening: str, text: str, closing: str) -> str:
    core = text.strip()
    return text.replace(core, f"{opening}{core}{closing}", 1) if core and opening else text


def heading(level: int, text: str) -> str:
    return f"{'#' * min(level, 6)} {' '.join(text.split())}" if text else ""


def item(marker: str, blocks: Iterable[str]) -> str:
    text = "\n".join(filter(None, blocks)).replace("\n", "\n   ")
    return f"{marker} {text}" if text else ""


def list_line(marker: str, depth: int, text: str) -> str:
    return ListLine("   " * depth + item(marker, [text])) if text else ""


def quote(blocks: Iterable[str]) -> str:
    return "\n".join(f"> {one}".rstrip() for one in "\n\n".join(blocks).splitlines())


def code(text: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return "\n".join([fence, text.strip("\n").rstrip(), fence]) if text.strip() else ""


def section(label: str, blocks: Iterable[str]) -> str:
    """Format a header, a footer or a slide's notes. A mere page number is left out."""
    text = "\n\n".join(filter(None, blocks))
    is_page_number = label in ("Header", "Footer") and _PAGE_NUMBER.fullmatch(text)
    return "" if is_page_number or not text.strip() else f"[{label}]\n{text}"


def ordinal(number: int, style: str) -> str:
    """Write a number in the style "1", "01", "a", "A", "i" or "I"."""
    if style in ("a", "A") and 0 < number < 1000:
        return chr(ord(style) + (number - 1) % 26) * ((number - 1) // 26 + 1)
    if style in ("i", "I") and 0 < number < 4000:
        values = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)
        names = ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i")
        roman = ""
        for value, name in zip(values, names, strict=True):
            times, number = divmod(number, value)
            roman += name * times
        return roman.upper() if style == "I" else roman
    return f"{number:02}" if style == "01" else str(number)


class NestedTables:
    """Writes nested tables. Markdown has none, so an inner table follows the outer one."""

    def __init__(self) -> None:
        self._count = 0
        self._inner: list[str] = []

    def inner(self, rows: Sequence[Sequence[Cell]]) -> str:
        texts = _texts(rows)
        if len(texts) < 2 or max(map(len, texts)) < 2:
            return "\n".join(" / ".join(filter(None, row)) for row in texts)
        self._count += 1
        self._inner.append(f"[Inner table {self._count}]\n\n{table(rows)}")
        return f"[See inner table {self._count}]"

    def outer(self, rows: Sequence[Sequence[Cell]]) -> str:
        inner, self._inner = self._inner, []
        return "\n\n".join([table(rows), *inner])


def table(rows: Sequence[Sequence[Cell]]) -> str:
    """Format a table whose first row is the header. A table of one cell becomes plain text."""
    texts = _texts(rows)
    if sum(map(len, texts)) <= 1:
        return "".join(text for row in texts for text in row)
    columns = list(zip_longest(*texts, fillvalue=""))
    while len(columns) > 2 and not any(columns[-1]):
        columns.pop()
    lines = [f"| {' | '.join(map(_in_cell, row))} |" for row in zip(*columns, strict=True)]
    return "\n".join([lines[0], "| --- " * len(columns) + "|", *lines[1:]])


def plain_table(rows: Iterable[Iterable[str]]) -> str:
    return table([[Cell(text.strip()) for text in row] for row in rows])


def _texts(rows: Sequence[Sequence[Cell]]) -> list[list[str]]:
    """Return the cells' texts. Merged names are repeated, so that each row can be read alone."""
    rows = [row for row in rows if any(cell.text and not cell.is_under for cell in row)]
    starts = Counter(left for row in rows for left, cell in enumerate(row) if not cell.is_beside)

    def shown(cell: Cell, top: int, left: int, is_title: bool) -> str:
        # In a form, most columns exist only because the rows' edges do not line up.
        if cell.is_beside and (is_title or 2 * starts[left] < len(rows)):
            return ""
        # An amount must count only once.
        is_amount = top > 0 and left > 0 and _AMOUNT.fullmatch(cell.text)
        if (cell.is_under or cell.is_beside) and (is_amount or len(cell.text) > _LONGEST_REPEATED):
            return "(merged with above)" if cell.is_under else "(merged with left)"
        return cell.text

    texts = []
    for top, row in enumerate(rows):
        is_title = all(cell.is_beside for cell in row[1:])
        texts.append([shown(cell, top, left, is_title) for left, cell in enumerate(row)])
    return texts


def _in_cell(text: str) -> str:
    return re.sub(r"\s*\n\s*", "<br>", text.strip()).replace("|", r"\|")


def to_the_minute(stored: str | None) -> str:
    """Shorten an ISO 8601 time. Programs store zeros for an unknown one, which gives "".

    The zone is left out, because Word marks its author's local time as UTC.
    """
    text = (stored or "").strip()[:16]
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return ""
    return f"{moment:%Y-%m-%d %H:%M}"[: len(text)] if moment.year > 1900 else ""


def from_fields(year: int, month: int, day: int, hour: int, minute: int) -> str:
    return f"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}"


def from_word(bits: int) -> str:
    """DOC and RTF files pack a time into 32 bits, which [MS-DOC] calls a DTTM."""
    year = 1900 + (bits >> 20 & 511)
    return from_fields(year, bits >> 16 & 15, bits >> 11 & 31, bits >> 6 & 31, bits & 63)
