from contextlib import closing

from tests.support.postgres import Postgres
from tests.support.seaweed import Seaweed
from tests.support.storm import FAULTS, Gate, Storm, settings_for


def test_three_workers_carry_runs_through_every_kind_of_fault(install, model, outside, tmp_path):
    with (
        closing(Postgres()) as postgres,
        closing(Seaweed(tmp_path)) as seaweed,
        closing(Gate(seaweed.url)) as gate,
    ):
        freehold = install(settings_for(model, gate, lease=5), database=postgres.new_database())
        storm = Storm(freehold, model, outside, postgres, gate, seed=1)
        storm.blow(runs=15, faults=len(FAULTS))
        assert "chains are whole" in storm.check()
        assert storm.seen["given up"] >= 1
