"""One score from a passage's meaning and its words, and whether it is a match at all.

`closeness` is on the scale of `baseline.py`. It is None where the passage has no vector yet, or the
query got none. The numbers were chosen on the tuning halves of `bench/retrieval.py`.
"""

from freehold.search.forms import with_forms, words_of
from freehold.search.keywords import Match
from freehold.search.pairing import Pairing
from freehold.search.terms import terms_of

_WORDS_WEIGHT = 0.4
#: About how close a passage is that has every word of the query.
_CLOSENESS_OF_ALL_WORDS = 0.6
#: A passage is related if it is this close, or less close and has a word of the query, or has this
#: much of the query. One sentence in a long passage hardly moves its meaning.
_CLOSE, _CLOSE_WITH_A_WORD, _COVERED = 0.15, 0.08, 0.45
#: This is taken from the closeness of a passage in another language than the query. People mostly
#: ask in the note's language, so another comes first only if it is clearly closer.
_OTHER_LANGUAGE = 0.05
#: Outside English the right passage is often less close, so this much less makes it related.
_SAME_LANGUAGE = 0.03
#: Outside English a few matching words are often chance pieces of compounds or pairs of characters.
#: Their weight is then scaled by how much of the query they are, but by no less than this.
_FEW_WORDS = 0.5


def score(closeness: float | None, words: Match, pairing: Pairing) -> float:
    weight = _WORDS_WEIGHT
    if closeness is None:
        closeness = _CLOSENESS_OF_ALL_WORDS * words.coverage
    elif pairing is Pairing.DIFFERENT:
        closeness -= _OTHER_LANGUAGE
    elif pairing is Pairing.SAME:
        weight *= max(_FEW_WORDS, words.coverage)
    return max(closeness, 0) + weight * words.score


def is_related(closeness: float | None, words: Match, pairing: Pairing) -> bool:
    if closeness is None:
        return words.coverage > 0
    needed = _CLOSE_WITH_A_WORD if words.coverage else _CLOSE
    if pairing is Pairing.SAME:
        needed -= _SAME_LANGUAGE
    return closeness >= needed or words.coverage >= _COVERED


def words_in_common(text: str, query: str) -> int:
    """Return how many of the query's words the text has, in any form that search knows."""
    terms = {*with_forms(" ".join(terms_of(text)), text).split()}
    return sum(bool(word.found_in(terms)) for word in words_of(query) if not word.is_doubtful)


def has_most_words(text: str, query: str) -> bool:
    """Return whether the text has at least two of the query's words, and at least half of them."""
    total = sum(not word.is_doubtful for word in words_of(query))
    return words_in_common(text, query) >= max(2, total / 2)
