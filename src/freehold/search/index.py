"""The search index. It finds a passage by its words at once, and by meaning once it is embedded."""

import asyncio
import hashlib
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import sqlalchemy as sa

from freehold.errors import Conflict, FreeholdError, ModelError
from freehold.labels import DataClass
from freehold.search import baseline, keywords, relevance
from freehold.search.encoders import Embedder, Refused, Reranker
from freehold.search.forms import with_forms
from freehold.search.keywords import Match
from freehold.search.relevance import Pairing, QueryLanguage
from freehold.search.tables import TABLES, embedders
from freehold.search.terms import terms_of
from freehold.search.vectors import InMemory, Pgvector, open_vectors
from freehold.store.database import Database, advisory_lock, after_commit

if TYPE_CHECKING:
    import numpy as np

#: How many passages are found by meaning. Twice as many are found by their words.
CANDIDATES = 100

#: A query waits for the batch that an embedded model is working on, so those batches are short.
_BATCH, _BATCH_CHARACTERS, _REMOTE_BATCH_CHARACTERS = 32, 3000, 64_000
_FORMS_BATCH = 100
_RETRY_SECONDS = 15
#: After an upgrade everything waits to be embedded, and a search must not wait for all of it.
_CATCH_UP_SECONDS = 30
_RERANK_SHARE = 0.025

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Passage:
    text: str
    start: int = 0
    #: Text that is searched along with the passage, such as its document's title.
    heading: str = ""
    #: Words that keyword search matches, and that are left out of the embedding.
    tags: str = ""

    @cached_property
    def terms(self) -> str:
        terms = " ".join(terms_of(f"{self.heading} {self.tags} {self.text}"))
        return with_forms(terms, _with_heading(self))


@dataclass(frozen=True)
class Hit:
    item_id: str
    passage: Passage
    data_class: DataClass
    score: float
    #: From about 0 for an unrelated passage to 1 for the query itself. 0 where it is not known.
    closeness: float = 0
    words: Match = field(default_factory=Match)


@dataclass(frozen=True)
class Query:
    text: str
    #: The data class of the query's text, which is sent to the embedder.
    data_class: DataClass
    #: The collections or memory owners to search, and the data classes that may be returned.
    places: Sequence[str]
    classes: Sequence[DataClass]
    #: How many seconds to wait for a model before going on without it.
    patience: float = 120

    @property
    def partitions(self) -> list[str]:
        return [partition_of(place, one) for place in self.places for one in self.classes]


def partition_of(place: str, data_class: DataClass) -> str:
    """Return the key that groups the passages of one collection or owner and one data class."""
    return hashlib.sha256(f"{data_class} {place}".encode()).hexdigest()[:24]


class Encoders(Protocol):
    """Has the embedder and the reranker that the settings name now."""

    @property
    def embedder(self) -> Embedder: ...

    @property
    def reranker(self) -> Reranker: ...


