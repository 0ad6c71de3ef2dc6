"""Where vectors are kept and compared: pgvector where there is one, and otherwise numpy."""

import logging
import threading
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import sqlalchemy as sa

from freehold.store.database import after_commit

if TYPE_CHECKING:
    import numpy as np

_MAX_INDEXED = 4000

log = logging.getLogger(__name__)


class Vectors(Protocol):
    def reset(self, tx: sa.Connection, width: int) -> None:
        """Drop them all, to take ones of this width."""

    def add(self, tx: sa.Connection, chunks: Sequence[Any], rows: "np.ndarray") -> None: ...

    def removed(self, tx: sa.Connection, shelf: str, chunk_ids: Collection[int]) -> None:
        """Their rows go with their chunks."""

    def nearest(
        self, tx: sa.Connection, shelves: Sequence[str], query: "np.ndarray", limit: int
    ) -> dict[int, float]: ...


def open_vectors(tx: sa.Connection, chunks: sa.Table, vectors: sa.Table) -> Vectors:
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

    def removed(self, tx: sa.Connection, shelf: str, chunk_ids: Collection[int]) -> None:
        pass

    def nearest(
        self, tx: sa.Connection, shelves: Sequence[str], query: "np.ndarray", limit: int
    ) -> dict[int, float]:
        # It goes on through other people's vectors until it has enough of the searcher's.
        tx.exec_driver_sql("SET LOCAL hnsw.iterative_scan = relaxed_order")
        tx.exec_driver_sql(f"SET LOCAL hnsw.ef_search = {min(2 * limit, 1000):d}")
        found = sa.text(
            f"SELECT chunk_id, vector <#> CAST(:query AS halfvec) AS distance FROM {self._name} "
            "WHERE shelf = ANY(:shelves) ORDER BY distance LIMIT :limit"
        )
        rows = tx.execute(
            found, {"query": str(query.tolist()), "shelves": [*shelves], "limit": limit}
        )
        return {row.chunk_id: -row.distance for row in rows}


class _Shelf:
    """It grows by doubling, so adding to it costs no more than what is added."""

    def __init__(self, width: int) -> None:
        import numpy as np

        self.places: dict[int, int] = {}
        self.ids: list[int] = []
        self.rows = np.empty((16, width), np.float32)

    def add(self, chunk_id: int, row: "np.ndarray") -> None:
        import numpy as np

        if chunk_id not in self.places:
            if len(self.ids) == len(self.rows):
                grown = np.empty((2 * len(self.rows), self.rows.shape[1]), np.float32)
                grown[: len(self.ids)], self.rows = self.rows, grown
            self.places[chunk_id], self.rows[len(self.ids)] = len(self.ids), row
            self.ids.append(chunk_id)

    def remove(self, chunk_id: int) -> None:
        if (place := self.places.pop(chunk_id, None)) is not None:
            last = self.ids.pop()
            if last != chunk_id:
                self.ids[place], self.places[last] = last, place
                self.rows[place] = self.rows[len(self.ids)]


class InMemory:
    def __init__(self, chunks: sa.Table, vectors: sa.Table) -> None:
        self._chunks, self._table = chunks, vectors
        self._shelves: dict[str, _Shelf] = {}
        self._turn = threading.Lock()

    def reset(self, tx: sa.Connection, width: int) -> None:
        tx.execute(self._table.delete())
        after_commit(tx, self._shelves.clear)

    def add(self, tx: sa.Connection, chunks: Sequence[Any], rows: "np.ndarray") -> None:
        pairs = list(zip(chunks, rows, strict=True))
        tx.execute(
            self._table.insert(),
            [{"chunk_id": c.id, "vector": r.astype("<f2").tobytes()} for c, r in pairs],
        )

        def keep() -> None:
            with self._turn:
                for chunk, row in pairs:
                    if shelf := self._shelves.get(chunk.shelf):
                        shelf.add(chunk.id, row)

        after_commit(tx, keep)

    def removed(self, tx: sa.Connection, shelf: str, chunk_ids: Collection[int]) -> None:
        def drop() -> None:
            with self._turn:
                for chunk_id in chunk_ids if shelf in self._shelves else ():
                    self._shelves[shelf].remove(chunk_id)

        after_commit(tx, drop)

    def nearest(
        self, tx: sa.Connection, shelves: Sequence[str], query: "np.ndarray", limit: int
    ) -> dict[int, float]:
        """It must be the transaction's first read, so that a shelf is loaded as it is now."""
        import numpy as np

        found: list[tuple[int, float]] = []
        with self._turn:
            for name in shelves:
                if name not in self._shelves or self._is_stale(tx, name):
                    self._shelves[name] = self._load(tx, name, len(query))
                shelf = self._shelves[name]
                # A threaded BLAS would spin, and take the cores from the model.
                scores = np.einsum("ij,j->i", shelf.rows[: len(shelf.ids)], query)
                top = (
                    np.argpartition(-scores, limit)[:limit]
                    if len(scores) > limit
                    else range(len(scores))
                )
                found += [(shelf.ids[place], float(scores[place])) for place in top]
        return dict(sorted(found, key=lambda pair: -pair[1])[:limit])

    def _is_stale(self, tx: sa.Connection, name: str) -> bool:
        """On PostgreSQL another process may have changed the shelf."""
        if tx.dialect.name == "sqlite":
            return False
        ids, held = self._table.c.chunk_id, self._shelves[name].ids
        query = sa.select(sa.func.count(), sa.func.coalesce(sa.func.sum(ids), 0))
        query = query.select_from(self._table).join(self._chunks).filter_by(shelf=name)
        return tuple(tx.execute(query).one()) != (len(held), sum(held))

    def _load(self, tx: sa.Connection, name: str, width: int) -> _Shelf:
        import numpy as np

        shelf, query = (
            _Shelf(width),
            sa.select(self._table).join(self._chunks).filter_by(shelf=name),
        )
        for row in tx.execute(query):
            shelf.add(row.chunk_id, np.frombuffer(row.vector, "<f2"))
        return shelf
