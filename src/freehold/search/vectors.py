"""Where vectors are kept and compared: pgvector where there is one, and otherwise numpy."""

import logging
import threading
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from freehold.store.database import after_commit

if TYPE_CHECKING:
    import numpy as np

_MAX_INDEXED = 4000

log = logging.getLogger(__name__)


def open_vectors(tx: sa.Connection, chunks: sa.Table, vectors: sa.Table) -> "Pgvector | InMemory":
    if tx.dialect.name == "postgresql":
        try:
            with tx.begin_nested():
                tx.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector")
                tx.exec_driver_sql("SELECT '[1]'::halfvec")
            return Pgvector(chunks)
        except sa.exc.DBAPIError:
            log.warning("Without pgvector 0.8, the vectors of %s are held in memory.", chunks.name)
    return InMemory(chunks, vectors)


class Pgvector:
    def __init__(self, chunks: sa.Table) -> None:
        self._chunks, self._name = chunks.name, f"{chunks.name}_near"

    def reset(self, tx: sa.Connection, width: int) -> None:
        """Drop all vectors, and prepare for new ones of this width."""
        tx.exec_driver_sql(f"DROP TABLE IF EXISTS {self._name}")
        tx.exec_driver_sql(
            f"CREATE TABLE {self._name} (chunk_id bigint PRIMARY KEY REFERENCES {self._chunks} "
            f"ON DELETE CASCADE, shelf text NOT NULL, vector halfvec({width:d}) NOT NULL)"
        )
        tx.exec_driver_sql(f"CREATE INDEX ON {self._name} (shelf)")
        if width <= _MAX_INDEXED:
            tx.exec_driver_sql(f"CREATE INDEX ON {self._name} USING hnsw (vector halfvec_ip_ops)")

    def add(self, tx: sa.Connection, chunks: Sequence[Any], rows: "np.ndarray") -> None:
        tx.execute(
            sa.text(f"INSERT INTO {self._name} VALUES (:id, :shelf, CAST(:vector AS halfvec))"),
            [
                {"id": chunk.id, "shelf": chunk.shelf, "vector": str(row.tolist())}
                for chunk, row in zip(chunks, rows, strict=True)
            ],
        )

    def evict(self, tx: sa.Connection, partition: str, chunk_ids: Collection[int]) -> None:
        """Nothing is cached here, and the database deletes a chunk's vector with the chunk."""

    def nearest(
        self, tx: sa.Connection, partitions: Sequence[str], query: "np.ndarray", limit: int
    ) -> dict[int, float]:
        # An iterative scan goes on past other people's vectors until it has enough.
        tx.exec_driver_sql("SET LOCAL hnsw.iterative_scan = relaxed_order")
        tx.exec_driver_sql(f"SET LOCAL hnsw.ef_search = {min(2 * limit, 1000):d}")
        found = sa.text(
            f"SELECT chunk_id, vector <#> CAST(:query AS halfvec) AS distance FROM {self._name} "
            "WHERE shelf = ANY(:partitions) ORDER BY distance LIMIT :limit"
        )
        rows = tx.execute(
            found, {"query": str(query.tolist()), "partitions": [*partitions], "limit": limit}
        )
        return {row.chunk_id: -row.distance for row in rows}


class _Partition:
    """One partition's vectors in an array, which doubles when it is full."""

    def __init__(self, width: int) -> None:
        import numpy as np

        self.positions: dict[int, int] = {}
        self.ids: list[int] = []
        self.rows = np.empty((16, width), np.float32)

    def add(self, chunk_id: int, row: "np.ndarray") -> None:
        import numpy as np

        if chunk_id not in self.positions:
            if len(self.ids) == len(self.rows):
                grown = np.empty((2 * len(self.rows), self.rows.shape[1]), np.float32)
                grown[: len(self.ids)] = self.rows
                self.rows = grown
            self.positions[chunk_id] = len(self.ids)
            self.rows[len(self.ids)] = row
            self.ids.append(chunk_id)

    def remove(self, chunk_id: int) -> None:
        if (position := self.positions.pop(chunk_id, None)) is not None:
            last = self.ids.pop()
            if last != chunk_id:
                self.ids[position], self.positions[last] = last, position
                self.rows[position] = self.rows[len(self.ids)]


class InMemory:
    def __init__(self, chunks: sa.Table, vectors: sa.Table) -> None:
        self._chunks, self._table = chunks, vectors
        self._partitions: dict[str, _Partition] = {}
        self._lock = threading.Lock()

    def reset(self, tx: sa.Connection, width: int) -> None:
        tx.execute(self._table.delete())
        after_commit(tx, self._partitions.clear)

    def add(self, tx: sa.Connection, chunks: Sequence[Any], rows: "np.ndarray") -> None:
        pairs = list(zip(chunks, rows, strict=True))
        tx.execute(
            self._table.insert(),
            [{"chunk_id": c.id, "vector": r.astype("<f2").tobytes()} for c, r in pairs],
        )

        def cache_rows() -> None:
            with self._lock:
                for chunk, row in pairs:
                    if partition := self._partitions.get(chunk.shelf):
                        partition.add(chunk.id, row)

        after_commit(tx, cache_rows)

    def evict(self, tx: sa.Connection, partition: str, chunk_ids: Collection[int]) -> None:
        def drop() -> None:
            with self._lock:
                if cached := self._partitions.get(partition):
                    for chunk_id in chunk_ids:
                        cached.remove(chunk_id)

        after_commit(tx, drop)

    def nearest(
        self, tx: sa.Connection, partitions: Sequence[str], query: "np.ndarray", limit: int
    ) -> dict[int, float]:
        """Return the cosines of the nearest chunks, by their ids.

        This must be the transaction's first read, so that a partition is loaded up to date.
        """
        import numpy as np

        found: list[tuple[int, float]] = []
        with self._lock:
            for name in partitions:
                if name not in self._partitions or self._is_stale(tx, name):
                    self._partitions[name] = self._load(tx, name, len(query))
                partition = self._partitions[name]
                # A threaded BLAS would spin, and take the cores from the model.
                scores = np.einsum("ij,j->i", partition.rows[: len(partition.ids)], query)
                top = np.arange(len(scores))
                if len(scores) > limit:
                    top = np.argpartition(-scores, limit)[:limit]
                found += [(partition.ids[position], float(scores[position])) for position in top]
        return dict(sorted(found, key=lambda pair: -pair[1])[:limit])

    def _is_stale(self, tx: sa.Connection, name: str) -> bool:
        """Return whether another process has changed the partition, as it can on PostgreSQL."""
        if tx.dialect.name == "sqlite":
            return False
        ids, cached = self._table.c.chunk_id, self._partitions[name].ids
        query = sa.select(sa.func.count(), sa.func.coalesce(sa.func.sum(ids), 0))
        query = query.select_from(self._table).join(self._chunks).filter_by(shelf=name)
        return tuple(tx.execute(query).one()) != (len(cached), sum(cached))

    def _load(self, tx: sa.Connection, name: str, width: int) -> _Partition:
        import numpy as np

        partition = _Partition(width)
        for row in tx.execute(sa.select(self._table).join(self._chunks).filter_by(shelf=name)):
            partition.add(row.chunk_id, np.frombuffer(row.vector, "<f2"))
        return partition
