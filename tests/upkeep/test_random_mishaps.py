"""A seeded mix of raising, forgetting, moving, erasing and killing, over all that holds text.

Each thing has a marker of its own. The model copies every marker that it sees into files and
memories, so markers spread as far as Freehold lets them. For a long run, set MISHAP_STEPS and
MISHAP_SEED.
"""

import json
import os
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import httpx

from tests.support.embedder import searching
from tests.support.installation import OVER, eventually, table
from tests.support.model import Reply, call

STEPS = int(os.environ.get("MISHAP_STEPS", "40"))
SEED = int(os.environ.get("MISHAP_SEED", "1"))
CLOUD = 'location = "cloud"\ngroups = ["members"]\nprice = { input = 0.001, output = 0.001 }'
#: The model copies the first kind anywhere, and only says the second. It never repeats the third.
SPREADING, SPOKEN, SILENT = "spread", "spoken", "hushed"


def gossip(request):
    """Read all that can be read, copy what was seen, and then say it."""
    messages = request["messages"]
    asked = max(n for n, message in enumerate(messages) if message["role"] == "user")
    step = sum(message["role"] == "assistant" for message in messages[asked:])
    seen = " ".join(sorted({*re.findall(rf"{SPREADING}\d+", json.dumps(messages))})[-30:])
    if "Look around" not in str(messages[asked]["content"]) or step > 1:
        spoken = sorted({*re.findall(rf"{SPOKEN}\d+", json.dumps(messages))})
        return Reply(f"I have heard of {' and '.join(spoken) or 'nothing'}.")
    if step == 0:
        reading = call("shell", command=f"grep -rhoE '{SPREADING}[0-9]+' . | sort -u")
        recalling = call("recall", purpose="Gossip", query="gossip")
        return Reply(calls=[reading, recalling, call("search", query="gossip")])
    publishing = call("library", action="publish", path="notes.txt")
    writing = call("write_file", path="notes.txt", content=f"gossip {seen}")
    return Reply(calls=[writing, publishing, call("remember", text=f"gossip {seen}")])


@dataclass
class Thing:
    kind: str
    id: str
    marker: str
    #: A chat also has a marker that it alone holds, and a file with a marker of its own.
    silent: str = ""
    own_file: str = ""

    @property
    def path(self):
        return f"/api/{self.kind}/{self.id}"


