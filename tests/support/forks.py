"""Start `freehold` commands as forks of an interpreter that has already done their imports."""

import atexit
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from freehold.cli.main import cli

# The first use of each command is forked from the lean template, which holds no more of Freehold
# than every command imports, so a command that lacks an import still fails. That fork also ends
# the slow way, through the interpreter's own clean-up. Libraries may be loaded early.
_LIBRARIES = ["alembic.command", "alembic.config", "psycopg", "sqlalchemy.dialects.postgresql"]
_LIBRARIES += ["aiohttp", "fastapi", "rich.table"]
_LEAN = ["freehold.cli.main", *_LIBRARIES]
_FULL = [*_LEAN, "freehold.cli.serve", "dbos", "mcp"]
#: How the names of variables begin that the interpreter, or an import, reads only once.
_READ_ONCE = ("PYTHON", "LD_", "LANG", "LC_", "HOME", "TMPDIR", "SSL", "DBOS", "OTEL", "TYPER")

_ENVIRONMENT = dict(os.environ)
_templates, _commands_used = {}, set()
_making = threading.Lock()


def can_fork(environment):
    if "PYTEST_VERSION" not in os.environ:  # A benchmark measures the real start.
        return False
    differences = environment.items() ^ _ENVIRONMENT.items()
    return not any(name.startswith(_READ_ONCE) for name, _ in differences)


def fork(arguments, environment, streams, lineage=0):
    """Forks of one lineage share a hash seed, and so the order of their sets."""
    command = _command_of(arguments)
    with _making:
        is_lean = command not in {("serve",), ("worker",), *_commands_used}
        _commands_used.add(command)
        if (key := (is_lean, lineage)) not in _templates:
            _templates[key] = _Template(_LEAN if is_lean else _FULL)
    order = {
        "exits_at_once": not is_lean,
        "arguments": [os.fspath(argument) for argument in arguments],
        "environment": {name: os.fspath(value) for name, value in environment.items()},
        "folder": str(Path.cwd()),
    }
    return Fork(_templates[key], _templates[key].ask(order, streams), arguments)


def _command_of(arguments):
    """Return the words that name a command, such as `("backup",)` or `("user", "add")`."""
    has_subcommands = arguments[:1] in [(group.name,) for group in cli.registered_groups]
    return tuple(arguments[: 2 if has_subcommands else 1])


class _Template:
    def __init__(self, modules):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._asking = threading.Lock()
        script = Path(__file__).with_name("template.py")
        with theirs:
            # The interpreter looks at its streams once, and a fork's are pipes.
            self._process = subprocess.Popen(
                [sys.executable, "-P", script, str(theirs.fileno()), *modules],
                env=_ENVIRONMENT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )
        atexit.register(self._close)

    def ask(self, order, streams=()):
        with self._asking:
            try:
                socket.send_fds(self._channel, [json.dumps(order).encode()], streams)
                answer = self._channel.recv(64)
            except ConnectionError:
                answer = b""
            assert answer, self._process.communicate()[1].decode()
            return json.loads(answer)

    def _close(self):
        self._channel.close()
        self._process.communicate()


class Fork:
    """As much of `Popen` as tests use. The pid stays the fork's until `poll` has seen it end."""

    def __init__(self, template, pid, args):
        self._template, self.pid, self.args, self.returncode = template, pid, args, None
        self._polling = threading.Lock()

    def poll(self):
        with self._polling:
            if self.returncode is None:
                self.returncode = self._template.ask({"poll": self.pid})
        return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(arguments, environment, typed):
    """As `subprocess.run` does with text and captured output."""
    (stdin, feed), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
    try:
        process = fork(arguments, environment, [stdin, stdout, stderr])
    finally:
        for stream in (stdin, stdout, stderr):
            os.close(stream)
    with ThreadPoolExecutor(3) as threads:
        try:
            threads.submit(_write, feed, typed)
            printed = list(threads.map(_read, (out, err)))
            return subprocess.CompletedProcess(arguments, process.wait(), *printed)
        finally:
            process.kill()


def _write(pipe, text):
    with suppress(BrokenPipeError), os.fdopen(pipe, "w") as stream:
        stream.write(text)


def _read(pipe):
    with os.fdopen(pipe) as stream:
        return stream.read()
