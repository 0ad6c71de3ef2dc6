"""Keyword search. The database finds candidates, and BM25 scores them by what the searcher sees."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import sqlalchemy as sa

from freehold.search.forms import QueryWord, without_forms, words_of
from freehold.search.terms import COMMON, query_terms

_K1, _B = 1.2, 0.75
_FUNCTION_WORD_WEIGHT = 0.5
#: Added to the score of a passage that has all of the query's words in the query's order.
_IN_ORDER_BONUS = 0.3
#: Matching the words of a query longer than this is stronger evidence, so the score grows.
_SHORT_QUERY = 4
#: The most passages that are counted for one word, and about the most that one search reads.
_MAX_COUNTED, _MAX_READ = 10_000, 12_000


@dataclass(frozen=True)
class Match:
    #: BM25, scaled so that a passage of usual length with each word of a short query has about 1.
    score: float = 0
    #: The position and the share of the query of each query word that the passage has.
    shares: tuple[tuple[int, float], ...] = ()

    @property
    def coverage(self) -> float:
        """How much of the query the passage has, from 0 to 1. Rare words count for more."""
        return sum(share for _, share in self.shares)


@dataclass(frozen=True)
class _Weighted:
    word: QueryWord
    passages: int
    weight: float


def best(
    tx: sa.Connection, chunks: sa.Table, partitions: Sequence[str], query: str, limit: int
) -> dict[int, Match]:
    """Return up to `limit` passages that best match the query's words, by their chunk ids."""
    count = sa.select(sa.func.count()).where(chunks.c.shelf.in_(partitions))
    total = tx.execute(count).scalar_one()
    words = [_weigh(tx, chunks, partitions, word, total) for word in words_of(query)]
    selective, read = list[_Weighted](), 0
    for one in sorted((one for one in words if one.passages), key=lambda one: one.passages):
        if read >= limit and read + one.passages > _MAX_READ:
            break
        selective.append(one)
        read += one.passages
    if not selective:
        return {}
    wanted = {term for one in selective for term in one.word.matches}
    ranked = _matching(tx, chunks, partitions, wanted).order_by(_rank(tx, chunks, selective))
    ids = tx.scalars(ranked.limit(limit)).all()
    rows = tx.execute(sa.select(chunks.c.id, chunks.c.terms).where(chunks.c.id.in_(ids))).all()
    lengths = {row.id: without_forms(row.terms).count(" ") + 1 for row in rows}
    average = sum(lengths.values()) / max(1, len(rows))
    pairs = set(pairwise(query_terms(query)))
    return {
        row.id: _match(row.terms.split(), lengths[row.id] / average, words, pairs) for row in rows
    }


def _weigh(
    tx: sa.Connection, chunks: sa.Table, partitions: Sequence[str], word: QueryWord, total: int
) -> _Weighted:
    found = _matching(tx, chunks, partitions, word.matches).limit(_MAX_COUNTED).subquery()
    count = tx.execute(sa.select(sa.func.count()).select_from(found)).scalar_one()
    if count == _MAX_COUNTED:
        count = max(count, total // 4)
    rarity = math.log(1 + (max(0, total - count) + 0.5) / (count + 0.5))
    return _Weighted(word, count, rarity * (_FUNCTION_WORD_WEIGHT if word.is_doubtful else 1))


def _match(
    terms: list[str], length: float, words: Sequence[_Weighted], pairs: set[tuple[str, str]]
) -> Match:
    """Score one passage. `length` is its length as a multiple of the average."""
    counts, damping = Counter(terms), _K1 * (1 - _B + _B * length)
    total_weight = sum(one.weight for one in words if not one.word.is_doubtful)
    score, shares = 0.0, []
    for position, one in enumerate(words):
        if present := [
            (weight, counts[term]) for term, weight in one.word.found_in(counts).items()
        ]:
            share = one.weight / total_weight
            score += share * max(weight * n * (_K1 + 1) / (n + damping) for weight, n in present)
            if not one.word.is_doubtful:
                shares.append((position, share * max(weight for weight, _ in present)))
    if any(first in counts and second in counts for first, second in pairs):
        in_order = pairs.intersection(pairwise(term for term in terms if term not in COMMON))
        score += _IN_ORDER_BONUS * len(in_order) / len(pairs)
    return Match(score * max(1, len(words) / _SHORT_QUERY) ** 0.5, tuple(shares))


def _matching(
    tx: sa.Connection, chunks: sa.Table, partitions: Sequence[str], terms: Iterable[str]
) -> sa.Select[Any]:
    if tx.dialect.name == "postgresql":
        return sa.select(chunks.c.id).where(chunks.c.shelf.in_(partitions), _has(chunks, terms))
    words = sa.table(f"{chunks.name}_words", sa.column("rowid"))
    # No term or partition can contain a quotation mark, so quoting them is enough.
    wanted = (" OR ".join(f'"{word}"' for word in some) for some in (terms, partitions))
    match = "terms:({}) AND shelf:({})".format(*wanted)
    return sa.select(words.c.rowid).where(sa.literal_column(words.name).op("MATCH")(match))


def _rank(tx: sa.Connection, chunks: sa.Table, words: Sequence[_Weighted]) -> sa.ColumnElement[Any]:
    if tx.dialect.name == "postgresql":
        present = (sa.case((_has(chunks, w.word.matches), w.weight), else_=0.0) for w in words)
        return -sum(present, sa.literal(0.0))
    return sa.literal_column(f"bm25({chunks.name}_words, 1, 0)")


def _has(chunks: sa.Table, terms: Iterable[str]) -> sa.ColumnElement[Any]:
    listed = sa.func.string_to_array(chunks.c.terms, sa.literal_column("' '"))
    return listed.op("&&")(sa.cast(list(terms), sa.ARRAY(sa.Text)))
