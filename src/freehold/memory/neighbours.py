"""Score memories by their neighbours, which are the memories saved at about the same time.

What answers a question is often said just after the words that match it. The weights were chosen on
the tuning half of LoCoMo.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from freehold.search.index import Hit
from freehold.search.terms import query_terms, terms_of

_MAX_GAP_MS = 30 * 60_000
#: How much a query word counts for a memory, by the distance to the memory that contains it.
_WORD_WEIGHTS = {-2: 0.6, -1: 0.8, 0: 1.0, 1: 0.6, 2: 0.5}
#: The shares of a match's score that go to its neighbours, and to the answer if it is a question.
_TO_NEIGHBOURS, _TO_ANSWER = 0.1, 0.4
#: These are added for a group's first memory, which tends to hold the news, and for one that begins
#: with a word of the query, which is then its subject.
_FIRST_BONUS, _SUBJECT_BONUS = 0.3, 0.3


def scores_in_context(rows: Iterable[Any], hits: Sequence[Hit], query: str) -> dict[str, float]:
    """Score each match and its neighbours, best first. The best match itself stays first.

    `rows` has the `id` and `occurred_at` of every memory, in the order of time.
    """
    by_id, query_words = {hit.item_id: hit for hit in hits}, {*query_terms(query)}
    scores = {}
    for group in _groups_by_time(rows):
        matches = {position: by_id[one] for position, one in enumerate(group) if one in by_id}
        best = max((hit.score for hit in matches.values()), default=0)
        reached = {position + step for position in matches for step in _WORD_WEIGHTS}
        for at in sorted(at for at in reached if 0 <= at < len(group)):
            near = {step: matches[at + step] for step in _WORD_WEIGHTS if at + step in matches}
            scores[group[at]] = best + _score(near, query_words) + (_FIRST_BONUS if at == 0 else 0)
    ranked = dict(sorted(scores.items(), key=lambda pair: -pair[1]))
    if (first := hits[0].item_id) in ranked:
        del ranked[first]
        return {first: max(scores.values())} | ranked
    return ranked


def _groups_by_time(rows: Iterable[Any]) -> Iterator[list[str]]:
    group, last = list[str](), 0
    for row in rows:
        if group and row.occurred_at - last > _MAX_GAP_MS:
            yield group
            group = []
        group.append(row.id)
        last = row.occurred_at
    yield group


def _score(near: Mapping[int, Hit], query_words: set[str]) -> float:
    """Score one memory by the matches around it, which `near` has by their distance."""
    score, covered = 0.0, dict[int, float]()
    for step, hit in near.items():
        score += hit.score * (_TO_NEIGHBOURS if step else 1)
        for word, share in hit.words.shares:
            covered[word] = max(covered.get(word, 0), share * _WORD_WEIGHTS[step])
    if -1 in near and "?" in near[-1].passage.text:
        score += _TO_ANSWER * near[-1].score
    if 0 in near and query_words.intersection(terms_of(near[0].passage.text[:50])[:1]):
        score += _SUBJECT_BONUS
    return score + sum(covered.values())
