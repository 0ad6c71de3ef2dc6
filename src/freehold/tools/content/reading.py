"""Show as much of a text as a model has room for: one part of it, or the passages that match."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, BinaryIO

from pydantic import Field

from freehold.errors import FreeholdError, Invalid
from freehold.models import tokens
from freehold.search.terms import query_terms, terms_of
from freehold.tools.tool import ToolContext

Find = Annotated[str, Field(max_length=2000, description="Words to look for, if it is long")]

#: No token is estimated at more bytes than this.
BYTES_PER_TOKEN = 4
SEARCHED_BYTES = 4 << 20
_PASSAGE_TOKENS = 90
#: A passage that scores less than this share of the best one would only distract.
_WEAKEST_MATCH = 0.3
_GAP = "[…]"
_PAGE = re.compile(r"\f?\[(?:Page|Slide) \d+\]\n")


class NotText(Invalid):
    def __init__(self) -> None:
        super().__init__("It is not UTF-8 text.")


def _decode(content: bytes) -> str:
    # UTF-16 without a mark is valid UTF-8, but full of NULs.
    if b"\0" in content:
        raise NotText
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise NotText from None


@dataclass(frozen=True)
class _Passage:
    #: The number of its first line.
    line: int
    text: str
    #: The line that began its page, unless the passage starts with that or the text has no pages.
    page: str = ""


@dataclass(frozen=True)
class TextPager:
    file: BinaryIO
    #: The most tokens to show.
    room: int
    numbered: bool = False
    #: If this is only the start of a longer text: how much of that has been read.
    unfinished: str = ""

    @property
    def size(self) -> int:
        return self.file.seek(0, 2)

    def fits(self) -> bool:
        return not self.unfinished and self._part(0)[1] >= self.size

    def show(self, offset: int = 0, find: str = "") -> str:
        """Return whole lines from a byte on, or the passages that match `find` if not all fit."""
        text, following = self._part(offset)
        if following >= self.size and not self.unfinished:
            return text or f"[nothing to read: it has {self.size} bytes]"
        missing = ""
        if find.strip() and not offset:
            if found := self._matches(find):
                return found
            where = "the part that was searched" if self._unsearched else "it"
            missing = f"None of those words are in {where}.{self._unsearched} "
        more = "More follows" if self.unfinished else f"{self.size - following} more bytes"
        return f"{text}\n[{missing}{more}: continue with offset={following}]"

    @property
    def _unsearched(self) -> str:
        if self.size > SEARCHED_BYTES:
            return f" Only the first {SEARCHED_BYTES >> 20} MiB were searched."
        if self.unfinished:
            return f" Searched: only {self.unfinished}. To search on, call again with find."
        return ""

    def offset_of(self, line: int) -> int:
        """Return the byte at which a line starts, counting lines from 1."""
        self.file.seek(0)
        while line > 1 and (piece := self.file.readline(1 << 20)):
            if piece.endswith(b"\n"):
                line -= 1
        return self.file.tell()

    def _part(self, offset: int) -> tuple[str, int]:
        """Return as many whole lines as fit, and the byte that follows them."""
        offset, text = self._window(offset, self.room * BYTES_PER_TOKEN)
        number = self._line_at(offset) if self.numbered else 1
        room, shown = self.room, list[str]()
        for line in lines_of(text):
            label = self._label(number)
            if (cost := tokens.estimate(label + line)) > room:
                # A line that could never fit comes in pieces.
                if cost > self.room:
                    at_least = "" if shown else line[:1]
                    line = tokens.head(line, room - len(label)) or at_least
                    shown.append(label + line if line else "")
                    offset += len(line.encode())
                break
            shown.append(label + line)
            number, room, offset = number + 1, room - cost, offset + len(line.encode())
        return "".join(shown).replace("\ufeff", "", 1).replace("\f[", "["), offset

    def _window(self, offset: int, length: int) -> tuple[int, str]:
        """Return the byte at which whole characters start, and about `length` bytes of them."""
        offset = min(offset, self.size)
        self.file.seek(offset)
        content = self.file.read(length + 8)
        start, end = _character_start(content, 0), _character_start(content, length + 4)
        return offset + start, _decode(content[start:end])

    def _line_at(self, offset: int) -> int:
        self.file.seek(0)
        starts = range(0, offset, 1 << 20)
        return 1 + sum(self.file.read(min(1 << 20, offset - at)).count(b"\n") for at in starts)

    def _label(self, number: int) -> str:
        return f"{number}\t" if self.numbered else ""

    def _matches(self, find: str) -> str | None:
        """Return the first lines and the best passages in the text's order, or None."""
        text = self._window(0, SEARCHED_BYTES)[1].removeprefix("\ufeff")
        passages = _passages(text, min(max(_PASSAGE_TOKENS, self.room // 40), self.room // 3))
        if not (best := ranked([passage.text for passage in passages], find, _WEAKEST_MATCH)):
            return None
        chosen, room = dict[int, str](), self.room
        # The answer often follows a matching heading, so neighbours fill the room that is left.
        neighbours = [at + step for at in best[: 1 + self.room // 1500] for step in (1, -1)]
        for at in dict.fromkeys([0, *best[:3], *neighbours[:1], *best[3:200], *neighbours]):
            if 0 <= at < len(passages):
                lines = enumerate(lines_of(passages[at].text), passages[at].line)
                shown = "".join(self._label(number) + line for number, line in lines)
                if (cost := tokens.estimate(shown + _GAP + passages[at].page)) <= room:
                    chosen[at], room = shown, room - cost
        joined = ""
        for at in sorted(chosen):
            if at and at - 1 not in chosen:
                joined = f"{joined.rstrip()}\n{_GAP}\n{passages[at].page}"
            joined += chosen[at]
        note = f"These are the start and the best matches in {self.size} bytes.{self._unsearched}"
        joined = joined.replace("\f[", "[")
        return f"{joined.rstrip()}\n[{note} For the rest, find other words or leave find out.]"


def content_at(context: ToolContext, path: str, limit: int) -> bytes:
    with context.workspace.reading(path) as file:
        if file.seek(0, 2) > limit:
            raise FreeholdError(f"{path} is over {limit >> 20} MiB. Work on it with shell.")
        file.seek(0)
        return file.read(limit)


def lines_of(text: str) -> list[str]:
    """Return the lines with their ends. Unlike `splitlines`, this counts as grep does."""
    *ended, last = text.split("\n")
    return [f"{line}\n" for line in ended] + ([last] if last else [])


def ranked(texts: list[str], query: str, weakest: float = 0) -> list[int]:
    """Return the indexes of the texts that have a word of the query, the best first, by BM25.

    Those that score less than the share `weakest` of the best are left out.
    """
    wanted = set(query_terms(query))
    counts = [Counter(term for term in terms_of(text) if term in wanted) for text in texts]
    spread = Counter(term for count in counts for term in count)
    weight = {t: math.log(1 + (len(texts) - n + 0.5) / (n + 0.5)) for t, n in spread.items()}
    scores = {
        at: sum(weight[term] * times / (times + 1.2) for term, times in count.items())
        for at, count in enumerate(counts)
        if count
    }
    least = weakest * max(scores.values(), default=0)
    return sorted((at for at in scores if scores[at] >= least), key=lambda at: -scores[at])


def _passages(text: str, size: int) -> list[_Passage]:
    """Split the text into passages of up to `size` tokens, at paragraphs where possible."""
    passages, first, held, used = [], 1, "", 0
    page = held_page = ""
    for number, line in enumerate(lines_of(text), 1):
        starts_page = bool(_PAGE.fullmatch(line))
        for piece in _pieces(line, size):
            cost = tokens.estimate(piece)
            paragraph_ended = held.endswith(("\n\n", "\n\r\n")) and used > size / 3
            if held and (used + cost > size or paragraph_ended or starts_page):
                passages.append(_Passage(first, held, held_page))
                first, held, used, held_page = number, "", 0, "" if starts_page else page
            held, used = held + piece, used + cost
        page = line if starts_page else page
    return [*passages, _Passage(first, held, held_page)]


def _pieces(line: str, size: int) -> list[str]:
    """Split a long line after sentences or words, into pieces of up to `size` tokens."""
    pieces, at = [], 0
    while at < len(line):
        piece = tokens.head(line[at : at + size * BYTES_PER_TOKEN], size) or line[at]
        if at + len(piece) < len(line):
            ends = (piece.rfind(mark, len(piece) // 3) for mark in (". ", " "))
            piece = piece[: next((piece.index(" ", end) + 1 for end in ends if end > 0), None)]
        pieces.append(piece)
        at += len(piece)
    return pieces


def _character_start(content: bytes, position: int) -> int:
    """Move past the continuation bytes of a UTF-8 character."""
    limit = min(position + 3, len(content))
    while position < limit and content[position] & 0xC0 == 0x80:
        position += 1
    return position
