"""Carry runs on three workers through faults, with a person who can see the outside world."""

import asyncio
import itertools
import random
import shutil
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import psycopg

from tests.support.disk import filled
from tests.support.installation import eventually, table
from tests.support.model import OVERLOADED, calls, shell, use
from tests.support.seaweed import ENVIRONMENT, bucket_table

FAULTS = ("kill", "pause", "database", "storage", "model")
#: These need each worker to be in a network namespace.
NETWORK_FAULTS = ("partition", "flap")
WORKERS = 3
YEAR = 365 * 86_400

_IN_AN_EFFECT = """SELECT executor_id FROM dbos.workflow_status
    JOIN heads ON run_id = split_part(workflow_uuid, '.', 1) JOIN events USING (run_id, seq)
    WHERE status = 'PENDING' AND (type = 'host.reached' OR body::json->>'effect' = 'outward')"""
_UNFINISHED = "SELECT 1 FROM dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING')"
#: What the model reads of an outward effect that it need not make again.
_HAPPENED = ("received", "confirms", "user refused")
_WRONG = "WRONG-FILES"
_DEFERRED = "SELECT id FROM runs WHERE deferred IS NOT NULL"


class Gate:
    """A port in front of a server. Shut, it cuts every connection."""

    def __init__(self, url):
        self._port, self._open, self._links = urlsplit(url).port, True, set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._link, "127.0.0.1"))
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def set(self, is_open):
        async def cut():
            for link in self._links:
                link.cancel()
            await asyncio.gather(*self._links)

        self._open = is_open
        asyncio.run_coroutine_threadsafe(cut(), self._loop).result()

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)
        self.set(False)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.run_until_complete(asyncio.sleep(0))
        self._loop.close()

    async def _link(self, reader, writer):
        async def pump(source, sink):
            with suppress(OSError):
                while data := await source.read(1 << 16):
                    sink.write(data)
                    await sink.drain()
            sink.close()

        self._links.add(link := asyncio.current_task())
        ends = [writer]
        with suppress(OSError, asyncio.CancelledError):
            if self._open:
                inner = await asyncio.open_connection("127.0.0.1", self._port)
                ends.append(inner[1])
                await asyncio.gather(pump(reader, inner[1]), pump(inner[0], writer))
        for end in ends:
            end.close()
        self._links.discard(link)


def settings_for(model, gate, lease):
    cluster = f"[cluster]\nlease_seconds = {lease}\ndrain_seconds = 0\n"
    return table(model) + cluster + bucket_table("s3", gate.url, "household")


