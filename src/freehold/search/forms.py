"""The other forms that a word is found by: its stems in other languages, and parts of compounds.

Every passage has the terms of `terms.py`, which stem English. A passage that may be in another
language has forms after them. Each form begins with a mark that no word has, so they never mix.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from freehold.search.languages import Language, is_common, is_sure, languages_of, stems_of
from freehold.search.terms import query_terms, terms_of, words_in
from freehold.store.text import fold

MAX_WORDS = 48

_STEM, _PART = "§", "¶"
_SHORTEST_PART, _LONGEST_PART = 3, 6
#: How much of a match it is when one word is a part of the other. A short part is often chance,
#: like the "car" in "carpet".
_IN_COMPOUND, _SHORT_IN_COMPOUND = 0.8, 0.4
#: Japanese writes its particles and endings in this script.
_HIRAGANA = re.compile("[\u3040-\u309f]+")


@dataclass(frozen=True)
class Word:
    """A word of a query."""

    #: The terms and forms that find it, each with how much of a match it is, up to 1.
    matches: dict[str, float]
    #: It may be a function word, as "door" is in Dutch. It then helps only to rank.
    is_doubtful: bool = False


def with_forms(terms: str, text: str) -> str:
    """Return a passage's terms, followed by the forms of its words."""
    words = words_in(text)
    languages = languages_of(words)
    if _is_only_english(languages):
        return terms
    stems = [
        stem
        for word in words
        if _has_forms(word) and not is_common(word, languages)
        for stem in sorted(stems_of(word, languages))
    ]
    parts = dict.fromkeys(part for stem in stems for part in _parts(stem))
    return " ".join([terms, *(_STEM + stem for stem in stems), *(_PART + part for part in parts)])


def without_forms(terms: str) -> str:
    return terms.partition(f" {_STEM}")[0]


def words_of(query: str) -> list[Word]:
    """Return the words to look for. Function words are left out, unless there are no others."""
    words = words_in(query)
    languages = languages_of(words)
    found = {
        term: Word({term: 1}, is_doubtful=bool(_HIRAGANA.fullmatch(term)))
        for term in query_terms(query)[:MAX_WORDS]
    }
    common = set()
    for word in dict.fromkeys(words):
        for term in found.keys() & terms_of(word):
            if is_common(word, languages):
                found[term] = Word({term: 1}, is_doubtful=True)
                common.add(term)
            elif _has_forms(word):
                found[term] = Word(_matches(word, languages) | {term: 1})
    if all(word.is_doubtful for word in found.values()):
        return [Word(word.matches) for word in found.values()]
    return [word for term, word in found.items() if not (term in common and is_sure(languages))]


def _has_forms(word: str) -> bool:
    return not any(character.isdigit() for character in word)


def _is_only_english(languages: frozenset[Language]) -> bool:
    return all(language.name == "english" for language in languages)


def _parts(stem: str) -> Iterator[str]:
    """Yield the start of each piece that a compound could be cut into. It needs no dictionary."""
    last_cut = len(stem) - _SHORTEST_PART
    for length in range(_SHORTEST_PART, min(last_cut, _LONGEST_PART) + 1):
        yield stem[:length]
    for cut in range(_SHORTEST_PART, last_cut + 1):
        yield stem[cut : cut + _LONGEST_PART]


def _matches(word: str, languages: frozenset[Language]) -> dict[str, float]:
    def share(piece: str) -> float:
        worth = _IN_COMPOUND if len(piece) > _SHORTEST_PART else _SHORT_IN_COMPOUND
        return worth * min(1, len(piece) / len(fold(word)))

    stems = stems_of(word, languages)
    matches = {_PART + stem[:_LONGEST_PART]: share(stem[:_LONGEST_PART]) for stem in stems}
    if not _is_only_english(languages):
        # The word may itself be a compound, of which a passage has one half as a word.
        cuts = range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1)
        halves = [half for cut in cuts for half in (word[:cut], word[cut:])]
        for half in (half for half in halves if len(half) > _SHORTEST_PART):
            matches |= {_STEM + stem: share(stem) for stem in stems_of(half, languages)}
    return matches | {_STEM + stem: 1 for stem in stems}
