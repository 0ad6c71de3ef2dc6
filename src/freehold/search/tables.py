"""The tables of the search indexes. Knowledge and memory each have one index of the same shape."""

import sqlalchemy as sa

from freehold.store.schema import metadata


def _chunks(name: str) -> sa.Table:
    waiting, formless = sa.text("embedder IS NULL"), sa.text("has_forms IS NULL")
    return sa.Table(
        f"{name}_chunks",
        metadata,
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("item_id", sa.Text, nullable=False),
        # The partition: who can read it, and its data class. Every search names its partitions.
        sa.Column("shelf", sa.Text, nullable=False),
        sa.Column("data_class", sa.Text, nullable=False),
        sa.Column("embedder", sa.Text),
        sa.Column("start", sa.Integer, nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        # It is null until `terms` ends with the forms of its words, which older passages lack.
        sa.Column("has_forms", sa.Boolean),
        sa.Column("heading", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Index(f"{name}_chunks_by_item", "item_id"),
        sa.Index(f"{name}_chunks_by_shelf", "shelf"),
        sa.Index(
            f"{name}_chunks_waiting",
            "shelf",
            "item_id",
            sqlite_where=waiting,
            postgresql_where=waiting,
        ),
        sa.Index(f"{name}_chunks_formless", "id", sqlite_where=formless, postgresql_where=formless),
        sqlite_autoincrement=True,
    )


def _vectors(name: str) -> sa.Table:
    return sa.Table(
        f"{name}_vectors",
        metadata,
        sa.Column(
            "chunk_id",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            sa.ForeignKey(f"{name}_chunks.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("vector", sa.LargeBinary, nullable=False),
    )


TABLES = {name: (_chunks(name), _vectors(name)) for name in ("knowledge", "memory")}

# This records which embedder made each index's vectors, and their width.
embedders = sa.Table(
    "embedders",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("identity", sa.Text, nullable=False),
    sa.Column("width", sa.Integer, nullable=False),
)
