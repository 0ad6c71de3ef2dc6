import pytest
from aiohttp import web

from tests.support.documents import add, indexed, titles
from tests.support.embedder import Embedder
from tests.support.installation import eventually, table


def test_the_embedded_models_are_fetched_on_first_use_and_find_by_meaning(install):
    freehold = install().start()
    assert not (freehold.home / "models").exists()
    user = freehold.user()
    add(user, "One", "Berlin is well known for its museums.")
    add(user, "Two", "Berlin had 3,520,031 registered inhabitants in an area of 891 square km.")
    add(user, "Three", "The boiler is serviced every October.")
    indexed(user)
    assert titles(user, "heating maintenance")[0] == "Three"

    def lead(**options):
        found = user.read("/api/search", q="How many people live in Berlin?", **options)["items"]
        scores = {one["title"]: one["score"] for one in found}
        return scores["Two"] - scores["One"]

    assert lead() > max(0.2, lead(rerank=False) + 0.2)
    assert freehold.output.count("Downloading") == 2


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
