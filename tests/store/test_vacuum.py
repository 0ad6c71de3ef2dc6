"""What is deleted on PostgreSQL also leaves the server's table files."""

import asyncio
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from freehold.errors import Unavailable
from freehold.store import vacuum
from tests.support.embedder import searching
from tests.support.installation import eventually, table


def test_deleted_text_leaves_the_files_once_no_older_transaction_needs_it(
    install, model, postgres, monkeypatch
):
    database = postgres.new_database()
    freehold = install(table(model) + searching(model), database=database).start()
    user = freehold.user()
    deleted, _ = (user.ask(f"{model.script('Yes.').text} {w}") for w in ("quokka71", "numbat72"))
    forgotten, _ = (
        user.act("/api/memories", text=text) for text in ("Gate: wombat73.", "Shed: possum74.")
    )

    def words_in_the_files():
        with psycopg.connect(database, autocommit=True) as db:
            db.execute("CHECKPOINT")
            where = "SELECT current_setting('data_directory') || '/base/' || oid FROM pg_database"
            [folder] = db.execute(f"{where} WHERE datname = current_database()").fetchone()
        content = b"".join(path.read_bytes() for path in Path(folder).iterdir())
        words = ("quokka71", "numbat72", "wombat73", "possum74")
        return [word for word in words if word.encode() in content]

    freehold.sql("ANALYZE")  # The planner now has samples of the texts.
    with psycopg.connect(database) as backup:
        backup.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        backup.execute("SELECT 1")
        assert user.delete(f"/api/chats/{deleted['chat_id']}").is_success
        assert user.delete(f"/api/memories/{forgotten['id']}").is_success
        assert freehold.sql("SELECT kind FROM cleanups") == [("vacuum",)]
        assert len(words_in_the_files()) == 4
        monkeypatch.setattr(vacuum, "_OLDER_READERS_SECONDS", 0)
        with pytest.raises(Unavailable, match="until a backup"):
            asyncio.run(vacuum.vacuum(sa.create_engine(database.replace(":", "+psycopg:", 1))))

    freehold.crash()
    eventually(lambda: not freehold.sql("SELECT kind FROM cleanups"))
    assert words_in_the_files() == ["numbat72", "possum74"]
