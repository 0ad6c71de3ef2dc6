"""A home on a small tmpfs of its own, which outlasts a restart of the server."""

import errno
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.installation import Installation, eventually, table

PASSWORD = "long enough"


class SmallDisk:
    """The mount exists only in a namespace that a sleeping process holds."""

    def __init__(self, folder, model, *, mebibytes, inodes, database=None):
        options = f"size={mebibytes}m,nr_inodes={inodes},mode=700"
        mount = 'mount -t tmpfs -o "$1" tmpfs "$0" && echo && exec cat'
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        self._holder = subprocess.Popen(
            ["unshare", "--mount", *as_root, "sh", "-c", mount, folder, options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline()
        self.home = Path(f"/proc/{self._holder.pid}/root{folder}")
        self.freehold = Installation(folder, table(model), database)
        (self.home / "freehold.toml").write_text((folder / "freehold.toml").read_text())
        as_root = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        enter = ["nsenter", f"--target={self._holder.pid}", "--mount", *as_root]
        self.freehold.program = [*enter, f"--wd={Path.cwd()}", *self.freehold.program]

    def start(self):
        """Start the server, and return its admin, who signs in with `PASSWORD`."""
        self.freehold.start()
        token = eventually(lambda: self.freehold.output.partition("/welcome#")[2].strip())
        return self._redeem(token, "admin")

    def invite(self, admin, name):
        link = admin.act("/api/admin/accounts", name=name)["link"]
        return self._redeem(link.partition("#")[2], name)

    def visitor(self, name=""):
        client = self.freehold.client("", name)
        del client.headers["Authorization"]
        return client

    @property
    def free(self):
        return (about := os.statvfs(self.home)).f_bavail * about.f_frsize

    def fill(self, leaving=0):
        """As something outside Freehold would."""
        with (self.home / "filler").open("ab", buffering=0) as filler:
            try:
                filler.write(bytes(max(0, self.free - leaving)))
            except OSError as error:
                assert error.errno == errno.ENOSPC  # noqa: PT017

    @contextmanager
    def filled(self, leaving=0):
        self.fill(leaving)
        try:
            yield
        finally:
            (self.home / "filler").unlink()

    def close(self):
        try:
            self.freehold.close()
        finally:
            self._holder.communicate()

    def _redeem(self, token, name):
        client, body = self.visitor(name), {"token": token, "name": name, "password": PASSWORD}
        assert client.post("/api/links/redeem", json=body).is_success
        return client
