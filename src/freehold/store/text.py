"""Text as it is searched: the same on both databases, and in any script."""

import re
import unicodedata

import sqlalchemy as sa

MAX_WORDS = 12

_ACCENTS = re.compile("[\0\u0300-\u036f]")


def fold(text: str) -> str:
    """Return the text without case or accents, for matching words as substrings."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())


def words_of(query: str) -> list[str]:
    return fold(query).split()[:MAX_WORDS]


def has_all(folded: sa.ColumnElement[str], query: str) -> sa.ColumnElement[bool]:
    return sa.and_(sa.true(), *(folded.contains(word, autoescape=True) for word in words_of(query)))


def paired(text: str) -> str:
    """Join surrogate pairs, which YAML leaves of JSON's escapes for emoji and UTF-8 refuses."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
