"""Scan a Markdown note line by line. A full parser would take minutes over a vault."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property

from freehold import front_matter
from freehold.errors import Invalid
from freehold.store.text import fold

_FENCE = re.compile(r"[\s>]*(?:[-*+] +)?(`{3,}+(?!.*`)|~{3,})(.*)")
_CODE = re.compile(r"``.{1,1000}?``|`[^`]{1,1000}`|%%.{1,1000}?%%")
_BOX = re.compile(r"[\s>]*(?:[-*+]|\d+[.)])\s+\[(.)\]\s+\S")
_TODO = re.compile(r"\bTODO\b")
_DAY = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
_HEADING = re.compile(r"[\s>]*#{1,6}\s+(.*)")
_UNDERLINE = re.compile(r" {0,3}(=+|-+)\s*")
_BLOCK = re.compile(r"(?:^|\s)(\^[\w-]+)\s*$")
_HTML_ID = re.compile(r"""\b(?:id|name)=["']([^"']{1,200})""")
_ADDRESS = re.compile(r"\]\([^()]*\)")


def anchor(heading: str) -> str:
    """Reduce a heading to its letters and digits, which every editor's slug keeps."""
    return re.sub(r"[\W_]+", "", fold(heading))


@dataclass(frozen=True)
class MarkdownNote:
    path: str
    text: str
    changed: float

    @cached_property
    def lines(self) -> list[tuple[int, str]]:
        """The lines outside fenced code, each with its number."""
        kept, fence = [], ""
        for number, line in enumerate(self.text.split("\n"), 1):
            found = _FENCE.match(line)
            if fence:
                closes = found and found[1].startswith(fence) and not found[2].strip()
                fence = "" if closes else fence
            elif found:
                fence = found[1]
            else:
                kept.append((number, line))
        return kept

    def prose(self) -> Iterator[tuple[int, str]]:
        return ((number, _CODE.sub(" ", line)) for number, line in self.lines)

    def anchors(self) -> set[str]:
        found, above = set[str](), ""
        for _, line in self.lines:
            if heading := _HEADING.match(line):
                found.add(anchor(_ADDRESS.sub("", heading[1])))
            elif _UNDERLINE.fullmatch(line):
                found.add(anchor(above))
            elif block := _BLOCK.search(line):
                found.add(anchor(block[1]))
            found |= {*map(anchor, _HTML_ID.findall(line))}
            above = line
        return found

    def aliases(self) -> list[str]:
        block, _ = front_matter.split(self.text, max_characters=len(self.text))
        if block and "aliases" in block:
            with suppress(Invalid):
                given = (front_matter.load_as_text(block) or {}).get("aliases")
                names = given if isinstance(given, list) else [given]
                return [name for name in names if isinstance(name, str)]
        return []

    def todos(self) -> Iterator[tuple[int, str, date]]:
        """Yield the open TODOs, each dated by its line, the note's path or the last edit."""
        edited = datetime.fromtimestamp(self.changed, UTC).astimezone().date()
        for number, line in self.lines:
            box = _BOX.match(line)
            is_open = box[1].isspace() if box else _TODO.search(_CODE.sub("", line))
            if is_open:
                yield number, line, _day_in(line) or _day_in(self.path) or edited


def _day_in(text: str) -> date | None:
    for written in sorted(_DAY.findall(text)):
        with suppress(ValueError):
            return date.fromisoformat(written)
    return None
