"""A main home with the operator's files, and a worker whose home has only the database."""

import shutil
import stat

import pytest
import sqlalchemy as sa

from freehold import vault
from freehold.configuration.sharing.service import STARTED_AGAIN, NotPublished, OperatorFiles
from freehold.home import MIRROR, operator_folder
from freehold.settings import Settings
from freehold.store.migrate import open_database
from freehold.vault import Vault
from tests.support.installation import Installation, eventually, table
from tests.support.model import shell, use
from tests.support.seaweed import ENVIRONMENT, bucket_table

pytestmark = pytest.mark.xdist_group("cluster")

SETTINGS = """api_key = { env = "MODEL_KEY" }
[collections.notes]
folder = "/nowhere/notes"
group = "members"
"""
SECRET = "only-on-the-main-machine"
SKILL = "---\nname: greet\ndescription: Greets.\n---\nRun hello.sh."


def test_the_main_homes_files_are_in_force_on_an_empty_one(
    keep, tmp_path, model, postgres, seaweed
):
    settings = table(model, extra=SETTINGS) + bucket_table("s3", seaweed.url, "household")
    main = keep(Installation(tmp_path / "main", settings, postgres.new_database()))
    main.environment |= ENVIRONMENT | {"MODEL_KEY": SECRET}
    main.write("policies/house.cedar", 'forbid (principal, action, resource == Tool::"plan");')
    main.write("agents/poet.md", "---\ntools: [plan, shell]\n---\nRhyme.")
    main.write("instructions.md", "Be kind.")
    main.write("skills/greet/SKILL.md", SKILL)
    main.write("skills/greet/hello.sh", "echo hello")
    (main.home / "skills/greet/hello.sh").chmod(0o755)
    main.write("assets/acme/logo.svg", "<svg/>")
    admin = main.start().user(admin=True)
    main.write("schedules/daily.md", f"---\nowner: {admin.name}\ncron: 0 7 1 1 *\n---\nGreet.")
    schedule = eventually(lambda: main.sql("SELECT id FROM schedules"))
    other = main.another("serve").start()
    user, mirror = other.client(admin.key, admin.name), other.home / MIRROR

    main.write("policies/more.cedar", 'forbid (principal, action, resource == Tool::"shell");')
    (main.home / "assets/acme/logo.svg").rename(main.home / "assets/acme/mark.svg")
    eventually(lambda: (mirror / "assets/acme/mark.svg").exists())
    eventually(lambda: not (mirror / "assets/acme/logo.svg").exists())
    assert (mirror / "skills/greet/hello.sh").stat().st_mode & stat.S_IXOTH
    main.write("policies/more.cedar", "forbid (")  # The last good one stays, there as here.
    main.run("backup", str(tmp_path / "backup.tar.gz"))
    main.stop()

    script = model.script(use("plan", steps=["a"]), shell("true"), "Done.")
    assert user.ask(script, user.chat(agent="poet"))["answer"] == "Done."
    assert [result.startswith("Denied") for result in script.results] == [True, True]
    assert "Be kind.\n\nRhyme." in script.requests[0]["messages"][0]["content"]
    assert model.headers[-1]["authorization"] == f"Bearer {SECRET}"
    assert other.holds(SECRET) == []
    shutil.unpack_archive(tmp_path / "backup.tar.gz", tmp_path / "backup", filter="data")
    [copy] = (tmp_path / "backup").rglob("freehold.db")
    assert b"operator-secret" not in copy.read_bytes()

    rival = main.another("worker")
    rival.write("instructions.md", "Be rude.")
    refusal = rival.run("worker", "--port", "0", expect=1).stderr
    assert "differ from those of the main home: instructions.md" in refusal

    # The other process has led since the main one stopped, and now starts again by itself.
    main.configure(settings + '[sandbox.users]\nsomebody = "nobody"')
    (main.home / "policies/more.cedar").unlink()
    main.start()
    eventually(lambda: other.output.count("is ready at") == 2)
    main.stop()
    user.ask(script := model.script(shell("true"), "Done."))
    assert "Linux user" in script.results[0]
    assert main.sql("SELECT id FROM schedules") == schedule
    assert [row.name for row in main.sql("SELECT name FROM collections")] == ["notes"]


def test_an_empty_home_does_not_go_first(tmp_path, postgres):
    with open_database(tmp_path, postgres.new_database()) as database:
        files = OperatorFiles(tmp_path, Vault(tmp_path, database, None))
        with pytest.raises(NotPublished, match="Waiting for freehold serve"):
            files.join(Settings(), is_worker=True)
        assert files.join(Settings(), is_worker=False) == Settings()


def test_which_home_is_the_main_one_after_a_restore_or_a_takeover(tmp_path, postgres, monkeypatch):
    one, other, worker = homes = [tmp_path / name for name in ("one", "other", "worker")]
    for home in homes:
        home.mkdir()

    with open_database(one, postgres.new_database()) as database:
        keeper = Vault(one, database, None)

        def start(home, instructions=None):
            """Return the instructions that are then in force there."""
            if instructions:
                (home / "instructions.md").write_text(instructions)
            files = OperatorFiles(home, keeper)
            files.publish_at_start(files.join(Settings(), is_worker=False))
            return (operator_folder(home) / "instructions.md").read_text()

        def put_back(rows):
            with database.writing() as tx:
                tx.execute(vault.table.delete())
                for row in rows:
                    tx.execute(vault.table.insert().values(row))

        start(one, "Old.")
        with database.reading() as tx:
            earlier = [*map(dict, tx.execute(sa.select(vault.table)).mappings())]
        start(one, "New.")
        put_back(earlier)
        assert [start(one), start(worker)] == ["New.", "New."]

        put_back([])  # It is from before anything was published.
        with pytest.raises(NotPublished):
            start(worker)

        for home in (one, other):
            (home / "freehold.toml").write_text("cluster.main_home = true")
        assert [start(one), start(other, "Other.")] == ["New.", "Other."]
        with monkeypatch.context() as patch:
            patch.setenv(STARTED_AGAIN, "1")
            assert start(one) == "Other."
        assert [start(one), start(worker)] == ["New.", "New."]
