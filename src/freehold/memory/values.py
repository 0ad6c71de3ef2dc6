"""Find the words of a memory that would reveal it, even if repeated in another sentence."""

import re

from freehold.memory.quotes import Values
from freehold.memory.records import Memory
from freehold.search.terms import COMMON

_WORD = re.compile(r"\w+(?:[-.,:/@+'’]\w+)*")  # noqa: RUF001
_PIECE = re.compile(r"[A-Za-z0-9]+")
#: Matches the start of a sentence such as "The safe code is ...", up to its value.
_TOPIC = re.compile(
    r"(?:^|(?<=[.!?] ))(?:the|my|our|his|her|their|your|an?)\b[^.!?:=]{1,60}?"
    r"(?:\b(?:is|are|was|were)\b(?: called| named)?|[:=])",
    re.IGNORECASE,
)
_GROUPED_NUMBER = re.compile(r"\d+(?:[ -]\d+)+")
#: Years, dates, times of day and round amounts.
_EVERYDAY_NUMBER = re.compile(
    r"(?:19|20)\d\d(?:-\d\d-\d\d)?|\d\d?[./]\d\d?[./]\d+|\d\d?:\d\d|[\d,.]{1,5}00"
)
_NAMES_A_SECRET = re.compile(
    r"\b(?:\w*(?<!post)(?<!zip)code|pin|pass(?:w\w*|phrase)|combination)\b", re.IGNORECASE
)
#: These words reveal nothing about the person.
_FILLERS = COMMON | {"user", "not", "no", "all", "also"}
#: If a memory states its value in no more words than this, each of them gives it away.
_FEW_WORDS = 3
_RARE_LETTERS = 8


def values_in(memory: Memory) -> Values:
    """Sort a memory's words into those that reveal it alone and those that do so only together."""
    topics = [found.span() for found in _TOPIC.finditer(memory.text)]
    revealing, stated, of_topic = set[str](), set[str](), set[str]()
    for found in _WORD.finditer(memory.text):
        word = found[0].removesuffix("'s")
        if word.lower() in _FILLERS or len(word) < 2:
            continue
        if not (word.isalpha() and word.islower()) or len(word) >= _RARE_LETTERS:
            revealing.add(word.lower())
        elif any(start <= found.start() < end for start, end in topics):
            of_topic.add(word)
        else:
            stated.add(word)
    if len(stated) <= _FEW_WORDS or _NAMES_A_SECRET.search(memory.text):
        revealing |= stated
    revealing |= {relation.object.lower() for relation in memory.relations}
    for code in codes_in(memory.text):  # A reply may group its digits in another way.
        pieces = _PIECE.findall(code)
        revealing |= {code, "".join(pieces), *(piece for piece in pieces if len(piece) > 2)}
    return Values(alone=revealing, together=(stated | of_topic) - revealing)


def codes_in(text: str) -> set[str]:
    """Return the codes, long numbers and addresses, and any number that is called a secret."""
    if _NAMES_A_SECRET.search(text):
        return {word for word in _words_in(text) if len(word) >= 4 and re.search(r"[@\d]", word)}
    return unique_codes_in(text)


def unique_codes_in(text: str) -> set[str]:
    """Return only the codes that nobody says by chance."""
    codes = {word for word in _words_in(text) if "@" in word or sum(map(str.isdigit, word)) >= 4}
    return {code for code in codes if not _EVERYDAY_NUMBER.fullmatch(code)}


def _words_in(text: str) -> set[str]:
    return {word.lower() for word in (*_GROUPED_NUMBER.findall(text), *_WORD.findall(text))}
