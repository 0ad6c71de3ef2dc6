import numpy as np
import pytest
from aiohttp import web

from tests.support.documents import add, indexed, titles
from tests.support.embedder import Embedder
from tests.support.installation import eventually, table

NOTES = {
    "Apfelkuchen": "Butter, Zucker und Mehl verrühren, mit Äpfeln belegen und 45 Minuten backen.",
    "Heizung": "Der Monteur reinigt die Gastherme immer im Oktober.",
    "Reifen": "Die Winterreifen sind in der Werkstatt am Bahnhof eingelagert.",
    "Zahnarzt": "Die Füllung unten links wird am 4. Februar erneuert.",
    "Miete": "Die Kaltmiete beträgt 940 Euro, die Kaution 2820 Euro.",
    "Minka": "Die Katze bekommt morgens und abends eine halbe Tablette.",
    "Router": "Das Passwort für das WLAN klebt auf der Unterseite.",
    "Müll": "Die Tonne wird jeden zweiten Dienstag geleert.",
    "Klavier": "Der Unterricht ist mittwochs um halb fünf.",
    "Steuer": "Die Erklärung muss bis Ende Juli abgegeben sein.",
}
QUESTIONS = {
    "Kuchen": "Apfelkuchen",
    "Wann wird der Kessel gewartet?": "Heizung",
    "Autoräder für Schnee": "Reifen",
    "Was zahlen wir für die Wohnung?": "Miete",
    "Wie komme ich ins Internet?": "Router",
    "Unterlagen fürs Finanzamt": "Steuer",
    "dentist appointment": "Zahnarzt",
    "médicament du chat": "Minka",
    "¿Cuándo recogen la basura?": "Müll",
    "ピアノのレッスンはいつ": "Klavier",
}


def test_the_embedded_models_are_fetched_on_first_use_and_find_by_meaning(install, model):
    freehold = install(f'{table(model)}[embeddings]\nprofile = "english"').start()
    assert not (freehold.home / "models").exists()
    user, german = freehold.user(), freehold.user()
    add(user, "One", "Berlin is well known for its museums.")
    add(user, "Two", "Berlin had 3,520,031 registered inhabitants in an area of 891 square km.")
    add(user, "Three", "The boiler is serviced every October.")
    for title, text in NOTES.items():
        add(german, title, text)
    indexed(user), indexed(german)
    assert titles(user, "heating maintenance") == ["Three"]
    assert {asked: "".join(titles(german, asked)[:1]) for asked in QUESTIONS} == QUESTIONS
    for asked in ("zzzqqq", "asdf jklö", "Make a deck"):
        assert titles(user, asked) == titles(german, asked) == []

    def lead(**options):
        found = user.read("/api/search", q="How many people live in Berlin?", **options)["items"]
        scores = {one["title"]: one["score"] for one in found}
        return scores["Two"] - scores["One"]

    assert lead() > max(0.2, lead(rerank=False) + 0.2)
    assert freehold.output.count("Downloading") == 3

    facts = ["I make bread on Sundays.", "Ich bin allergisch gegen Erdnüsse.", "My car is a Skoda."]
    for fact in facts:
        user.act("/api/memories", text=fact)
    assert user.read("/api/memories", q="zzzqqq")["items"] == []
    assert recalled(user, "Make a deck") == recalled(user, "Make it so") == []
    assert recalled(user, "Can I have peanut butter?")[0] == facts[1]

    # The cosine that the small model's card gives for these two texts.
    pair = [
        "What is the tallest mountain in Japan?",
        "富士山は、静岡県と山梨県にまたがる活火山で、標高3776.12 mで日本最高峰の独立峰である。",
    ]
    one, other = (item["embedding"] for item in user.act("/v1/embeddings", input=pair)["data"])
    assert len(one) == 768
    assert 4 * np.dot(one[:384], other[:384]) == pytest.approx(0.8869, abs=0.01)


def recalled(user, message):
    return [*user.run(user.ask(message)["id"])["messages"][0]["recalled"].values()]


def test_no_match_is_an_answer_with_a_server_whose_cosines_are_all_high(install, own_model):
    embedder = Embedder(own_model, offset=0.2)
    freehold = install(f"{table(own_model)}{embedder.settings}[rerank]\nenabled = false").start()
    add(user := freehold.user(), "House", "The boiler")
    user.act("/api/memories", text="I feed my cat.")
    indexed(user)
    data = user.act("/v1/embeddings", input=["zzzqqq", "boiler"])["data"]
    assert np.dot(*(item["embedding"] for item in data)) > 0.9
    assert (titles(user, "furnace"), titles(user, "zzzqqq")) == (["House"], [])
    assert recalled(user, "My feline") == ["I feed my cat."]
    assert recalled(user, "Make a deck") == []


def test_a_new_embedder_reindexes_and_its_vectors_are_never_mixed_with_the_old(
    install, own_model, new_database
):
    old = Embedder(own_model, width=64)
    settings = f"{table(own_model)}[rerank]\nenabled = false\n{old.settings}"
    freehold = install(settings, database=new_database())
    add(user := freehold.start().user(), "House", "The boiler")
    user.act("/api/memories", text="A cat")
    eventually(lambda: len(old.texts) == 2)
    indexed(user)
    freehold.stop()

    del own_model.pages["/v1/embeddings"]
    freehold.configure(f'{settings}model = "other"')
    freehold.start()
    assert "keyword only" in eventually(lambda: user.read("/api/knowledge")["problem"])
    assert (titles(user, "boiler"), user.read("/api/knowledge")["pending"]) == (["House"], 1)

    new = Embedder(own_model, width=128)
    assert titles(user, "furnace") in ([], ["House"])
    add(user, "Car", "Tyres")
    indexed(user)
    assert titles(user, "furnace") == ["House"]
    assert user.read("/api/memories", q="feline")["items"][0]["text"] == "A cat"
    assert {"House\nThe boiler", "A cat"} <= {*new.texts}


@pytest.mark.parametrize("format", ["cohere", "tei"])
def test_a_rerank_server_reorders_and_search_survives_without_it(install, own_model, format):
    def rerank(body):
        texts = body["texts" if format == "tei" else "documents"]
        scores = [(n, 0.999 if "October" in text else 0.001) for n, text in enumerate(texts)]
        if format == "tei":
            return [{"index": n, "score": score} for n, score in scores]
        return {"results": [{"index": n, "relevance_score": score} for n, score in scores]}

    settings = f'[rerank]\nurl = "{own_model.url}"\nformat = "{format}"\n'
    user = install(table(own_model) + Embedder(own_model).settings + settings).start().user()
    add(user, "A", "The boiler, the boiler")
    add(user, "B", "The boiler in October")
    indexed(user)
    assert titles(user, "boiler") == ["A", "B"]
    own_model.pages["/v1/rerank"] = rerank
    assert titles(user, "boiler") == ["B", "A"]


def test_a_passage_that_the_server_fails_on_holds_up_no_other(install, own_model):
    embedder = Embedder(own_model)
    own_model.pages["/v1/embeddings"] = lambda body: (
        web.Response(status=500) if max(map(len, body["input"])) > 1200 else embedder(body)
    )
    user = (
        install(table(own_model) + embedder.settings + "[rerank]\nenabled = false").start().user()
    )
    add(user, "Long", "The cat. " + "12,34,56 " * 190)
    add(user, "Short", "The boiler")
    indexed(user)
    assert titles(user, "furnace") == ["Short"]
    assert max(map(len, embedder.texts)) > 600