class Index:
    def __init__(self, name: str, database: Database, encoders: Encoders) -> None:
        self.name, self._database, self._encoders = name, database, encoders
        #: The embedder that the index was opened for. It is opened again after a change.
        self.embedder = encoders.embedder
        self.chunks, self._table = TABLES[name]
        #: Why passages are not being embedded.
        self.problem: str | None = None
        self._vectors: Pgvector | InMemory | None = None
        self._width = 0
        self._woken, self._embedding = asyncio.Event(), asyncio.Lock()
        self._replaced, self._reopening = asyncio.Event(), asyncio.Lock()
        self._loop = asyncio.get_running_loop()

    def open(self, tx: sa.Connection) -> None:
        """Open the index. If the embedder has changed, every passage is queued to be embedded."""
        advisory_lock(tx, f"{embedders.name} {self.name}")
        self._vectors = open_vectors(tx, self.chunks, self._table)
        if (width := self._stored_width(tx)) is None:
            self._reset_vectors(tx, 0)
        else:
            self._width = width

    def notice_embedder(self, settings: object) -> None:
        """Begin to embed with a changed embedder. That can take long, so it is not awaited."""
        self._woken.set()
        self._replaced.set()

    @property
    def _is_ready(self) -> bool:
        return self.embedder is self._encoders.embedder and self._width > 0

    async def _follow_embedder(self) -> None:
        async with self._reopening:
            if (old := self.embedder) is not (new := self._encoders.embedder):
                self.embedder, self._width = new, 0
                try:
                    await self._database.write(self.open)
                except BaseException:
                    self.embedder = old
                    raise

    def put(
        self,
        tx: sa.Connection,
        item_id: str,
        place: str,
        data_class: DataClass,
        passages: Iterable[Passage],
    ) -> None:
        shared = {
            "item_id": item_id,
            "shelf": partition_of(place, data_class),
            "data_class": data_class,
            "has_forms": True,
        }
        rows = [
            shared | {"start": p.start, "heading": p.heading, "text": p.text, "terms": p.terms}
            for p in passages
        ]
        self._replace(tx, item_id, rows)

    def reclassify(
        self, tx: sa.Connection, item_id: str, place: str, data_class: DataClass
    ) -> None:
        """Move an item's passages to a higher data class. They are embedded again if it allows."""
        kept = self.chunks.c["item_id", "start", "heading", "text", "terms", "has_forms"]
        rows = tx.execute(sa.select(*kept).filter_by(item_id=item_id).order_by(self.chunks.c.id))
        partition = {"shelf": partition_of(place, data_class), "data_class": data_class}
        self._replace(tx, item_id, [row._asdict() | partition for row in rows])

    def _replace(self, tx: sa.Connection, item_id: str, rows: list[dict[str, Any]]) -> None:
        self.remove(tx, [item_id])
        if rows:
            tx.execute(self.chunks.insert(), rows)
            after_commit(tx, lambda: self._loop.call_soon_threadsafe(self._woken.set))

    def remove(
        self, tx: sa.Connection, item_ids: Sequence[str], *, without_trace: bool = False
    ) -> None:
        assert self._vectors
        gone = defaultdict(list)
        deleted = self.chunks.delete().where(self.chunks.c.item_id.in_(item_ids))
        for row in tx.execute(deleted.returning(self.chunks.c.id, self.chunks.c.shelf)).all():
            gone[row.shelf].append(row.id)
        for partition, chunk_ids in gone.items():
            self._vectors.evict(tx, partition, chunk_ids)
        if without_trace and tx.dialect.name == "sqlite":  # FTS5 only marks words as deleted.
            words = f"{self.chunks.name}_words"
            tx.exec_driver_sql(f"INSERT INTO {words}({words}) VALUES ('optimize')")

    def waiting(self, partitions: Sequence[str]) -> sa.Select[Any]:
        """Return a query for the ids of the items that have a passage still to be embedded."""
        chunks = self.chunks
        return sa.select(chunks.c.item_id).where(
            chunks.c.embedder.is_(None), chunks.c.shelf.in_(partitions)
        )

    async def search(self, query: Query) -> list[Hit]:
        """Return the passages that are related to the query, best first, before any reranking."""
        if not query.partitions or not query.text.strip():
            return []
        by_words = self._database.read(
            keywords.best, self.chunks, query.partitions, query.text, 2 * CANDIDATES
        )
        matches, near = await asyncio.gather(by_words, self._nearest(query))
        columns = [column for column in self.chunks.c if column.name != "terms"]
        wanted = sa.select(*columns).where(self.chunks.c.id.in_({*matches, *near}))
        farthest, hits = min(near.values(), default=None), []
        language = QueryLanguage(query.text)
        for row in await self._database.read(lambda tx: tx.execute(wanted).all()):
            has_vector = row.embedder and row.data_class in self.embedder.readable
            closeness = near.get(row.id, farthest) if has_vector else None
            words = matches.get(row.id, Match())
            if not relevance.is_related(closeness, words, Pairing.SAME):
                continue  # It fails the mildest test, so its language need not be worked out.
            pairing = language.pairing(_with_heading(row))
            if relevance.is_related(closeness, words, pairing):
                passage = Passage(row.text, row.start, row.heading)
                score = relevance.score(closeness, words, pairing)
                hits.append(Hit(row.item_id, passage, row.data_class, score, closeness or 0, words))
        return sorted(hits, key=lambda hit: -hit.score)

    async def rerank(self, query: Query, hits: list[Hit], depth: int) -> list[Hit]:
        """Add the reranker's score to that of each top hit. The sum ranks better than either."""
        top, reranker = hits[:depth], self._encoders.reranker
        classes = {query.data_class, *(hit.data_class for hit in top)}
        texts = [_with_heading(hit.passage) for hit in top]
        usable = reranker.settings.enabled and reranker.understands([query.text, *texts])
        if len(top) < 2 or not usable or not classes <= {*reranker.readable}:
            return hits
        try:
            scores = await asyncio.wait_for(reranker.scores(query.text, texts), query.patience)
        except (FreeholdError, TimeoutError) as error:
            log.warning("A search was not reranked. %s", error)
            return hits
        boosts = (_RERANK_SHARE * (score - min(scores)) for score in scores)
        boosted = [
            replace(hit, score=hit.score + boost) for hit, boost in zip(top, boosts, strict=True)
        ]
        return sorted(boosted, key=lambda hit: -hit.score) + hits[depth:]

    async def run_forever(self, until_idle: Callable[[], Awaitable[None]]) -> None:
        """Embed pending passages in small batches, and wait for chats to pause between batches."""
        if self.embedder.embedded and self._width:
            with suppress(FreeholdError):  # Loading the models now speeds up the first chat.
                await self.embedder.embed_query("Hello")
        while True:
            self._woken.clear()
            self._replaced.clear()
            try:
                while await self._add_missing_forms() or await self._embed_batch():
                    await until_idle()
                self.problem = None
                await self._woken.wait()
            except FreeholdError as error:
                problem = f"Search is by keyword only for now. {error}"
                if problem != self.problem:
                    log.warning(problem)
                self.problem = problem
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._replaced.wait(), _RETRY_SECONDS)

    async def refresh(self) -> None:
        """Pick up the passages and vectors that another process has stored."""
        await self._follow_embedder()
        width = await self._database.read(self._stored_width)
        self._width = width or 0
        self._woken.set()

    async def catch_up(self, query: Query) -> None:
        """Embed the waiting passages in the query's partitions, for as long as it can wait."""
        with suppress(FreeholdError, TimeoutError):
            async with asyncio.timeout(min(query.patience, _CATCH_UP_SECONDS)):
                while await self._embed_batch(query.partitions):
                    pass

    @property
    def _identity(self) -> str:
        return f"{self.embedder.identity} {type(self._vectors).__name__}"

    async def _nearest(self, query: Query) -> dict[int, float]:
        embedder, vectors = self.embedder, self._vectors
        if not (vectors and self._is_ready and query.data_class in embedder.readable):
            return {}
        try:
            row, unrelated = await asyncio.wait_for(
                embedder.embed_query(query.text), query.patience
            )
        except (FreeholdError, TimeoutError) as error:
            log.warning("A search went by keyword only. %s", error)
            return {}
        if embedder is not self.embedder:
            return {}
        if len(row) != self._width:  # The server has another model under the same name.
            with suppress(Conflict):
                await self._database.write(self._ensure_width, len(row))
            self._woken.set()
            return {}
        cosines = await self._database.read(vectors.nearest, query.partitions, row, CANDIDATES)
        return {
            chunk_id: baseline.closeness(cosine, unrelated) for chunk_id, cosine in cosines.items()
        }

    async def _add_missing_forms(self) -> bool:
        """Add word forms to some passages of the first release. Return whether any lacked them."""
        chunks = self.chunks
        pending = sa.select(chunks).where(chunks.c.has_forms.is_(None)).limit(_FORMS_BATCH)

        def analyse(tx: sa.Connection) -> list[dict[str, Any]]:
            return [
                {"chunk_id": row.id, "terms": with_forms(row.terms, _with_heading(row))}
                for row in tx.execute(pending)
            ]

        if changed := await self._database.read(analyse):
            update = chunks.update().filter_by(id=sa.bindparam("chunk_id")).values(has_forms=True)
            await self._database.write(lambda tx: tx.execute(update, changed).close())
        return bool(changed)

    async def _embed_batch(self, partitions: Sequence[str] | None = None) -> bool:
        """Embed one batch of pending passages. Return whether there were any."""
        await self._follow_embedder()
        chunks = self.chunks
        pending = sa.select(chunks).where(chunks.c.embedder.is_(None)).limit(_BATCH)
        if partitions is not None:
            pending = pending.where(chunks.c.shelf.in_(partitions))
        if not await self._database.read(lambda tx: tx.execute(pending.limit(1)).first()):
            return False
        async with self._embedding:
            batch: list[Any] = []
            embedder = self.embedder
            room = _BATCH_CHARACTERS if embedder.embedded else _REMOTE_BATCH_CHARACTERS
            for chunk in await self._database.read(lambda tx: tx.execute(pending).all()):
                if room > 0:
                    batch.append(chunk)
                    room -= len(chunk.text)
            sent = [chunk for chunk in batch if chunk.data_class in embedder.readable]
            rows = await _embed(embedder, [*map(_with_heading, sent)]) if sent else None
            async with self._reopening:
                if embedder is self.embedder:
                    await self._database.write(self._store_vectors, batch, sent, rows)
        return True

    def _store_vectors(
        self, tx: sa.Connection, batch: list[Any], sent: list[Any], rows: "np.ndarray | None"
    ) -> None:
        assert self._vectors
        if rows is not None:
            self._ensure_width(tx, rows.shape[1])
        else:
            self._require_own_vectors(tx)
        chunks = self.chunks
        done = chunks.update().where(
            chunks.c.id.in_([chunk.id for chunk in batch]), chunks.c.embedder.is_(None)
        )
        done = done.values(embedder=self.embedder.identity)
        still_there = set(tx.scalars(done.returning(chunks.c.id)))
        positions = [n for n, chunk in enumerate(sent) if chunk.id in still_there]
        if rows is not None and positions:
            self._vectors.add(tx, [sent[n] for n in positions], rows[positions])

    def _ensure_width(self, tx: sa.Connection, width: int) -> None:
        """Reset the vectors unless the stored width, which any process may change, is `width`."""
        if self._require_own_vectors(tx) != width:
            self._reset_vectors(tx, width)
        after_commit(tx, lambda: setattr(self, "_width", width))

    def _require_own_vectors(self, tx: sa.Connection) -> int:
        advisory_lock(tx, f"{embedders.name} {self.name}")
        if (stored := self._stored_width(tx)) is None:
            raise Conflict(
                "The embedder was changed in another process. If that was in freehold.toml, "
                "restart this one."
            )
        return stored

    def _stored_width(self, tx: sa.Connection) -> int | None:
        """Return the width of the stored vectors, or None if another embedder made them."""
        own = sa.select(embedders.c.width).filter_by(name=self.name, identity=self._identity)
        return tx.execute(own).scalar()

    def _reset_vectors(self, tx: sa.Connection, width: int) -> None:
        assert self._vectors
        self._vectors.reset(tx, width or 1)
        tx.execute(
            self.chunks.update().where(self.chunks.c.embedder.is_not(None)).values(embedder=None)
        )
        tx.execute(embedders.delete().filter_by(name=self.name))
        tx.execute(embedders.insert().values(name=self.name, identity=self._identity, width=width))
        after_commit(tx, lambda: setattr(self, "_width", width))


async def _embed(embedder: Embedder, texts: list[str]) -> "np.ndarray":
    """Embed the texts. If the server refuses them, retry with fewer or shorter ones."""
    import numpy as np

    try:
        return await embedder.embed_passages(texts)
    except Refused as error:
        if half := len(texts) // 2:
            return np.vstack(
                [await _embed(embedder, part) for part in (texts[:half], texts[half:])]
            )
        if len(texts[0]) < 200:
            raise ModelError(str(error)) from error
        return await _embed(embedder, [texts[0][: len(texts[0]) // 2]])


def _with_heading(passage: Any) -> str:
    return f"{passage.heading}\n{passage.text}".strip()
