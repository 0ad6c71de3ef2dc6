"""A small disk of a program's own, which can really be filled."""

import errno
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

_LARGEST = 1 << 30


def on_a_small_disk(folder, mebibytes):
    """The start of a command line. What follows it sees an empty tmpfs at the folder."""
    disk = ["--size", str(mebibytes << 20), "--tmpfs", str(folder)]
    return ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", *disk]


class PrivateDisks:
    """A tmpfs at each of some folders. This needs root, in a mount namespace of one's own."""

    def __init__(self, folders, mebibytes):
        self._folders = folders
        for folder in folders:
            folder.mkdir()
            mount = ["mount", "-t", "tmpfs", "-o", f"size={mebibytes}m", "tmpfs", folder]
            subprocess.run(mount, check=True)

    def seeing_only(self, own):
        """The start of a command line. For what follows it, the other disks are not mounted."""
        others = shlex.join(str(folder) for folder in self._folders if folder != own)
        return ["unshare", "--mount", "sh", "-ec", f'umount {others}; exec "$@"', "sh"]

    def seen_by(self, pid):
        mounted = {line.split()[1] for line in Path(f"/proc/{pid}/mounts").read_text().splitlines()}
        return [folder for folder in self._folders if str(folder) in mounted]


@contextmanager
def filled(folder):
    """Leave no byte free on the disk that holds the folder."""
    assert shutil.disk_usage(folder).total <= _LARGEST, "This would fill the machine's own disk."
    filler = folder / "filler"
    try:
        with filler.open("wb", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        yield
    finally:
        filler.unlink()
