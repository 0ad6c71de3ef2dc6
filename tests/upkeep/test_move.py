import pytest

from freehold.errors import FreeholdError
from freehold.settings import load_settings
from freehold.upkeep.move import Destination
from tests.support.documents import add, indexed, titles
from tests.support.embedder import Embedder
from tests.support.installation import free_port, table
from tests.support.model import calls
from tests.support.seaweed import ENVIRONMENT, bucket_table
from tests.support.unattended import account

pytestmark = pytest.mark.xdist_group("upkeep")


def test_a_move_to_postgres_and_s3_keeps_everything_and_can_be_repeated(
    install, model, own_model, outside, postgres, seaweed, tmp_path
):
    embedder, database = Embedder(own_model), postgres.new_database()
    freehold = install(f"# Mine.\n{table(model)}{embedder.settings}[rerank]\nenabled = false\n")
    home, settings, to = freehold.home, freehold.home / "freehold.toml", tmp_path / "new.toml"
    freehold.environment |= ENVIRONMENT | {"DATABASE": database}
    user = account(freehold.start(), "apart")
    files = [user.upload(space, space.encode(), space=space) for space in ("private", "shared")]
    add(user, "Manual", "The boiler is in the cellar.")
    user.act("/api/memories", text="The cat is called Mö.")
    waiting = user.ask(model.script(calls(outside.reach("once")), "Done."))
    indexed(user)
    old, waiting = settings.read_text(), user.run(waiting["id"])

    def aim(url):
        buckets = bucket_table("s3", seaweed.url, "household") + bucket_table(
            "users.apart", url, "own"
        )
        to.write_text(f'database = {{ env = "DATABASE" }}\n{buckets}')

    aim(f"http://127.0.0.1:{free_port()}")
    assert "Stop it first" in freehold.run("move", to, expect=1).stderr
    freehold.stop()
    assert "(s3:apart) failed" in freehold.run("move", to, expect=1).stderr
    assert settings.read_text() == old

    aim(seaweed.url)
    settings.rename(elsewhere := tmp_path / "managed.toml")
    settings.symlink_to(elsewhere)
    assert to.read_text() in freehold.run("move", to).stdout
    assert "The rows were there already, and 2 files" in freehold.run("move", to).stdout
    elsewhere.replace(settings)
    freehold.sql("UPDATE chats SET title = 'Renamed since'")
    assert "is not a copy of this one" in freehold.run("move", to, expect=1).stderr
    told = freehold.run("move", to, "--replace").stdout
    assert old.strip() in settings.read_text()
    assert freehold.sql("SELECT DISTINCT store FROM files") == [("folder",)]
    (home / "library").rename(home / "old")
    assert len([*(home / "old").iterdir()]) == 2

    freehold.database = database
    schema = told.split("the schema ")[1].split()[0]
    assert freehold.sql(f"SELECT count(*) FROM {schema}.chats") == [(1,)]
    assert freehold.sql("SELECT store FROM files ORDER BY id") == [("s3:apart",), ("s3",)]
    embedder.texts.clear()
    freehold.start()
    assert [user.get(f"/api/files/{f['id']}/content").text for f in files] == ["private", "shared"]
    assert (titles(user, "furnace"), embedder.texts) == (["Manual"], ["furnace"])
    add(user, "Later", "The cellar is dry.")
    assert sorted(titles(user, "cellar")) == ["Later", "Manual"]
    assert "Mö" in user.read("/api/memories", q="feline")["items"][0]["text"]
    assert user.run(waiting["id"])["pending"] == [
        waiting["pending"][0] | {"chat_title": "Renamed since"}
    ]
    assert (user.decide(waiting, "approve")["answer"], outside.hits) == ("Done.", {"once": 1})
    freehold.run("ledger", "verify")
    assert "before the move" in str(user.act("/api/me/erase", confirm="apart")["kept"])

    to.write_text(to.read_text().replace("household", "another"))
    with pytest.raises(FreeholdError, match=r"another bucket for library\.s3"):
        Destination(home, load_settings(home), to)
