"""How well documents and memories are found, through the API and with default settings.

Run: python -m bench.retrieval scifact|locomo|documents DATA

`DATA/scifact` has `corpus.jsonl.gz` (id, title, text) and `queries.jsonl` (text, relevant).
`DATA/locomo` has a JSON file for each conversation: `turns` (id, time, text) and `questions`
(question, evidence). `DATA/documents` has files of any readable kind.
"""

import gzip
import json
import math
import re
import statistics
import sys
import tempfile
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

from tests.support.installation import Installation, User, eventually, table
from tests.support.model import ScriptedModel

TOP = 10


def indexed(user: User) -> None:
    def is_done() -> bool:
        time.sleep(1)
        return not user.read("/api/knowledge")["pending"]

    eventually(is_done, 3600)


def ndcg(found: list[str], relevant: list[str]) -> float:
    gains = [1 / math.log2(place + 2) for place in range(TOP)]
    gained = sum(gain for gain, one in zip(gains, found, strict=False) if one in relevant)
    return gained / sum(gains[: len(relevant)])


def scifact(freehold: Installation, folder: Path) -> None:
    user, began = freehold.user(), time.monotonic()
    with gzip.open(folder / "corpus.jsonl.gz") as lines:
        names = {
            user.act("/api/documents", title=one["title"], text=one["text"])["id"]: one["id"]
            for one in map(json.loads, lines)
        }
    indexed(user)
    print(f"{len(names)} abstracts indexed in {time.monotonic() - began:.0f} s")
    queries = [json.loads(line) for line in (folder / "queries.jsonl").read_text().splitlines()]
    for label, options in (("Default", {}), ("First stage alone", {"rerank": False})):
        scores, seconds = [], []
        for query in queries:
            began = time.monotonic()
            found = user.read("/api/search", q=query["text"], limit=TOP, **options)["items"]
            seconds.append(time.monotonic() - began)
            scores.append(ndcg([names[one["document_id"]] for one in found], query["relevant"]))
        print(
            f"{label}: nDCG@{TOP} {statistics.mean(scores):.3f} over {len(queries)} queries, "
            f"median {statistics.median(seconds) * 1000:.0f} ms"
        )


def locomo(freehold: Installation, folder: Path) -> None:
    shares, seconds = [], []
    for path in sorted(folder.glob("*.json")):
        user, talk, names = freehold.user(), json.loads(path.read_text()), {}
        for turn in talk["turns"]:
            said_at = datetime.strptime(f"{turn['time']} +0000", "%I:%M %p on %d %B, %Y %z")
            saved = user.act("/api/memories", text=turn["text"], occurred_at=said_at.isoformat())
            names[saved["id"]] = turn["id"]
        for asked in talk["questions"]:
            began = time.monotonic()
            found = user.read("/api/memories", q=asked["question"], limit=TOP)["items"]
            seconds.append(time.monotonic() - began)
            top = {names[memory["id"]] for memory in found}
            shares.append(statistics.mean(turn in top for turn in asked["evidence"]))
    print(
        f"Evidence in the top {TOP}: {statistics.mean(shares):.3f} over {len(shares)} questions, "
        f"median {statistics.median(seconds) * 1000:.0f} ms"
    )


def documents(freehold: Installation, folder: Path) -> None:
    """The phrase is the line of each file's text that has the most words that no other file has."""
    user, texts = freehold.user(), {}
    added = {
        path.name: user.act("/api/documents", file=user.upload(path.name, path.read_bytes())["id"])
        for path in sorted(folder.iterdir())
    }
    indexed(user)
    for name, document in added.items():
        texts[name] = user.read(f"/api/documents/{document['id']}")["text"]
    for name, text in texts.items():
        others = {word for n, t in texts.items() if n != name for word in re.findall(r"\w+", t)}
        lines = (line[:120] for line in text.splitlines())
        phrase = max(lines, key=lambda line: len({*re.findall(r"\w+", line)} - others), default="")
        found = [one["document_id"] for one in user.read("/api/search", q=phrase)["items"]]
        print(
            name, "is first" if found[:1] == [added[name]["id"]] else "is NOT first", repr(phrase)
        )


def main() -> None:
    name, data = sys.argv[1:]
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(Installation(Path(folder, "home"), table(model))) as freehold,
    ):
        measure = {"scifact": scifact, "locomo": locomo, "documents": documents}[name]
        measure(freehold.start(), Path(data, name))


if __name__ == "__main__":
    main()
