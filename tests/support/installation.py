"""A real Freehold in its own processes, driven through its commands and its API."""

import atexit
import copy
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa

from freehold.accounts import people, tokens
from freehold.configuration import history
from freehold.configuration.editor import OPERATOR
from freehold.configuration.sections import Key
from freehold.store import reserve
from freehold.store.migrate import open_database
from tests.support import forks, migrated

OVER = ("done", "failed", "cancelled")
PROGRAM = (sys.executable, "-m", "freehold")
#: For a test of the shared installation whose subject involves no SQL or locking of its own.
on_one_database = pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)

# A new home would look for model servers at their usual ports, where a developer's own may listen.
# Nothing listens on this port, and nothing else can take it.
_NO_OLLAMA = socket.socket()
_NO_OLLAMA.bind(("127.0.0.1", 0))
atexit.register(_NO_OLLAMA.close)
os.environ["OLLAMA_HOST"] = f"127.0.0.1:{_NO_OLLAMA.getsockname()[1]}"


def eventually(check, seconds=60, *, longest_pause=0.1):
    """Return the first true result. The limit is only there to end a hang."""
    began = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - began
        assert waited < seconds, "it never happened"
        # Asking a server every 20 ms takes a quarter of a core from the work that is awaited.
        time.sleep(min(0.02 + waited / 3, longest_pause))
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Installation:
    """Its processes are forks, which spares their imports, and its database is a migrated copy.

    `fresh` asks for a new interpreter, which also migrates a new database itself.
    """

    def __init__(self, home, settings="", database=None):
        self.home = home
        self.database = database
        self.program = list(PROGRAM)
        self.environment = os.environ | {"FREEHOLD_HOME": str(home)}
        self.role, self.port = "serve", 0
        self.process = None
        self._log = home.with_name(f"{home.name}.output")
        self._users, self._others = [], []
        self._starts = 0
        self._provided = set()
        self.configure(settings)

    def another(self, role, *, same_home=False):
        """A further process. Its home is empty, and it is told only the database and the secret."""
        other = copy.copy(self)
        other.role, other.port, other.process, other._users, other._others = role, 0, None, [], []
        other._log = self._log.with_suffix(f".{len(self._others)}.output")
        if not same_home:
            other.home = self.home.with_name(f"{self.home.name}.{len(self._others)}")
            other.environment = os.environ | {
                "FREEHOLD_HOME": str(other.home),
                "FREEHOLD_DATABASE": self.database,
                "FREEHOLD_MACHINE_SECRET": (self.home / "secrets.key").read_text(),
            }
        self._others.append(other)
        return other

    def configure(self, settings):
        shared = f'database = "{self.database}"\n' if self.database else ""
        if "[network]" not in settings:  # The tests' outside world is on loopback.
            shared += 'network.allow_hosts = ["127.0.0.1"]\n'
        if "[cluster]" not in settings:  # Many tests stop a server whose model never answers.
            shared += "cluster.drain_seconds = 0\n"
        self.write("freehold.toml", shared + settings)

    def allow(self, *folders, section="roots"):
        """Let the page use these folders, and no others."""
        with self.transaction() as tx:
            history.append(tx, {Key(section): [*map(str, folders)]}, OPERATOR)
        return self

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def _can_fork(self):
        return tuple(self.program) == PROGRAM and forks.can_fork(self.environment)

    def _provide_database(self):
        if not self._can_fork():
            return
        if not self.database:
            migrated.provide_sqlite(self.home)
        elif self.database not in self._provided:
            migrated.provide_postgres(self.database)
            self._provided.add(self.database)

    def run(self, *arguments, typed="", expect=0, fresh=False):
        if fresh or not self._can_fork():
            result = subprocess.run(
                [*self.program, *arguments],
                env=self.environment,
                input=typed,
                capture_output=True,
                text=True,
            )
        else:
            result = forks.run(arguments, self.environment, typed)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == expect, result.stdout + result.stderr
        return result

    def start(self, *, fresh=False):
        arguments = (self.role, "--port", str(self.port))
        with self._log.open("w") as log, Path(os.devnull).open() as nothing:
            if fresh or not self._can_fork():
                command = [*self.program, *arguments]
                self.process = subprocess.Popen(
                    command, env=self.environment, stdout=log, stderr=log
                )
            else:
                self._provide_database()
                # A restart changes the order of sets, and what must outlast one cannot rest on it.
                streams = [nothing.fileno(), log.fileno(), log.fileno()]
                self.process = forks.fork(arguments, self.environment, streams, self._starts % 2)
        self._starts += 1

        def address():
            assert self.process.poll() is None, self.output
            return re.search(r"ready at (\S+:(\d+))", self.output)

        self.url, self.port = eventually(address, 200).groups()
        return self

    @property
    def output(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def crash(self):
        self.kill()
        self.start()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(60) == 0, self.output
        finally:
            self.kill()

    def close(self):
        with ExitStack() as others:
            for other in self._others:
                others.callback(other.close)
            self._close()

    def _close(self):
        for user in self._users:
            user.close()
        if self.process:
            self.kill()
            # Pytest keeps every home, and their reserves together would be gigabytes.
            shutil.rmtree(self.home / reserve.FOLDER, ignore_errors=True)
            assert "Traceback" not in self.output, self.output
            assert "internal error" not in self.output, (self.home / "freehold.log").read_text()

    def user(self, *groups, admin=False, kind="key"):
        """A new account. With the kind `terminal`, what it says is the owner's own words."""
        with self.transaction() as tx:
            account = people.add(
                tx, f"user-{secrets.token_hex(4)}", groups=groups or None, admin=admin
            )
            key = tokens.issue(tx, kind, account.id)
        return self.client(key, account.name)

    def client(self, key, name=""):
        self._users.append(User(self, name, key))
        return self._users[-1]

    @contextmanager
    def transaction(self):
        self._provide_database()
        with open_database(self.home, self.database) as database, database.writing() as tx:
            yield tx

    def sql(self, statement, **values):
        with self.transaction() as tx:
            result = tx.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None

    def holds(self, text):
        """The files of the home, and of its output, in which a text can be read."""
        files = [self._log, *(path for path in self.home.rglob("*") if path.is_file())]
        return [path.name for path in files if text.encode() in path.read_bytes()]

    def tables_with(self, word):
        with self.transaction() as tx:
            return [
                name
                for name in sa.inspect(tx).get_table_names()
                if word in repr(tx.exec_driver_sql(f'SELECT * FROM "{name}"').all()).lower()
            ]

    def workspace(self, run):
        return self.home / "workspaces" / run["chat_id"]


class User(httpx.Client):
    def __init__(self, installation, name, key):
        headers = {"Authorization": f"Bearer {key}"}
        super().__init__(base_url=installation.url, headers=headers, timeout=60, verify=False)
        self.name = name
        self.key = key

    def read(self, path, /, **query):
        return _json(self.get(path, params=query))

    def act(self, path, /, **body):
        return _json(self.post(path, json=body))

    def change(self, path, /, **body):
        return _json(self.patch(path, json=body))

    def upload(self, name, content, **fields):
        return _json(self.post("/api/files", files={"file": (name, content)}, data=fields))

    def chat(self, **choices):
        return self.act("/api/chats", **choices)["id"]

    def say(self, text, chat=None, **more):
        text = getattr(text, "text", text)
        return self.act(f"/api/chats/{chat or self.chat()}/messages", text=text, **more)["run_id"]

    def run(self, run_id):
        return self.read(f"/api/runs/{run_id}")

    def rest(self, run_id):
        """The run, once it has ended or must wait."""

        def at_rest():
            run = self.run(run_id)
            return run if run["state"] in (*OVER, "waiting") else None

        return eventually(at_rest, 200, longest_pause=0.3)

    def ask(self, text, chat=None, **more):
        return self.rest(self.say(text, chat, **more))

    def decide(self, run, verdict=None, **more):
        """Settle the run's first decision, and return the run at its next rest."""
        self.act(f"/api/decisions/{run['pending'][0]['id']}", verdict=verdict, **more)
        return self.rest(run["id"])

    def events(self, run_id, **headers):
        """Yield each server-sent event as (name, data, id)."""
        with self.stream("GET", f"/api/runs/{run_id}/events", headers=headers) as response:
            assert response.status_code == 200
            fields = {}
            for line in response.iter_lines():
                if line:
                    name, _, fields[name] = line.partition(": ")
                elif "data" in fields:
                    yield fields["event"], json.loads(fields["data"]), fields.get("id")
                    fields = {}

    def ledger(self, run_id, kind=None):
        """The events of a run that has ended."""
        events = [data for name, data, _ in self.events(run_id) if name == "ledger"]
        return [event["data"] for event in events if event["type"] == kind] if kind else events


def _json(response):
    assert response.status_code == 200, response.text
    return response.json()


def error_of(response, status):
    assert response.status_code == status, response.text
    return response.json()["error"]["message"]


def table(model, name="main", extra=""):
    return f'[models.{name}]\nurl = "{model.url}"\n{extra}\n'
