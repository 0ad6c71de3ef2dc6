"""Which languages a text may be in, and the stems of its words in those languages."""

import threading
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import Stemmer

from freehold.search.terms import words_in
from freehold.store.text import fold

AFTER_LATIN = "\u0250"

#: With fewer function words than this, a text may be in any language.
_MIN_FUNCTION_WORDS = 2
#: A language is possible if it has this share of the function words of the likeliest one.
_MIN_SHARE = 0.6
_SHORTEST_STEM = 3

_stemmer_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class SearchLanguage:
    name: str
    script: str
    common: frozenset[str]


def languages_of(
    words: Iterable[str], evidence: int = _MIN_FUNCTION_WORDS
) -> frozenset[SearchLanguage]:
    """Return the languages whose function words the text uses most, or all if it has too few.

    A short note or a query seldom shows its language, and a wrong guess would hide a match.
    """
    counts = Counter(language for word in words for language in _languages_by_word().get(word, ()))
    most = max(counts.values(), default=0)
    if most < evidence:
        return _all_languages()
    return frozenset(language for language, count in counts.items() if count >= _MIN_SHARE * most)


def is_known(languages: frozenset[SearchLanguage]) -> bool:
    return languages != _all_languages()


def is_common(word: str, languages: frozenset[SearchLanguage]) -> bool:
    return not languages.isdisjoint(_languages_by_word().get(word, ()))


def has_english(languages: frozenset[SearchLanguage]) -> bool:
    return not languages.isdisjoint(only_english())


@cache
def only_english() -> frozenset[SearchLanguage]:
    return frozenset(one for one in _all_languages() if one.name == "english")


def is_only_english(languages: frozenset[SearchLanguage]) -> bool:
    return languages <= only_english()


def is_english(text: str) -> bool:
    return may_be_english(text) and is_only_english(languages_of(words_in(text)))


def may_be_english(text: str) -> bool:
    letters = [character for character in text if character.isalpha()]
    is_latin = 2 * sum(letter < AFTER_LATIN for letter in letters) > len(letters)
    return is_latin and has_english(languages_of(words_in(text)))


@lru_cache(maxsize=50_000)
def stems_of(word: str, languages: frozenset[SearchLanguage]) -> frozenset[str]:
    """Return the word's stems without accents. The word itself is one of them."""
    script = unicodedata.name(word[0], "").partition(" ")[0]
    stemmers = [_stemmer(one.name) for one in languages if one.script == script]
    with _stemmer_lock:  # A stemmer cannot be used by two threads at once.
        stems = {fold(stemmer.stemWord(word)) for stemmer in stemmers if stemmer}
    return frozenset(stem for stem in stems if len(stem) >= _SHORTEST_STEM) | {fold(word)}


@cache
def _all_languages() -> frozenset[SearchLanguage]:
    scripts = tomllib.loads(Path(__file__).with_name("common_words.toml").read_text("utf-8"))
    return frozenset(
        SearchLanguage(name, script.upper(), frozenset(words.split()))
        for script, languages in scripts.items()
        for name, words in languages.items()
    )


@cache
def _languages_by_word() -> dict[str, list[SearchLanguage]]:
    found: dict[str, list[SearchLanguage]] = {}
    for language in _all_languages():
        for word in language.common:
            found.setdefault(word, []).append(language)
    return found


@cache
def _stemmer(name: str) -> Stemmer.Stemmer | None:
    return Stemmer.Stemmer(name, 0) if name in Stemmer.algorithms() else None
