"""A real PostgreSQL server on loopback, with pgvector."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.installation import free_port

PROGRAMS = Path(__file__).parents[2] / ".tools/servers/bin"


class Postgres:
    def __init__(self, *, durable=False):
        # No test takes the machine down, so only a benchmark has commits flushed to its disk.
        self._fsync = "on" if durable else "off"
        self._folder = tempfile.mkdtemp(prefix="freehold-postgres-")
        self._port = free_port()
        self._run("initdb", "--auth=trust", "--username=freehold", "--encoding=UTF8", "--no-sync")
        self.start()

    def start(self):
        options = f"-c fsync={self._fsync} -h 127.0.0.1 -p {self._port} -k {self._folder}"
        self._run("pg_ctl", "start", "--options", options, "--log", f"{self._folder}/log")

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        name, server = (
            f"test_{secrets.token_hex(4)}",
            f"postgresql://freehold@127.0.0.1:{self._port}",
        )
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        # PostgreSQL refuses to run as root.
        command = ["unshare", "--user", "--map-user=65534"] * (os.geteuid() == 0)
        command += [PROGRAMS / program, "--pgdata", f"{self._folder}/data", *arguments]
        subprocess.run(command, cwd="/", check=True, stdout=subprocess.DEVNULL)
