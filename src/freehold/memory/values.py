"""The parts of a memory that give it away, wherever they are repeated in other words."""

import re

from freehold.memory.records import Memory
from freehold.search.terms import COMMON

_WORD = re.compile(r"\w+(?:[-.,:/@+'’]\w+)*")  # noqa: RUF001
_PIECE = re.compile(r"[A-Za-z0-9]+")
#: A sentence such as "The safe code is ...", up to where it states its value.
_TOPIC = re.compile(
    r"(?:^|(?<=[.!?] ))(?:the|my|our|his|her|their|your|an?)\b[^.!?:=]{1,60}?"
    r"(?:\b(?:is|are|was|were)\b(?: called| named)?|[:=])",
    re.IGNORECASE,
)
_GROUPED_NUMBER = re.compile(r"\d+(?:[ -]\d+)+")
#: Years, dates, times of day, ordinals and round amounts.
_EVERYDAY_NUMBER = re.compile(
    r"(?:19|20)\d\d(?:-\d\d-\d\d)?|\d\d?[./]\d\d?[./]\d+|\d\d?(?::\d\d|[a-z]{2})|[\d,.]{1,5}00"
)
#: These say who a memory is about, and nothing of them.
_FILLERS = COMMON | {"user", "user's", "not", "no", "has", "all", "also"}


def values_in(memory: Memory) -> set[str]:
    """Return its numbers and names, and all its other words but for those that name its topic."""
    text, words = memory.text, set[str]()
    topics = [found.span() for found in _TOPIC.finditer(text)]
    for word in _WORD.finditer(text):
        is_plain = word[0].replace("'", "").isalpha() and word[0].islower()
        if not (is_plain and any(start <= word.start() < end for start, end in topics)):
            words.add(word[0].removesuffix("'s"))
    words |= {relation.object for relation in memory.relations}
    for code in codes_in(text):  # A reply may group its digits in another way.
        pieces = _PIECE.findall(code)
        words |= {code, "".join(pieces), *(piece for piece in pieces if len(piece) > 2)}
    return {word for word in map(str.lower, words) if word not in _FILLERS and len(word) > 1}


def codes_in(text: str) -> set[str]:
    """Return the codes, long numbers and addresses, which nobody else says by chance."""
    found = {*_GROUPED_NUMBER.findall(text), *_WORD.findall(text)}
    codes = {word.lower() for word in found if len(word) >= 4 and re.search(r"[@\d]", word)}
    return {code for code in codes if not _EVERYDAY_NUMBER.fullmatch(code)}
