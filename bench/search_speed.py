"""Search as the index grows, and chats while it is being built.

Run: python -m bench.search_speed size DATA [DATABASE_URL]
     python -m bench.search_speed chat DATA

Passages and queries are drawn from `DATA/scifact`, which `bench.retrieval` describes.
"""

import gzip
import json
import random
import statistics
import sys
import tempfile
import time
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np

from bench.prefix_cache import ask, new_chat
from bench.retrieval import indexed
from tests.support.installation import Installation, User, eventually, table
from tests.support.model import ScriptedModel

SIZES = (10_000, 100_000)
PER_DOCUMENT, QUERIES, TURNS = 100, 300, 9


def sentences_in(folder: Path) -> list[str]:
    with gzip.open(folder / "corpus.jsonl.gz") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    return [sentence for text in texts for sentence in text.split(". ") if len(sentence) < 400]


def add_passages(user: User, sentences: list[str], chance: random.Random, count: int) -> None:
    def passage() -> str:
        text = ""
        while len(text) < 1100:
            text += f"{chance.choice(sentences)}. "
        return text

    for _ in range(count // PER_DOCUMENT):
        text = "\n\n".join(passage() for _ in range(PER_DOCUMENT))
        user.act("/api/documents", title="Papers", text=text)


def random_vectors(body: dict[str, list[str]]) -> object:
    draws = (np.random.default_rng(zlib.crc32(text.encode())) for text in body["input"])
    return {"data": [{"embedding": draw.integers(-9, 10, 384).tolist()} for draw in draws]}


def size(home: Path, folder: Path, database: str | None = None) -> None:
    sentences, chance, held = sentences_in(folder), random.Random(1), 0
    queries = [json.loads(q)["text"] for q in (folder / "queries.jsonl").read_text().splitlines()]
    with closing(ScriptedModel()) as model:
        model.pages["/v1/embeddings"] = random_vectors
        settings = f'{table(model)}[embeddings]\nurl = "{model.url}"'
        with closing(Installation(home, settings, database)) as freehold:
            user = freehold.start().user()
            for wanted in SIZES:
                began = time.monotonic()
                add_passages(user, sentences, chance, wanted - held)
                indexed(user)
                each = (time.monotonic() - began) / (wanted - held)
                [(held,)], times = freehold.sql("SELECT count(*) FROM knowledge_chunks"), []
                for query in queries[: QUERIES + 1]:
                    began = time.perf_counter()
                    assert user.read("/api/search", q=query, rerank=False)["items"]
                    times.append((time.perf_counter() - began) * 1000)
                first, *rest = times
                print(
                    f"{held} passages: median {statistics.median(rest):.0f} ms, "
                    f"p95 {statistics.quantiles(rest, n=20)[-1]:.0f} ms, first {first:.0f} ms; "
                    f"{each * 1000:.1f} ms to add each"
                )


def chat(home: Path, folder: Path) -> None:
    with closing(Installation(home)) as freehold:
        freehold.run("model", "pull", "tiny")
        user = freehold.start().user()

        def first_tokens(label: str, seeds: range) -> None:
            turns = [ask(freehold, user.key, new_chat(freehold, user.key, n, 5)) for n in seeds]
            times = [turn.seconds for turn in turns]
            print(f"{label}: median {statistics.median(times):.2f} s, longest {max(times):.2f} s")

        first_tokens("Idle", range(TURNS))
        add_passages(user, sentences_in(folder), random.Random(1), 10_000)
        eventually(lambda: freehold.sql("SELECT 1 FROM knowledge_vectors LIMIT 1"), 300)
        first_tokens("Indexing", range(TURNS, 2 * TURNS))
        assert user.read("/api/knowledge")["pending"], "the indexing ended too soon"


def main() -> None:
    name, data, *more = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        {"size": size, "chat": chat}[name](Path(folder, "home"), Path(data, "scifact"), *more)


if __name__ == "__main__":
    main()