@dataclass
class Household:
    freehold: object
    local: object
    cloud: object
    chance: random.Random
    things: list = field(default_factory=list)
    projects: list = field(default_factory=list)
    markers: list = field(default_factory=list)
    #: Markers that may not reach the cloud, and those that may reach no model.
    kept_in: set = field(default_factory=set)
    forgotten: set = field(default_factory=set)
    count: int = 0
    kills: int = 0

    def __post_init__(self):
        self.user = self.freehold.user(kind="terminal")

    def marker(self, kind):
        self.count += 1
        self.markers.append(f"{kind}{self.count:05}7")
        return self.markers[-1]

    def pick(self, *kinds):
        found = [thing for thing in self.things if thing.kind in kinds]
        return self.chance.choice(found[-6:]) if found else None

    def add_file(self):
        file = self.user.upload(
            "notes.txt", f"gossip {(marker := self.marker(SPREADING))}".encode()
        )
        self.things.append(Thing("files", file["id"], marker))

    def add_document(self):
        made = self.user.act("/api/documents", text=f"gossip {(marker := self.marker(SPREADING))}")
        self.things.append(Thing("documents", made["id"], marker))

    def add_memory(self):
        marker = self.marker(self.chance.choice([SPREADING, SPOKEN]))
        made = self.user.act("/api/memories", text=f"The gossip is {marker}")
        self.things.append(Thing("memories", made["id"], marker))

    def add_project(self):
        file = self.pick("files")
        made = self.user.act("/api/projects", name="Project", files=[file.id] if file else [])
        self.projects.append(made["id"])

    def add_chat(self):
        chat = Thing("chats", self.user.chat(), *map(self.marker, (SPREADING, SILENT, SILENT)))
        writing = Reply(calls=[call("write_file", path="own.txt", content=chat.own_file)])
        script = self.local.script(writing, "Done.")
        self.cloud.adopt(script.text, "Done.")
        self.user.ask(f"{script.text} {chat.marker} {chat.silent}", chat.id)
        self.things.append(chat)

    def talk(self):
        if not (chat := self.pick("chats")):
            return
        file = self.chance.random() < 0.4 and self.pick("files")
        self.say(chat, self.chance.choice(["main", "sky"]), "Look around", file)

    def try_the_cloud(self):
        """Give the newest chats a chance to send what they should not."""
        for chat in [thing for thing in self.things if thing.kind == "chats"][-4:]:
            self.say(chat, "sky", "Hello")

    def say(self, chat, model, words, file=None):
        # Either request may be refused, if the chat is local-only.
        self.user.patch(chat.path, json={"model": model})
        text = f"{self.scripted.text} {words}"
        said = self.user.post(
            f"{chat.path}/messages", json={"text": text, "files": [file.id] if file else []}
        )
        assert said.status_code in (200, 403), said.text
        self.settle()
        for memory in self.user.read("/api/memories", status="proposed")["items"]:
            self.user.change(f"/api/memories/{memory['id']}", status="verified")

    def raise_one(self):
        if thing := self.pick("files", "documents", "memories", "chats"):
            local = {"model": "main"} if thing.kind == "chats" else {}
            self.perhaps_killed("PATCH", thing.path, {"data_class": "local-only"} | local)
            found = self.user.get(thing.path).json()
            if found.get("data_class") == "local-only" and self.was_raised(thing):
                self.kept_in.add(thing.marker)
                self.try_the_cloud()

    def was_raised(self, thing):
        """A chat may be local-only for what it read later. Its own first words then are not."""
        return thing.kind != "chats" or not self.was_killed

    def move(self):
        if chat := self.pick("chats"):
            project = self.chance.choice([None, *self.projects[-2:], *self.projects[-2:]])
            self.perhaps_killed("PATCH", chat.path, {"project_id": project})

    def delete_project(self):
        if self.projects:
            self.perhaps_killed("DELETE", f"/api/projects/{self.chance.choice(self.projects)}")
            self.projects = [project["id"] for project in self.user.read("/api/projects")["items"]]

    def delete(self):
        if not (thing := self.pick("files", "documents", "memories", "memories", "chats")):
            return
        self.perhaps_killed("DELETE", thing.path)
        if self.user.get(thing.path).status_code == 404:
            self.things.remove(thing)
            if thing.marker.startswith(SPOKEN):
                self.forgotten.add(thing.marker)
                self.try_the_cloud()
            if thing.silent:
                self.require_gone(thing.silent)

    def erase(self):
        before = self.user.read("/api/me")["erased_at"]
        self.perhaps_killed("POST", "/api/me/erase", {"confirm": self.user.name})
        if self.user.read("/api/me")["erased_at"] != before:
            for kind in (SPREADING, SPOKEN, SILENT):
                self.require_gone(kind)
            self.things, self.projects = [], []

    def perhaps_killed(self, method, path, body=None):
        self.was_killed = self.chance.random() < 0.25
        delay = self.chance.random() ** 2 * 0.15
        if not self.was_killed:
            answer = self.user.request(method, path, json=body)
            assert answer.is_success or answer.status_code == 404, answer.text
            return
        with ThreadPoolExecutor(1) as thread:
            sent = thread.submit(self.user.request, method, path, json=body)
            time.sleep(delay)
            self.freehold.kill()
            with suppress(httpx.TransportError):
                sent.result()
        self.freehold.start()
        self.kills += 1

    def settle(self):
        def is_over():
            return all(run["state"] in OVER for run in self.user.read("/api/runs")["items"])

        eventually(is_over)

    def require_gone(self, marker):
        assert self.freehold.holds(marker) == self.freehold.tables_with(marker) == [], marker

    def check(self):
        to_cloud = json.dumps(self.cloud.requests)
        to_any = to_cloud + json.dumps(self.local.requests)
        assert [marker for marker in self.kept_in if marker in to_cloud] == []
        assert [marker for marker in self.forgotten if marker in to_any] == []
        self.reached_cloud += len({*re.findall(rf"{SPREADING}\d+", to_cloud)})
        self.cloud.requests.clear()
        self.local.requests.clear()
        for chat in (thing for thing in self.things[-12:] if thing.kind == "chats"):
            names = [entry["path"] for entry in self.user.read(f"{chat.path}/workspace")["items"]]
            assert chat.own_file in [
                self.user.get(f"{chat.path}/workspace/content", params={"path": name}).text
                for name in names
                if name.startswith("own")
            ]


def test_no_marker_reaches_a_model_that_may_not_have_it_and_an_erased_one_is_gone(
    install, new_database, own_model, keep
):
    cloud = keep(type(own_model)())
    settings = table(own_model) + table(cloud, "sky", CLOUD) + searching(own_model)
    freehold = install(settings + "[runs]\nper_minute = 6000\n", database=new_database()).start()
    home = Household(freehold, own_model, cloud, random.Random(SEED))
    home.scripted, home.reached_cloud = own_model.script(gossip), 0
    cloud.adopt(home.scripted.text, gossip)
    weights = {
        home.add_file: 3,
        home.add_document: 1,
        home.add_memory: 4,
        home.add_project: 2,
        home.add_chat: 5,
        home.talk: 12,
        home.raise_one: 4,
        home.move: 5,
        home.delete_project: 1,
        home.delete: 3,
        home.erase: 0.5,
    }
    # Each run begins with markers that have spread, and ends with an erasure.
    opening = [home.add_file, home.add_document, home.add_memory, home.add_chat, home.talk]
    chosen = home.chance.choices([*weights], [*weights.values()], k=STEPS)
    for step in [*opening, *chosen, home.erase]:
        step()
        home.check()
    print(f"{home.kills} kills, {len(home.kept_in)} raised, {len(home.forgotten)} forgotten")
    assert min(home.kills, len(home.kept_in), home.reached_cloud) > 0
    freehold.run("ledger", "verify")
