"""Passages get the stems of their own language, and the parts of their compound words."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    formless = sa.text("has_forms IS NULL")
    for chunks in ("knowledge_chunks", "memory_chunks"):
        op.add_column(chunks, sa.Column("has_forms", sa.Boolean))
        op.create_index(
            f"{chunks}_formless", chunks, ["id"], sqlite_where=formless, postgresql_where=formless
        )
        if op.get_bind().dialect.name == "sqlite":
            words = f"{chunks}_words"
            op.execute(
                f"CREATE TRIGGER {words}_changed AFTER UPDATE OF terms ON {chunks} "
                "WHEN old.terms != new.terms BEGIN "
                f"INSERT INTO {words}({words}, rowid, terms, shelf) "
                "VALUES ('delete', old.id, old.terms, old.shelf); "
                f"INSERT INTO {words}(rowid, terms, shelf) "
                "VALUES (new.id, new.terms, new.shelf); END"
            )
