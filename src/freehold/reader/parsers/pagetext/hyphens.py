"""Join wrapped lines, and decide whether a hyphen at a line's end belongs to its word."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from .words import SOFT_HYPHEN, Word

_HYPHENS = ("-", "\N{HYPHEN}", SOFT_HYPHEN)
_WORD = re.compile(r"\w+(?:-\w+)*")
_ADDRESS_OR_CODE = re.compile(r"[@_\\/]|\w\.\w|[0-9]")
#: These words start a compound far more often than they are a word's first syllable.
_PREFIXES = {"self", "non", "well", "half", "cross"}
#: A hyphen before one of these stands for a word's ending, as in "pre- and postnatal".
_CONJUNCTIONS = {"and", "und", "oder", "bzw", "sowie"}


class Spelling:
    """Learns how a document spells its words, from the pages that have been read so far."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._splits_words = False

    def learn(self, words: Sequence[Word]) -> None:
        """Take in a page's words, in the file's order."""
        texts = [word.text.lower() for word in words]
        self._known.update(_WORD.findall(" ".join(set(texts))))
        halves = [_halves(one, other) for one, other in pairwise(texts) if one.endswith(_HYPHENS)]
        known_splits = sum(all(pair) and "".join(pair) in self._known for pair in halves)
        self._splits_words = self._splits_words or known_splits >= 2

    def join_lines(self, lines: Iterable[str], is_justified: bool = False) -> str:
        text = ""
        for line in lines:
            if text.endswith(_HYPHENS) and text[-2:-1].isalnum() and line:
                text = text[:-1] + self._joint(text.rpartition(" ")[2], line, is_justified)
            elif text and not (_is_unspaced(text[-1]) and _is_unspaced(line[:1])):
                text += " "
            text += line
        return text.replace(SOFT_HYPHEN, "-")

    def _joint(self, end: str, line: str, is_justified: bool) -> str:
        """Return what joins a hyphenated line end to the next line. By default the hyphen stays."""
        start = line.partition(" ")[0]
        first, second = _halves(end.lower(), start.lower())
        if _ADDRESS_OR_CODE.search(end + start) or f"{first}-{second}" in self._known:
            return "-"
        if second and first + second in self._known:
            return ""
        if start.rstrip(".") in _CONJUNCTIONS:
            return "- "
        if end.endswith(SOFT_HYPHEN):
            return ""
        is_compound = first in _PREFIXES or "-" in first + second
        is_one_word = end[-2].islower() and start[:1].islower() and not is_compound
        return "" if is_one_word and (is_justified or self._splits_words) else "-"


def _halves(end: str, start: str) -> tuple[str, str]:
    """Return the words on either side of a line's end, without their punctuation."""
    before, after = _WORD.findall(end), _WORD.match(start)
    return before[-1] if before else "", after[0] if after else ""


def _is_unspaced(character: str) -> bool:
    """Chinese and Japanese put no space between words."""
    return "\u3000" <= character <= "\u9fff" or "\uff00" <= character <= "\uff9f"
