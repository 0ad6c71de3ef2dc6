"""Three workers, each with a network and a home of its own, carry runs through faults.

Run as root, from the repository's root: python -m bench.faults [--help]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg

from tests.support.clock import Clock
from tests.support.disk import PrivateDisks
from tests.support.installation import Installation
from tests.support.model import ScriptedModel
from tests.support.namespaces import IN_ISOLATION, Namespace
from tests.support.outside import Outside
from tests.support.postgres import Postgres
from tests.support.seaweed import Seaweed
from tests.support.storm import WORKERS, Gate, Storm, settings_for

LEASE_SECONDS = 5
DISK_MIB = 256


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=500)
    parser.add_argument("faults", nargs="?", type=int, default=49, help="how many short ones")
    parser.add_argument("seed", nargs="?", type=int, default=1)
    parser.add_argument("--outage", type=float, default=240, help="seconds without the model")
    parser.add_argument("--disk", type=float, default=60, help="seconds with a full disk")
    parser.add_argument("--clock", type=float, default=20, help="seconds with a wrong clock")
    parser.add_argument("--home", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.home:
        return measure(options)
    if os.geteuid() != 0 or not shutil.which("ip"):
        parser.error("making network namespaces needs root, and ip from iproute2")
    # The benchmark starts itself again, with a network that it can cut and disks that it can fill.
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "home")
        again = [sys.executable, "-m", "bench.faults", *sys.argv[1:], "--home", str(home)]
        command = [*IN_ISOLATION, *again]
        # Whatever a killed run leaves in a temporary folder goes with this one.
        sys.exit(subprocess.run(command, env=os.environ | {"TMPDIR": folder}).returncode)


def admit_other_networks(database):
    with psycopg.connect(database, autocommit=True) as connection:
        with Path(connection.execute("SHOW hba_file").fetchone()[0]).open("a") as rules:
            rules.write("host all all samenet trust\n")
        connection.execute("SELECT pg_reload_conf()")


def measure(options):
    lengths = {kind: getattr(options, kind) for kind in ("outage", "disk", "clock")}
    with ExitStack() as stack:

        def keep(thing):
            return stack.enter_context(closing(thing))

        networks = [keep(Namespace(number)) for number in range(WORKERS)]
        homes = [options.home, *(options.home.with_suffix(f".{n}") for n in range(WORKERS))]
        disks = PrivateDisks(homes, DISK_MIB)
        (objects := options.home.with_name("objects")).mkdir()
        model, outside, postgres = keep(ScriptedModel()), keep(Outside()), keep(Postgres())
        gate = keep(Gate(keep(Seaweed(objects)).url))
        settings = settings_for(model, gate, LEASE_SECONDS)
        freehold = keep(Installation(options.home, settings, postgres.new_database()))
        admit_other_networks(freehold.database)
        clock = Clock(freehold)
        storm = Storm(
            freehold, model, outside, postgres, gate, options.seed, lengths, clock, networks, disks
        )
        began = time.monotonic()
        storm.blow(options.runs, options.faults)
        seconds = time.monotonic() - began
        print(f"{len(storm.done)} of {options.runs} requests done in {seconds:.0f} s")
        print(f"{len(storm.needed_retry)} runs needed the retry button")
        print(*storm.notes, sep="\n")
        print(f"{sum(outside.hits.values())} hits on {len(outside.hits)} outward effects")
        try:
            print(storm.check(), end="")
        finally:
            for what, count in sorted(storm.seen.items()):
                print(f"{count:6} {what}")


if __name__ == "__main__":
    main()
