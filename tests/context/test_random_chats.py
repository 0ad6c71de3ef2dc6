"""Seeded random chats, against a strict server, through the whole product."""

import random
from contextlib import ExitStack, closing

import pytest

from tests.support.installation import Installation, table
from tests.support.model import Reply, ScriptedModel, call
from tests.support.strict import Strict, check_well_formed, is_summary, render

pytestmark = pytest.mark.xdist_group("random-chats")

WINDOWS = [4096, 8192, 32768, 131072, 524288]
# The smallest window compacts most, so it meets every kind of server.
CASES = [(4096, tells) for tells in ("llama", "vllm", None)]
CASES += [(8192, "llama"), (32768, None), (131072, "llama"), (524288, "vllm")]
WORDS = {
    "prose": [
        "the garden",
        "needs",
        "water before noon,",
        "and somebody should",
        "call.",
        "a roof",
    ],
    "numbers": ["3.14159", "0xDEADBEEF", "2026-12-31", "9f86d081884c7d65"],
    "japanese": ["庭に水をやる", "屋根の修理", "🏠"],
    "code": ['{"a": [1, 2]}\n', "if (x) { y(); }\n", "    return\n"],
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ExitStack() as stack:
        strict, settings = {}, ""
        for window, tells in CASES:
            model = stack.enter_context(closing(ScriptedModel()))
            strict[window, tells] = Strict(model, window, None, tells=tells)
            settings += table(model, f"{tells}-{window}", "" if tells else f"context = {window}")
        home = tmp_path_factory.mktemp("random")
        yield stack.enter_context(closing(Installation(home, settings))).start(), strict


class RandomChat:
    def __init__(self, user, strict, name, seed):
        self.user, self.window, self.chance = user, strict.window, random.Random(seed)
        self.file = user.upload("notes.txt", b"Some notes. " * 5000)["id"]
        project = user.act("/api/projects", name="Garden", files=[self.file])["id"]
        self.project, self.chat = (
            f"/api/projects/{project}",
            user.chat(model=name, project_id=project),
        )
        self.said = []
        strict.answer = self.answer
        strict.summary = lambda request: self.chance.choice(
            [self.text(0.05), self.text(0.1), Reply(calls=[call("shell", command="true")]), ""]
        )

    def text(self, share):
        words = WORDS[self.chance.choice(["prose", "prose", *WORDS])]
        size = min(int(self.window * 3 * share * self.chance.random()), 1_500_000)
        return " ".join(self.chance.choices(words, k=size // 8 + 1))[: size + 1].strip() or "a"

    def say(self, share):
        self.said.append(f"<{len(self.said)}> {self.text(share)}")
        if self.chance.random() < 0.1:
            self.user.patch(self.project, json={"instructions": f"Version {len(self.said)}."})
        files = [self.file] * (self.chance.random() < 0.3)
        return self.user.act(f"/api/chats/{self.chat}/messages", text=self.said[-1], files=files)[
            "run_id"
        ]

    def answer(self, request):
        if self.chance.random() < 0.12:
            self.say(0.1)  # Steering, while this reply is being written.
        if self.chance.random() < 0.05:
            return Reply(refusal=(401, {"error": "A failed run in the middle of a chat"}))
        if self.chance.random() < 0.4:
            return Reply(self.text(0.04), reasoning=self.text(0.02))
        choices = [
            call("shell", command=f"seq {self.chance.choice([3, 300, 30000])}"),
            call("shell", command="yes 'the same words again' | head -n 2000 | tee big"),
            call("read_file", path="big"),
            call("history", query="garden roof"),
            call("history", message=1),
            call("library", action="fetch", id=self.file, path="big"),
            call("ask_user", question="More?"),
            call("shell", command="true", network=True),
            ("write_file", '{"path": "cut'),
        ]
        return Reply(
            calls=self.chance.choices(choices, k=self.chance.choice([1, 1, 2, 6])), reasoning="Hm."
        )

    def turn(self):
        run = self.user.rest(self.say(self.chance.choice([0.01, 0.01, 0.3, 0.6, 2])))
        while run["pending"]:
            asked = run["pending"][0]
            body = {"answer": self.text(0.5)} if asked["question"] else {"verdict": "approve"}
            self.user.act(f"/api/decisions/{asked['id']}", **body)
            run = self.user.rest(run["id"])
        assert run["state"] == "done" or "401" in run["error"] or "repeated" in run["error"]
        return run


@pytest.mark.parametrize(("window", "tells"), CASES)
def test_no_request_overflows_or_is_malformed_and_only_compaction_changes_the_prefix(
    servers, window, tells
):
    freehold, strict = servers[0], servers[1][window, tells]
    user = freehold.user()
    chat = RandomChat(user, strict, f"{tells}-{window}", seed=f"{window}-{tells}")
    runs, steps = [], []
    # A turn that fills one of the two largest windows takes seconds.
    turns, builds = (8, 4) if window in WINDOWS[:3] else (4, 3)
    while len(runs) < turns or steps.count("prompt.built") < builds:
        runs.append(chat.turn())
        kinds = [event["type"] for event in user.ledger(runs[-1]["id"])]
        steps += [kind for kind in kinds if kind.endswith((".built", ".requested"))]
        assert len(runs) < 100

    assert strict.refused == []
    for request in strict.served:
        check_well_formed(request["messages"])
    served, earlier = iter(strict.served), None
    for step in steps:
        if step == "prompt.built":
            earlier = None
            continue
        request = next(served)
        assert is_summary(request) == (step == "aside.requested")
        if step == "model.requested":
            if earlier:
                assert request["tools"] == earlier["tools"]
                assert request["messages"][: len(earlier["messages"])] == earlier["messages"]
                # vLLM gets the reasoning of calls, which the template drops at the next message.
                added = {one["role"] for one in request["messages"][len(earlier["messages"]) :]}
                if not (tells == "vllm" and "user" in added):
                    assert render(request).startswith(render(earlier))
            earlier = request
    assert next(served, None) is None

    saved = [m["text"] for run in runs for m in run["messages"] if m["role"] == "user"]
    assert saved == chat.said
