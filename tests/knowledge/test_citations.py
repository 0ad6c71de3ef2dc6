from tests.support.embedder import searching
from tests.support.installation import eventually, table
from tests.support.model import use

PASSAGE = "🌱 Pick the quinces in October."


def test_a_citation_opens_its_passage_or_nothing(install, model, new_database, tmp_path):
    (vault := tmp_path / "vault").mkdir()
    (vault / "Shed.md").write_text("Needs paint.")
    (note := vault / "Fruit.md").write_text(PASSAGE)
    synced = f'[collections.vault]\nfolder = "{vault}"\ngroup = "members"\nseconds = 0.1\n'
    freehold = install(table(model) + synced + searching(model), database=new_database()).start()
    user, stranger = freehold.user(), freehold.user("guests")
    link = eventually(lambda: user.read("/api/search", q="quinces")["items"])[0]["link"]
    # A link of the older form is checked against what the person's chat was shown.
    older = link.partition("&")[0]
    user.ask(model.script(use("search", query="quinces"), "Done."))

    def opened(address=link):
        found = user.get(f"/api{address}").json()
        cited = found.get("cited")
        marked = cited and found["text"][cited["start"] : cited["end"]]
        return found.get("title"), found.get("text"), marked

    def write(text):
        (tmp_path / "new").write_text(text)
        (tmp_path / "new").rename(note)
        eventually(lambda: opened()[1] == text)

    assert opened() == opened(older) == ("Fruit", PASSAGE, PASSAGE)
    write(PASSAGE.replace("October", "Octobre"))
    assert opened()[2] is opened(older)[2] is None
    write(longer := f"🍎 Pick the apples in September.\n\n{PASSAGE}\n\nThen rest.")
    assert opened() == opened(older) == ("Fruit", longer, PASSAGE)

    (vault / "Garden").mkdir()
    note = note.rename(vault / "Garden/Orchard.md")
    eventually(lambda: opened() == ("Orchard", longer, PASSAGE))
    assert opened(older)[2] == PASSAGE
    assert stranger.get(f"/api{link}").status_code in (403, 404)
    note.unlink()
    eventually(lambda: user.get(f"/api{link}").status_code == 404)
