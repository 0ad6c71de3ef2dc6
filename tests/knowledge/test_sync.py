import shutil

from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.support.documents import indexed, titles
from tests.support.embedder import Embedder, searching
from tests.support.installation import eventually, table
from tests.support.serving import Serving

EVERYONES = 'group = "members"\nseconds = 0.1\n'


def problem_of(user):
    return user.read("/api/collections")["items"][0]["problem"]


def held(user):
    indexed(user)
    return {one["title"]: one for one in user.read("/api/documents", limit=1000)["items"]}


def test_a_vault_is_followed_and_one_that_is_gone_deletes_nothing(
    install, own_model, new_database, tmp_path
):
    embedder, vault = Embedder(own_model), tmp_path / "vault"
    (vault / ".obsidian").mkdir(parents=True)
    (vault / ".obsidian/hidden.md").write_text("Hidden boiler")
    (vault / "Boiler.md").write_text(
        "---\naliases: [Heizung]\nparts: {valve: brass}\n---\nCall [[Plumber]] or [[Nobody]]."
    )
    (vault / "Plumber.md").write_text("Comes on Mondays.")
    (vault / "Shed.md").write_text("Needs paint.")
    (tmp_path / "outside.md").write_text("Outside boiler")
    (vault / "link.md").symlink_to(tmp_path / "outside.md")
    settings = f'[collections.vault]\nfolder = "{vault}"\n{EVERYONES}[rerank]\nenabled = false'
    freehold = install(table(own_model) + embedder.settings + settings, database=new_database())
    user = freehold.start().user()

    notes = eventually(lambda: len(found := held(user)) == 3 and found)
    assert titles(user, "Heizung") == titles(user, "brass") == titles(user, "boiler") == ["Boiler"]
    assert user.read(f"/api/documents/{notes['Boiler']['id']}")["links"] == [
        {"name": "Plumber", "document_id": notes["Plumber"]["id"]},
        {"name": "Nobody", "document_id": None},
    ]

    embedder.texts.clear()
    (tmp_path / "new").write_text("Comes on Fridays.")
    (tmp_path / "new").rename(vault / "Plumber.md")
    (vault / "Shed.md").unlink()
    eventually(lambda: "Plumber\nComes on Fridays." in embedder.texts and len(held(user)) == 2)
    assert embedder.texts == ["Plumber\nComes on Fridays."]
    assert titles(user, "Mondays paint") == []

    vault.rename(tmp_path / "away")
    eventually(lambda: "cannot be read" in (problem_of(user) or ""))
    vault.mkdir()
    (vault / ".DS_Store").touch()
    eventually(lambda: "unmounted" in problem_of(user))
    assert titles(user, "Fridays") == ["Plumber"]
    shutil.copytree(tmp_path / "away", vault, dirs_exist_ok=True, symlinks=True)
    eventually(lambda: problem_of(user) is None)


def test_a_sync_that_is_killed_goes_on_where_it_was(install, own_model, tmp_path):
    embedder = Embedder(own_model)
    for number in range(300):
        (tmp_path / f"{number}.txt").write_text(f"Note number{number}")
    settings = f'[collections.notes]\nfolder = "{tmp_path}"\n{EVERYONES}'
    freehold = install(table(own_model) + embedder.settings + settings).start()
    eventually(lambda: len(embedder.texts) > 40)
    freehold.crash()
    assert indexed(freehold.user())["documents"] == len({*embedder.texts}) == 300
    assert len(embedder.texts) <= 300 + 32
    assert freehold.sql("SELECT count(*) FROM knowledge_vectors") == [(300,)]


def test_a_disk_that_is_unmounted_in_mid_sync_loses_nothing(install, model, tmp_path):
    (vault := tmp_path / "vault").mkdir()
    for number in range(300):
        (vault / f"{number}.txt").write_text(f"Note number{number}")
    settings = f'{searching(model)}[collections.notes]\nfolder = "{vault}"\n{EVERYONES}'
    user = install(extra=settings).start().user()
    eventually(lambda: user.read("/api/documents", state="ready")["items"])
    vault.rename(tmp_path / "away")
    vault.mkdir()
    eventually(lambda: problem_of(user))
    (tmp_path / "away").rename(vault)
    assert {note["state"] for note in held(user).values()} == {"ready"}


class Paperless:
    """It gives two to a page, whatever is asked."""

    def __init__(self):
        self.documents, self.read, self.status = {}, [], 200

    def app(self):
        routes = Route("/api/documents/", self._list), Route("/api/documents/{id:int}/", self._one)
        return Starlette(routes=routes)

    def _list(self, request):
        if request.headers["authorization"] != "Token paper-token" or self.status != 200:
            return Response(status_code=max(self.status, 401))
        ids, end = sorted(self.documents), 2 * int(request.query_params["page"])
        results = [{"id": n, "modified": self.documents.get(n)} for n in ids[end - 2 : end]]
        page = {"count": len(ids), "next": "more" if end < len(ids) else None, "all": ids}
        return JSONResponse(page | {"results": results})

    def _one(self, request):
        self.read.append(number := request.path_params["id"])
        return JSONResponse({"title": f"Bill {number}", "content": self.documents[number]})


def test_paperless_is_followed_and_its_failures_delete_nothing(install, keep, model):
    paperless = Paperless()
    paperless.documents = {1: "Water", 2: "Power", 3: "Refuse"}
    served = keep(Serving(paperless.app))
    source = f'paperless = "{served.url}"\ntoken = {{ env = "PAPER" }}\n'
    freehold = install(extra=f"{searching(model)}[collections.paper]\n{source}{EVERYONES}")
    freehold.environment["PAPER"] = "paper-token"
    user = freehold.start().user()
    eventually(lambda: titles(user, "refuse") == ["Bill 3"] and len(held(user)) == 3)

    paperless.documents = {1: "Sewage", 3: "Refuse"}
    eventually(lambda: titles(user, "sewage") == ["Bill 1"] and len(held(user)) == 2)
    assert sorted(paperless.read) == [1, 1, 2, 3]

    paperless.status = 503
    eventually(lambda: "503" in (problem_of(user) or ""))
    served.close()
    eventually(lambda: "cannot be reached" in problem_of(user))
    assert held(user).keys() == {"Bill 1", "Bill 3"}
    assert freehold.holds("paper-token") == []
