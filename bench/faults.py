"""Three workers on PostgreSQL and SeaweedFS carry runs through faults.

Run from the repository's root: python -m bench.faults [RUNS FAULTS SEED]
"""

import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support.installation import Installation
from tests.support.model import ScriptedModel
from tests.support.outside import Outside
from tests.support.postgres import Postgres
from tests.support.seaweed import Seaweed
from tests.support.storm import Gate, Storm, settings_for

LEASE_SECONDS = 5


def main(runs=500, faults=50, seed=1):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def keep(thing):
            return stack.enter_context(closing(thing))

        (objects := Path(folder, "objects")).mkdir()
        model, outside, postgres = keep(ScriptedModel()), keep(Outside()), keep(Postgres())
        gate = keep(Gate(keep(Seaweed(objects)).url))
        settings = settings_for(model, gate, LEASE_SECONDS)
        freehold = keep(Installation(Path(folder, "home"), settings, postgres.new_database()))
        storm, began = Storm(freehold, model, outside, postgres, gate, seed), time.monotonic()
        storm.blow(runs, faults)
        print(f"{len(storm.done)} of {runs} requests done in {time.monotonic() - began:.0f} s")
        for what, count in sorted(storm.seen.items()):
            print(f"{count:6} {what}")
        print(f"{sum(outside.hits.values())} hits on {len(outside.hits)} outward effects")
        print(storm.check(), end="")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
