"""A workspace's folders go through a manifest and come back, whatever an agent has put in them."""

import hashlib
import os
import subprocess
import time

import pytest

from freehold.errors import FreeholdError
from freehold.machines.manifest import PART_BYTES, Entry
from freehold.machines.placing import Placing
from freehold.machines.scanning import Scan

MAKE = r"""mkdir -p w/deep/er w/empty && cd w
printf one > deep/er/one; ln deep/er/one twin; printf '#!' > run; chmod 755 run
printf x > "$(printf 'odd\n\377')"; printf x > ./-rf; printf no > locked; chmod 0 locked
ln -s "$0" out; truncate -s 1G sparse; printf end >> sparse; mkfifo pipe
"""
LIST = r"find w ! -type p -printf '%p %y %m %l\n' -type f -printf '%p %s %n %T@\n' | sort"


def scanned(folder, parts, earlier=None):
    def keep(part):
        parts[digest := hashlib.sha256(part).hexdigest()] = part
        return digest

    known = (earlier.tree, earlier.stamps) if earlier else ({}, {})
    scan = Scan(*known, keep, began_ns=time.time_ns())
    scan.add_all(folder, ["w"])
    return scan


def place(folder, tree, parts):
    def content_of(entry):
        return [parts[digest] if digest else PART_BYTES for digest in entry.parts]

    Placing(folder, tree, {}, {}, content_of).place_all(["w"])


def test_odd_files_come_back_and_no_link_is_followed(tmp_path):
    one, other, outside = (tmp_path / name for name in ("one", "other", "outside"))
    for folder in (one, other / "w" / "run" / "stale", outside):
        folder.mkdir(parents=True)
    (outside / "secret").write_text("kept")
    subprocess.run(["sh", "-ec", MAKE, outside], cwd=one, check=True)
    # An older copy has links where the new one has a folder and a file.
    (other / "w" / "deep").symlink_to(outside)
    (other / "w" / "-rf").symlink_to(outside / "secret")

    scan = scanned(one, parts := {})
    place(other, scan.tree, parts)
    before, after = (subprocess.check_output(LIST, shell=True, cwd=top) for top in (one, other))
    assert before == after
    assert (other / "w" / "twin").read_text() == "one"
    assert (other / "w" / "sparse").stat().st_blocks < 100
    assert b"kept" not in parts.values()
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"secret": "kept"}

    # Only what has changed is read again, even if its size and its time are as they were.
    time.sleep(0.02)
    was = (changed := one / "w" / "run").stat()
    changed.write_text("#?")
    os.utime(changed, ns=(was.st_atime_ns, was.st_mtime_ns))
    scanned(one, read := {}, scan)
    assert [*read.values()] == [b"#?"]


@pytest.mark.parametrize("path", ["w/../x", "/x", "x", "w//x", "w/a\0", "w"])
def test_a_manifest_cannot_name_anything_outside(tmp_path, path):
    with pytest.raises(FreeholdError, match="damaged"):
        place(tmp_path, {"w": Entry("folder"), path: Entry("link", target="/")}, {})
    assert [*tmp_path.iterdir()] == []
