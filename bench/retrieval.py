"""How well documents and memories are found, through the API and with default settings.

Run: python -m bench.retrieval scifact|locomo|documents|languages [DATA] [--tuning]

Each set has two halves. Tune search on the one that `--tuning` scores, and report the other.

`DATA/scifact` has `corpus.jsonl.gz` (id, title, text) and `queries.jsonl` (text, relevant).
`DATA/locomo` has a JSON file for each conversation: `turns` (id, time, text) and `questions`
(question, evidence). `DATA/documents` has files of any readable kind. `languages` needs no data:
its model-labelled questions are in `bench/questions/`, with three sets for tuning.
"""

import argparse
import gzip
import hashlib
import json
import math
import re
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from datetime import datetime
from pathlib import Path

import yaml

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


def is_for_tuning(query: dict) -> bool:
    """By its abstract's id, so that a claim and its opposite are in the same half."""
    return hashlib.sha256(query["relevant"][0].encode()).digest()[0] % 2 == 0


def scifact(freehold: Installation, folder: Path, tuning: bool) -> None:
    user, began = freehold.user(), time.monotonic()
    with gzip.open(folder / "corpus.jsonl.gz") as lines:
        names = {
            user.act("/api/documents", title=one["title"], text=one["text"])["id"]: one["id"]
            for one in map(json.loads, lines)
        }
    indexed(user)
    print(f"{len(names)} abstracts indexed in {time.monotonic() - began:.0f} s")
    queries = [json.loads(line) for line in (folder / "queries.jsonl").read_text().splitlines()]
    queries = [query for query in queries if is_for_tuning(query) == tuning]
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


def locomo(freehold: Installation, folder: Path, tuning: bool) -> None:
    shares, seconds = [], []
    for path in sorted(folder.glob("*.json"))[0 if tuning else 1 :: 2]:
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


def languages(freehold: Installation, _folder: Path, tuning: bool) -> None:
    folder = Path(__file__).with_name("questions")
    for path in sorted(folder.glob("tuning*.yaml" if tuning else "report.yaml")):
        print(path.name)
        household(freehold.user(), yaml.safe_load(path.read_text("utf-8")))


def household(user: User, data: dict) -> None:
    """The notes of all four languages are in one collection. Only totals are printed."""
    ids = {
        note["id"]: user.act("/api/documents", title=note["title"], text=note["text"])["id"]
        for note in data["notes"]
    }
    indexed(user)
    right, seconds = defaultdict(list), []
    for asked in [*data["questions"], *data["unanswerable"]]:
        began = time.monotonic()
        found = user.read("/api/search", q=asked["text"], limit=1)["items"]
        seconds.append(time.monotonic() - began)
        wanted = [ids[asked["note"]]] if "note" in asked else []
        is_right = [one["document_id"] for one in found] == wanted
        right[asked.get("kind", "unanswerable")].append(is_right)
    right["shared and unshared"] = right["shared"] + right["unshared"]
    for kind, results in right.items():
        print(f"{kind}: {sum(results)} of {len(results)} right ({statistics.mean(results):.0%})")
    print(f"median {statistics.median(seconds) * 1000:.0f} ms")


def documents(freehold: Installation, folder: Path, _tuning: bool) -> None:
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
    measures = {measure.__name__: measure for measure in (scifact, locomo, languages, documents)}
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=measures)
    parser.add_argument("data", nargs="?", type=Path, default=Path())
    parser.add_argument("--tuning", action="store_true")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(Installation(Path(folder, "home"), table(model))) as freehold,
    ):
        measures[given.name](freehold.start(), given.data / given.name, given.tuning)


if __name__ == "__main__":
    main()
