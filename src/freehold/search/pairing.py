"""Whether a passage is in the language of the query."""

import unicodedata
from collections import Counter
from enum import Enum, auto

from freehold.search.languages import AFTER_LATIN, has_english, is_known, languages_of
from freehold.search.terms import words_in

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
