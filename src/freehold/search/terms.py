"""Text as the words that keyword search matches, the same on both databases and in any script."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

import Stemmer

from freehold.store.text import fold

# Thai, Lao, Myanmar and Khmer; then Chinese, Japanese and Korean.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
    "\u2e80-\u2fdf\u3005\u3040-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
_LONGEST = 40
COMMON = frozenset(
    """a about am an and are as at be been but by can could did do does for from had has have he her
    him his how i if in into is it its me my of on or our s she so t than that the their them then
    there these they this those to us was we were what when where which who whom why will with would
    you your""".split()  # noqa: SIM905
)


def terms_of(text: str) -> list[str]:
    return list(_terms(text, single=True))


def query_terms(text: str) -> list[str]:
    """Return a query's terms without the commonest English words, unless it has no others."""
    terms = dict.fromkeys(_terms(text, single=False))
    return [term for term in terms if term not in COMMON] or list(terms)


def words_in(text: str) -> list[str]:
    """Return the words in lower case, with the accents that stemmers go by."""
    lower = unicodedata.normalize("NFKC", text).lower().replace("i\u0307", "i")
    return [word[:_LONGEST] for _, word in _pattern().findall(lower) if word]


def _terms(text: str, *, single: bool) -> Iterator[str]:
    for run, word in _pattern().findall(unicodedata.normalize("NFC", fold(text))):
        if word:
            yield word if word in COMMON else _stem(word[:_LONGEST])
        else:  # With no spaces to go by, each pair of characters stands for a word.
            yield from (run[at : at + 2] for at in range(len(run) - 1))
            if single or len(run) == 1:
                yield from run


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    # A stemmer cannot be shared between threads.
    return str(Stemmer.Stemmer("english", 0).stemWord(word)) if word.isascii() else word


@cache
def _pattern() -> re.Pattern[str]:
    """Return the pattern for words. Python's \\w omits the vowel signs of Indian scripts."""
    signs = "".join(c for c in map(chr, range(0x300, 0xE00)) if unicodedata.category(c)[0] == "M")
    return re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{signs}])+)")
