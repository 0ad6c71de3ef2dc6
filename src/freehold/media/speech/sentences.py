"""Split text into sentences for a voice to read, also while it is still being written."""

import re
from collections.abc import Iterator
from itertools import accumulate

from freehold.media.speech.plain import plain_speech

MAX_PIECE = 300

# A full stop ends no sentence after a list's number, an initial or a title.
_END = re.compile(
    r"(?:(?<!\d)(?<!\b[A-Z])(?<!\b[DM]r)(?<!\bMrs)(?<!\bMs)\.|[!?…।؟]|(?<=\d{3})\.)"
    r"[\"')*_”»]{0,4} +(?=[^\sa-z])|[\u3002\uff01\uff1f]|\n"
)
# Until an image's brackets are closed, its description would pass for text.
_IN_IMAGE = re.compile(r"!\[[^]\n]*\Z")


def pieces(words: str) -> Iterator[str]:
    """Yield the sentences. A long one comes in several parts."""
    from semantic_text_splitter import TextSplitter

    splitter, start = TextSplitter(MAX_PIECE), 0
    for end in (*(found.end() for found in _END.finditer(words)), len(words)):
        yield from (p for p in splitter.chunks(words[start:end]) if any(map(str.isalnum, p)))
        start = end


def halves(piece: str) -> tuple[str, str]:
    """Cut at the space nearest its middle, if it has one."""
    middle = len(piece) // 2
    spaces = (at for at in range(1, len(piece)) if piece[at] == " ")
    cut = min(spaces, key=lambda at: abs(at - middle), default=middle)
    return piece[:cut], piece[cut:]


class SentenceSplitter:
    """Takes sentences from Markdown that is still growing, and remembers how far it has read."""

    def __init__(self) -> None:
        self._settled = 0
        # This counts letters and digits, because markup that is closed later changes the rest.
        self._read = 0

    def more(self, markdown: str, *, whole: bool) -> list[str]:
        """Return the sentences that have been completed since the last call."""
        ends = (found.end() for found in _END.finditer(markdown, self._settled))
        settled = len(markdown) if whole else max(ends, default=0)
        if settled <= self._settled or (not whole and _IN_IMAGE.search(markdown[:settled][-500:])):
            return []
        words = plain_speech(markdown[:settled])
        counts = [0, *accumulate(map(str.isalnum, words))]
        if counts[-1] <= self._read:
            self._settled = settled
            return []
        start = counts.index(self._read + 1) - 1
        # A sign before the first letter, as in "$5" or "-3", belongs to it.
        start = max(words.rfind(" ", 0, start) + 1, counts.index(self._read))
        self._settled, self._read = settled, counts[-1]
        return list(pieces(words[start:]))
