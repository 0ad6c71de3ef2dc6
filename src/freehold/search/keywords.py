"""BM25. The database finds candidates, and they are scored here, by the searcher's own shelves."""

import math
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from freehold.search.terms import query_terms

MAX_TERMS = 48

_K1, _B = 1.2, 0.75
#: Counting a word's passages stops here, and a search reads about this many, so both are bounded.
_COUNTED, _READ = 10_000, 12_000


def best(
    tx: sa.Connection, chunks: sa.Table, shelves: Sequence[str], query: str, limit: int
) -> dict[int, float]:
    total = tx.execute(sa.select(sa.func.count()).where(chunks.c.shelf.in_(shelves))).scalar_one()
    counts = {}
    for term in query_terms(query)[:MAX_TERMS]:
        found = _matching(tx, chunks, shelves, [term]).limit(_COUNTED).subquery()
        if count := tx.execute(sa.select(sa.func.count()).select_from(found)).scalar_one():
            counts[term] = count if count < _COUNTED else max(count, total // 4)
    weights = {term: math.log(1 + (total - n + 0.5) / (n + 0.5)) for term, n in counts.items()}
    telling, read = list[str](), 0
    for term in sorted(counts, key=counts.__getitem__):
        if read >= limit and read + counts[term] > _READ:
            break
        telling, read = [*telling, term], read + counts[term]
    if not telling:
        return {}
    ranked = _matching(tx, chunks, shelves, telling).order_by(_rank(tx, chunks, telling, weights))
    ids = tx.scalars(ranked.limit(2 * limit)).all()
    rows = tx.execute(sa.select(chunks.c.id, chunks.c.terms).where(chunks.c.id.in_(ids)))
    words = {row.id: row.terms.split() for row in rows}
    usual = sum(map(len, words.values())) / len(words)
    scores = {}
    for chunk_id, terms in words.items():
        damping = _K1 * (1 - _B + _B * len(terms) / usual)
        times = ((weights[term], terms.count(term)) for term in weights.keys() & terms)
        scores[chunk_id] = sum(weight * n * (_K1 + 1) / (n + damping) for weight, n in times)
    return dict(sorted(scores.items(), key=lambda pair: -pair[1])[:limit])


def _matching(
    tx: sa.Connection, chunks: sa.Table, shelves: Sequence[str], terms: Sequence[str]
) -> sa.Select[Any]:
    if tx.dialect.name == "postgresql":
        return sa.select(chunks.c.id).where(chunks.c.shelf.in_(shelves), _has(chunks, terms))
    words = sa.table(f"{chunks.name}_words", sa.column("rowid"))
    # Both hold only letters and digits, so quoting them is enough.
    wanted = (" OR ".join(f'"{word}"' for word in some) for some in (terms, shelves))
    match = "terms:({}) AND shelf:({})".format(*wanted)
    return sa.select(words.c.rowid).where(sa.literal_column(words.name).op("MATCH")(match))


def _rank(
    tx: sa.Connection, chunks: sa.Table, terms: Sequence[str], weights: dict[str, float]
) -> sa.ColumnElement[Any]:
    if tx.dialect.name == "postgresql":
        held = (sa.case((_has(chunks, [term]), weights[term]), else_=0.0) for term in terms)
        return -sum(held, sa.literal(0.0))
    return sa.literal_column(f"bm25({chunks.name}_words, 1, 0)")


def _has(chunks: sa.Table, terms: Sequence[str]) -> sa.ColumnElement[Any]:
    listed = sa.func.string_to_array(chunks.c.terms, sa.literal_column("' '"))
    return listed.op("&&")(sa.cast(list(terms), sa.ARRAY(sa.Text)))
