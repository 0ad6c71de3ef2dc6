"""One score from a passage's meaning, words and language, and whether it is a match at all.

`closeness` is on the scale of `baseline.py`. It is None where the passage has no vector yet, or the
query got none. The numbers were chosen on the tuning halves of `bench/retrieval.py`.
"""

import unicodedata
from collections import Counter
from enum import Enum, auto

from freehold.search.forms import with_forms, words_of
from freehold.search.keywords import Match
from freehold.search.languages import AFTER_LATIN, has_english, is_known, languages_of
from freehold.search.terms import terms_of, words_in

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
#: The start of a text shows its language well enough, and a search looks at hundreds of texts.
_SAMPLE_CHARACTERS = 300
#: Latin names are common amid other scripts, so this share of other letters decides the script.
_OTHER_SCRIPT = 0.25
_LATIN = "LATIN"
#: Japanese mixes these with Chinese characters.
_KANA = ("HIRAGANA", "KATAKANA")


class Pairing(Enum):
    #: Both may be in English, or the query does not show its language.
    USUAL = auto()
    #: Both seem to be in one language, which is not English.
    SAME = auto()
    DIFFERENT = auto()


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


class QueryLanguage:
    def __init__(self, query: str) -> None:
        self._script, words = _sample(query)
        # One function word is all that most queries have.
        self._languages = languages_of(words, evidence=1)
        # That one word may be an English noun, as the Dutch "door" is, so it takes two to rule
        # English out.
        self._may_be_english = self._script == _LATIN and has_english(languages_of(words))

    def pairing(self, passage: str) -> Pairing:
        script, words = _sample(passage)
        if script != self._script:
            return Pairing.DIFFERENT
        languages = languages_of(words)
        if self._may_be_english and has_english(languages):
            return Pairing.USUAL
        if languages.isdisjoint(self._languages):
            return Pairing.DIFFERENT
        return Pairing.SAME if script != _LATIN or is_known(self._languages) else Pairing.USUAL


def _sample(text: str) -> tuple[str, set[str]]:
    """Return the script and the words that the text starts with."""
    start = text[:_SAMPLE_CHARACTERS]
    return _script_of(start), {*words_in(start)}


def _script_of(text: str) -> str:
    if text.isascii():
        return _LATIN
    letters = [character for character in text if character.isalpha()]
    names = (unicodedata.name(letter, "") for letter in letters if letter >= AFTER_LATIN)
    others = Counter(
        "CJK" if name.startswith(_KANA) else name.partition(" ")[0]
        for name in names
        if _LATIN not in name
    )
    return others.most_common(1)[0][0] if others.total() > _OTHER_SCRIPT * len(letters) else _LATIN
