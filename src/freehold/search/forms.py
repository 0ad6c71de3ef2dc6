"""The other forms that a word is found by: its stems in other languages, and parts of compounds.

Every passage has the terms of `terms.py`, which stem English. A passage that may be in another
language has forms after them. Each form begins with a mark that no word has, so they never mix.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from freehold.search.languages import (
    SearchLanguage,
    has_english,
    is_common,
    is_known,
    is_only_english,
    languages_of,
    only_english,
    stems_of,
)
from freehold.search.terms import query_terms, terms_of, words_in
from freehold.store.text import fold

MAX_WORDS = 48

_WRITTEN_WORD = re.compile(r"\w+")
_STEM, _PART = "§", "¶"
_SHORTEST_PART, _LONGEST_PART = 3, 6
#: How much of a match it is when the word is a part of a longer one.
_IN_COMPOUND = 0.8
#: A piece of three letters counts for less. It is often chance, like the "car" in "carpet".
_SHORT_PIECE = 0.5
#: A query such as "make it so" has only function words, which are weak evidence of a match.
_FUNCTION_WORD = 0.4
#: Japanese writes its particles and endings in this script.
_HIRAGANA = re.compile("[\u3040-\u309f]+")


@dataclass(frozen=True)
class QueryWord:
    #: The terms and forms that find it, each with how much of a match it is, up to 1.
    matches: dict[str, float]
    #: Whether it may be a function word, as "door" is in Dutch. It then only helps to rank.
    is_doubtful: bool = False
    #: Stems that are longer than the parts in the index, which hold only a stem's start.
    long_stems: tuple[str, ...] = ()

    def found_in(self, terms: Collection[str]) -> dict[str, float]:
        """Return those of a passage's terms that match, each with how much of a match it is."""
        found = {term: weight for term, weight in self.matches.items() if term in terms}
        for stem in self.long_stems:
            part = _PART + stem[:_LONGEST_PART]
            if part in found and any(stem in term for term in terms):
                found[part] = _IN_COMPOUND
        return found


def with_forms(terms: str, text: str) -> str:
    """Return a passage's terms, followed by the forms of its words."""
    words = words_in(text)
    languages = languages_of(words)
    if is_only_english(languages):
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


def words_of(query: str) -> list[QueryWord]:
    """Return the words to look for. Function words are left out, unless there are no others."""
    words = words_in(query)
    names = _names_in(query)
    languages = languages_of(word for word in words if word not in names)
    # "Is Dan in?" has two Dutch function words, so English decides wherever it is possible.
    deciding = only_english() if is_known(languages) and has_english(languages) else languages
    found = {
        term: QueryWord({term: 1}, is_doubtful=bool(_HIRAGANA.fullmatch(term)))
        for term in query_terms(query)[:MAX_WORDS]
    }
    common = set()
    for word in dict.fromkeys(words):
        for term in found.keys() & terms_of(word):
            if word not in names and is_common(word, deciding):
                found[term] = QueryWord({term: 1}, is_doubtful=True)
                common.add(term)
            elif _has_forms(word):
                found[term] = _with_other_forms(word, term, languages)
    if all(word.is_doubtful for word in found.values()):
        weight = _FUNCTION_WORD if is_known(languages) else 1
        return [QueryWord({term: weight}) for term in found]
    return [word for term, word in found.items() if not (term in common and is_known(languages))]


def _names_in(query: str) -> set[str]:
    """Return the words that are written as names. Many are function words in some language."""
    written = _WRITTEN_WORD.findall(query)
    # A first word has a capital anyway. It is a name before an 's, or as in "Ben Kim".
    second = "".join(written[1:2])
    is_first_a_name = second == "s" or (
        second[:1].isupper() and is_common(second.lower(), languages_of(()))
    )
    candidates = written if is_first_a_name else written[1:]
    capitalised = [word for word in candidates if word[0].isupper()]
    found = {word for one in capitalised for word in words_in(one)}
    return {word for word in found if not is_common(word, only_english())}


def _has_forms(word: str) -> bool:
    return not any(character.isdigit() for character in word)


def _parts(stem: str) -> Iterator[str]:
    """Yield the start of each piece that a compound could be cut into. It needs no dictionary."""
    last_cut = len(stem) - _SHORTEST_PART
    for length in range(_SHORTEST_PART, min(last_cut, _LONGEST_PART) + 1):
        yield stem[:length]
    for cut in range(_SHORTEST_PART, last_cut + 1):
        yield stem[cut : cut + _LONGEST_PART]


def _with_other_forms(word: str, term: str, languages: frozenset[SearchLanguage]) -> QueryWord:
    def share(piece: str) -> float:
        weight = 1 if len(piece) > _SHORTEST_PART else _SHORT_PIECE
        return weight * min(1, len(piece) / len(fold(word)))

    stems = stems_of(word, languages)
    starts = {stem[:_LONGEST_PART] for stem in stems}
    # Another language's stemmer can leave three letters of a long word, which many words contain.
    selective = [start for start in starts if len(start) > min(_SHORTEST_PART, len(word) - 3)]
    matches = {_PART + start: _IN_COMPOUND * share(start) for start in selective}
    if not is_only_english(languages):
        # The word may itself be a compound, of which a passage has one half as a word.
        cuts = range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1)
        halves = [half for cut in cuts for half in (word[:cut], word[cut:])]
        for half in (half for half in halves if len(half) > _SHORTEST_PART):
            matches |= {_STEM + stem: share(stem) for stem in stems_of(half, languages)}
    matches |= {_STEM + stem: 1 for stem in stems} | {term: 1}
    return QueryWord(matches, long_stems=tuple(stems - starts))