class Storm:
    def __init__(
        self,
        freehold,
        model,
        outside,
        postgres,
        gate,
        seed,
        lengths=None,
        clock=None,
        networks=(),
        disks=None,
    ):
        """`lengths` adds an `outage`, a full `disk` or a `clock` jump, once each, in seconds.

        With `networks`, each worker runs in one of those namespaces, and they are cut off too.
        With `disks`, each home is on a small disk that no other process can see.
        """
        self.lengths, self.clock = lengths or {}, clock
        self.freehold, self.model, self.outside = freehold, model, outside
        self.postgres, self.gate, self.chance = postgres, gate, random.Random(seed)
        freehold.environment |= ENVIRONMENT
        program, self.disks = freehold.program, disks
        if disks:
            freehold.program = [*disks.seeing_only(freehold.home), *program]
        self.user = freehold.start().user()
        self.workers = [freehold.another("worker") for _ in range(WORKERS)]
        for worker in self.workers if disks else ():
            worker.program = [*disks.seeing_only(worker.home), *program]
        self.networks = dict(zip(self.workers, networks, strict=False))
        for worker, network in self.networks.items():
            worker.program = [*network.enter, *worker.program]
        for worker in self.workers:
            worker.start()
        #: The latest run of each request, by the request's number.
        self.runs, self.done, self.seen = {}, set(), Counter()
        self.chats = {}
        self.needed_retry, self.notes = set(), []
        self._in_doubt = False
        self._asked_at, self._homes = {}, {}
        self._connection = None

    def blow(self, runs, faults):
        short = FAULTS + NETWORK_FAULTS if self.networks else FAULTS
        kinds = [*itertools.islice(itertools.cycle(short), faults), *self.lengths]
        self.chance.shuffle(kinds)
        faults = len(kinds)
        for number, kind in enumerate(kinds, 1):
            while len(self.runs) < runs * number // faults:
                self._start(len(self.runs))
            if kind not in ("kill", "pause", *NETWORK_FAULTS):  # These wait for an effect.
                self._tend_for(self.chance.uniform(0.3, 1.5))
            getattr(self, f"_{kind}")()
            self.seen[kind] += 1
            # Each fault is to meet runs at every stage, and not only a heap that has yet to start.
            eventually(lambda: self._tend() <= runs // faults, 300)
        eventually(lambda: not self._tend(), 300)

    def check(self):
        """No run is lost or has failed, no effect has repeated, and files and chains are whole."""
        assert self.done == {*self.runs}
        assert not self.needed_retry, self.seen
        assert self.outside.hits == {f"{n}-{step}": 1 for n in self.runs for step in "ab"}
        files = self.user.read("/api/files", limit=1000)["items"]
        for file in files:
            assert self.user.get(f"/api/files/{file['id']}/content").text == file["name"][:-4]
        assert {file["name"] for file in files} == {f"{n}.txt" for n in self.runs}
        for number, chat in self.chats.items():
            workspace = f"/api/chats/{chat}/workspace"
            listed = self.user.read(workspace)["items"]
            assert {entry["name"] for entry in listed} == {f"{number}.txt", "state"}
            assert self.user.get(f"{workspace}/content", params={"path": "state"}).text == "new"
        travelled = self._count_travelled()
        self.seen["workspaces changed or read in several homes"] = travelled
        assert travelled, "no workspace went to another home, so none could have been stale"
        for process in (self.freehold, *self.workers) if self.disks else ():
            assert self.disks.seen_by(process.process.pid) == [process.home]
        eventually(lambda: not self._look(_UNFINISHED))
        self._connection.close()
        return self.freehold.run("ledger", "verify").stdout

    def _count_travelled(self):
        claims = """SELECT array_agg(DISTINCT body::json->>'node') FROM events
            WHERE type = 'run.claimed' AND run_id = ANY(%s) GROUP BY run_id"""
        found = self._look(claims, [*self.runs.values()])
        return sum(len({self._homes.get(one) for one in ids} - {None}) > 1 for ids in found)

    def _start(self, number):
        # Each approval lets another worker go on, which must find the files as they were left.
        write = (
            f"printf {number} > {number}.txt && printf old > state && touch gone && echo written"
        )
        change = "printf new > state && rm -f gone && echo changed"
        has_file = f"grep -qx {number} {number}.txt"
        steps = [
            (shell(write), ("written",)),
            (calls(self.outside.reach(f"{number}-a", "; sleep 0.5")), _HAPPENED),
            (shell(f"{has_file} || echo {_WRONG}; {change}"), ("changed",)),
            (calls(self.outside.reach(f"{number}-b", "; sleep 0.5")), _HAPPENED),
            (
                shell(f"grep -qx new state && ! [ -e gone ] && echo intact || echo {_WRONG}"),
                ("intact",),
            ),
            (use("library", action="publish", path=f"{number}.txt"), ("Published",)),
        ]

        def reply(request):
            """It goes by the results alone, and makes a call again only if that call failed."""
            place = 0
            for result in (m["content"] for m in request["messages"] if m["role"] == "tool"):
                if _WRONG in result:
                    return f"The workspace was lost or stale at step {place}."
                place += any(sign in result for sign in steps[place][1])
            return steps[place][0] if place < len(steps) else "Done."

        def post(path, **body):
            def sent():
                reply = self._post(path, body, {"Idempotency-Key": f"{number} {path}"})
                return reply and reply.is_success and reply.json()

            return eventually(sent)

        self.chats[number] = chat = post("/api/chats")["id"]
        said = post(f"/api/chats/{chat}/messages", text=self.model.script(reply).text)
        self.runs[number] = said["run_id"]

    def _post(self, path, body, headers=None):
        with suppress(httpx.TransportError):
            return self.user.post(path, json=body, headers=headers)

    def _tend(self):
        """Restart what has ended, decide and retry. Return how many requests are not done."""
        for process in (self.freehold, *self.workers):
            if process.process.poll() is not None:
                assert "taken over its runs" in process.output, process.output
                self.seen["given up"] += 1
                process.start()
        self._homes |= dict(self._look("SELECT ARRAY[id, home] FROM nodes"))
        open_ = {run_id: number for number, run_id in self.runs.items() if number not in self.done}
        at_rest = "SELECT id FROM runs WHERE id = ANY(%s) AND state NOT IN ('queued', 'running')"
        for number in (open_[run_id] for run_id in self._look(at_rest, [*open_])):
            if (reply := self.user.get(f"/api/runs/{self.runs[number]}")).status_code == 503:
                break
            run = reply.json()
            for asked in run["pending"]:
                self._decide(asked)
            if run["state"] == "done":
                assert run["answer"] == "Done.", run["answer"]
                self.done.add(number)
            elif run["state"] == "failed":
                self.needed_retry.add(run["id"])
                key = {"Idempotency-Key": run["id"]}
                if (again := self._post(f"/api/runs/{run['id']}/retry", {}, key)).is_success:
                    self.runs[number] = again.json()["run_id"]
                    self.seen[f"retried after: {run['error'][:40]}"] += 1
        return len(self.runs) - len(self.done)

    def _decide(self, asked):
        name = asked["arguments"]["command"].split("/")[-1].split(";")[0]
        # A wrong clock can expire an unknown outcome. The model then asks to repeat the effect.
        verdict = "deny" if "repeat" in asked["rules"] and self.outside.hits[name] else "approve"
        if asked["kind"] == "unknown_outcome":
            # Someone who is warned that it may still land waits, and then looks.
            if (
                self._in_doubt
                or time.monotonic() < self._asked_at.setdefault(asked["id"], time.monotonic()) + 1
            ):
                return
            verdict = "happened" if self.outside.hits[name] else "retry"
            self.seen["warned"] += "may still land" in asked["reason"]
        if self._post(f"/api/decisions/{asked['id']}", {"verdict": verdict}).is_success:
            self.seen[verdict] += 1

    def _look(self, query, *values):
        if not self._connection or self._connection.closed:
            self._connection = psycopg.connect(self.freehold.database, autocommit=True)
        return [row[0] for row in self._connection.execute(query, values)]

    def _in_an_effect(self):
        """Return a worker that has begun an outward effect, or any if there is none to come."""
        while True:
            unfinished = self._tend()
            node_ids = self._look(_IN_AN_EFFECT)
            busy = [worker for worker in self.workers if self._node_id(worker) in node_ids]
            if busy or not unfinished:
                self.seen["faults aimed at an effect"] += bool(busy)
                return self.chance.choice(busy or self.workers)
            time.sleep(0.05)

    def _node_id(self, worker):
        folder = worker.home / "nodes"
        files = psutil.Process(worker.process.pid).open_files()
        # It also opens the others' files for a moment, but only to read.
        own = (Path(file.path) for file in files if file.mode == "w")
        return next((path.name for path in own if path.parent == folder), None)

    def _tend_for(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._tend()
            time.sleep(0.2)

    def _kill(self):
        """Every other time, the worker's home is lost with it."""
        (worker := self._in_an_effect()).kill()
        if self.seen["kill"] % 2 == 0:
            for path in worker.home.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            self.seen["homes lost"] += 1
        worker.start()

    def _pause(self):
        (worker := self._in_an_effect()).process.send_signal(signal.SIGSTOP)
        self._until_given_up(worker, then=lambda: worker.process.send_signal(signal.SIGCONT))

    def _partition(self):
        """The worker goes on running, but reaches nothing until its runs have been taken over."""
        (network := self.networks[worker := self._in_an_effect()]).cut()
        self._until_given_up(worker, then=network.mend)
        eventually(lambda: not network.is_sending_to(self.outside.server_port), 150)

    def _flap(self):
        """The worker is cut off for less than its lease."""
        (network := self.networks[self._in_an_effect()]).cut()
        time.sleep(self.chance.uniform(0.5, 2))
        network.mend()

    def _until_given_up(self, worker, then):
        """Nobody settles an unknown outcome until the worker has come back and exited."""
        node_id, self._in_doubt = self._node_id(worker), True

        def is_given_up():
            self._tend()
            return node_id not in self._look("SELECT id FROM nodes")

        eventually(is_given_up, 120, longest_pause=0.2)
        self._tend_for(1)
        then()
        assert worker.process.wait(60) == 1
        self._in_doubt = False
        self._asked_at.clear()

    def _database(self):
        self._connection.close()
        self.postgres.stop()
        time.sleep(self.chance.uniform(0.5, 3))
        self.postgres.start()

    def _storage(self):
        self.gate.set(False)
        self._tend_for(self.chance.uniform(2, 4))
        self.gate.set(True)

    def _model(self):
        with self.model.failing(OVERLOADED):
            self._tend_for(self.chance.uniform(2, 5))

    def _outage(self):
        """The model's server is gone for half of the time, and then answers 503 while it loads."""
        count = "SELECT count(*) FROM events"
        with self.model.failing(OVERLOADED):
            with self.model.stopped():
                self._tend_for(self.lengths["outage"] / 2)
            before = self._look(count)[0]
            self._tend_for(self.lengths["outage"] / 2)
            added, waiting = self._look(count)[0] - before, len(self._look(_DEFERRED))
        back = time.monotonic()
        eventually(lambda: not self._look(_DEFERRED), 300)
        self.notes.append(
            f"{waiting} runs waited for the model, and added {added} events in the second half of "
            f"its outage. All went on within {time.monotonic() - back:.0f} s of its end."
        )

    def _disk(self):
        with ExitStack() as disks:
            for process in (self.freehold, *self.workers):
                disks.enter_context(filled(process.home))
            self._tend_for(self.lengths["disk"])
            self.notes.append(f"{len(self._look(_DEFERRED))} runs waited for room on the disk.")

    def _clock(self):
        """Every process's clock goes a year ahead, then a year behind, and is then set right."""
        for offset in (YEAR, -YEAR):
            self.clock.set(offset)
            self._tend_for(self.lengths["clock"] / 2)
        self.clock.set(0)
