"""Ranking by whether a note is in the language of the query."""

import math

import pytest

from freehold.search.baseline import UNRELATED
from freehold.search.forms import words_of
from freehold.search.relevance import Pairing, QueryLanguage
from tests.support.documents import add, indexed, titles
from tests.support.installation import table

GERMAN = "Die Tonne steht hinter dem Haus."
FRENCH = "La poubelle est dans le jardin."
ENGLISH = "The code of the garage is 4821."


@pytest.mark.parametrize(
    ("query", "passage", "pairing"),
    [
        ("Wo ist der Müll?", GERMAN, Pairing.SAME),
        ("Eimer für Abfall", GERMAN, Pairing.SAME),
        ("Eimer für Abfall", FRENCH, Pairing.DIFFERENT),
        ("Wo ist der Müll?", ENGLISH, Pairing.DIFFERENT),
        ("Wo ist der Müll?", "Tonne: dienstags", Pairing.SAME),
        ("Where is the rubbish?", GERMAN, Pairing.DIFFERENT),
        ("Where is the rubbish?", ENGLISH, Pairing.USUAL),
        ("door code", ENGLISH, Pairing.USUAL),
        ("door code", "Bike lock 1234", Pairing.USUAL),
        ("rubbish", GERMAN, Pairing.USUAL),
        ("iPhoneの充電器", "ケーブルは引き出しの中", Pairing.SAME),
        ("где мусор", GERMAN, Pairing.DIFFERENT),
        ("the size of a β cell", ENGLISH, Pairing.USUAL),
        ("4821 €", ENGLISH, Pairing.USUAL),
    ],
)
def test_a_query_and_a_passage_show_whether_they_share_a_language(query, passage, pairing):
    assert QueryLanguage(query).pairing(passage) is pairing


def test_the_language_of_the_query_decides_only_between_notes_that_are_about_as_close(
    install, own_model
):
    # Each note has a direction of its own. A query has these cosines with the notes.
    notes = {"de": GERMAN, "fr": FRENCH, "en": ENGLISH}
    cosines = {
        "Wohin mit Abfall?": (0.3, 0.33, 0),
        "Wohin mit Unrat?": (0.3, 0.4, 0),
        "Wohin mit Kehricht?": (0.135, 0.135, 0),
        "Where does rubbish go?": (0.135, 0, 0.135),
        "Wohin mit Schrott vom Haus?": (0.2, 0.31, 0),
    }
    vectors = {text: [0, 0, 0, 0, 1] for text in UNRELATED}
    for place, (title, text) in enumerate(notes.items()):
        vectors[f"{title}\n{text}"] = [int(place == n) for n in range(5)]
    for query, row in cosines.items():
        vectors[query] = [*row, math.sqrt(1 - math.hypot(*row) ** 2), 0]
    own_model.pages["/v1/embeddings"] = lambda body: {
        "data": [{"embedding": vectors[text]} for text in body["input"]]
    }
    settings = f'[embeddings]\nurl = "{own_model.url}"\n[rerank]\nenabled = false'
    user = install(table(own_model) + settings).start().user()
    for title, text in notes.items():
        add(user, title, text)
    indexed(user)
    assert titles(user, "Wohin mit Abfall?") == ["de", "fr"]
    assert titles(user, "Wohin mit Unrat?") == ["fr", "de"]
    assert titles(user, "Wohin mit Kehricht?") == ["de"]
    assert titles(user, "Where does rubbish go?") == []
    # One word of the query is too little to outvote a note that is closer in meaning.
    assert titles(user, "Wohin mit Schrott vom Haus?") == ["fr", "de"]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("Sam's birthday", ["sam"]),
        ("Is Dan allergic to nuts?", ["dan"]),
        ("is dan allergic to nuts", ["dan"]),
        ("Ben Kim address", ["ben", "kim"]),
        ("call Ali to confirm", ["ali"]),
        ("NAS OS version", ["nas", "os"]),
    ],
)
def test_a_name_is_not_taken_for_another_languages_function_word(query, names):
    sure = [word for word in words_of(query) if not word.is_doubtful]
    assert all(any(name in word.matches for word in sure) for name in names)
