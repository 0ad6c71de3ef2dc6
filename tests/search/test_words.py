"""Search by keyword, in any language."""

from freehold.search.terms import terms_of
from tests.support.documents import add, indexed, titles
from tests.support.embedder import searching
from tests.support.installation import eventually, table

#: Each note, with queries that have another form of one of its words.
NOTES = {
    "Omas Apfelkuchen mit Zimt": ["Kuchen", "Äpfel", "APFELKUCHENS"],
    "Die Privathaftpflichtversicherung ist bezahlt.": ["Versicherungen", "Haftpflicht"],
    "Das Passwort klebt auf dem Router.": ["Gästepasswort", "Passwörter"],
    "Wir haben uns drei Häuser angesehen.": ["Haus"],
    "Les chevaux sont dans le pré.": ["cheval"],
    "Hay que renovar las suscripciones en mayo.": ["suscripción", "renovación"],
    "De fietsverzekering loopt tot de zomer.": ["fietsen"],
    "Avain on autotallissa.": ["autotalli"],
    "Мы были в Москве у бабушки.": ["Москва", "бабушка"],
    "Kitaplarımızı kutuya koyduk.": ["kitaplar"],
    "الاجتماع في المدرسة": ["مدرسة"],
    "Sam fixed the door of the garage.": ["door", "fixing doors", "Sam garage"],
}
WANTED = {query: [text] for text, queries in NOTES.items() for query in queries}
UNRELATED = ["zzzqqq", "Wo ist die Leiter?", "où sont les clés", "Make a deck"]


def found(user, query):
    return [passage["text"] for passage in user.read("/api/search", q=query)["items"]]


def test_stems_and_parts_of_compounds_find_a_note_that_the_embedder_misses(user):
    for text in NOTES:
        add(user, "1", text)
    indexed(user)
    assert {query: found(user, query) for query in WANTED} == WANTED


def test_older_passages_get_their_stems_while_the_embedder_is_away(
    install, own_model, new_database
):
    freehold = install(table(own_model) + searching(own_model), database=new_database())
    del own_model.pages["/v1/embeddings"]
    user = freehold.start().user()
    for text in NOTES:
        add(user, "1", text)
    user.act("/api/memories", text="Die Haustür klemmt.", occurred_at="2021-03-04T10:00:00Z")
    for name, tags in (("knowledge", ""), ("memory", "4 March 2021")):
        for chunk_id, text in freehold.sql(f"SELECT id, text FROM {name}_chunks"):
            older = f"UPDATE {name}_chunks SET terms = :terms, has_forms = NULL WHERE id = :id"
            freehold.sql(older, terms=" ".join(terms_of(f"{tags} {text}")), id=chunk_id)
    assert (titles(user, "Kuchen"), titles(user, "Apfelkuchen")) == ([], ["1"])

    freehold.stop()
    freehold.start()
    eventually(lambda: titles(user, "Kuchen") and user.read("/api/memories", q="Tür")["items"])
    assert {query: found(user, query) for query in WANTED} == WANTED
    assert [found(user, query) for query in UNRELATED] == [[]] * len(UNRELATED)
    assert user.read("/api/memories", q="March 2021")["items"]
