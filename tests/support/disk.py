"""A small disk of a program's own, which can really be filled."""

import errno
import shutil
from contextlib import contextmanager

_LARGEST = 1 << 30


def on_a_small_disk(folder, mebibytes):
    """The start of a command line. What follows it sees an empty tmpfs at the folder."""
    disk = ["--size", str(mebibytes << 20), "--tmpfs", str(folder)]
    return ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", *disk]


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
