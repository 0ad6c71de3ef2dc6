import random
import time
from collections import Counter

from tests.support.installation import OVER, eventually
from tests.support.model import Reply, call

KILLS = 12
RUNS_PER_KILL = 3


def test_runs_come_through_random_kills_with_no_effect_repeated(
    install, model, outside, new_database
):
    chance, freehold = random.Random(2), install(database=new_database()).start()
    user, run_ids, verdicts = freehold.user(), [], Counter()

    def start_run():
        steps = [f"{len(run_ids)}-{step}" for step in range(3)]
        turns = [
            [
                call("shell", command=f"echo {name} >> log; sleep 0.1"),
                outside.reach(name, "; sleep 0.3"),
            ]
            for name in steps
        ]
        run_ids.append(user.say(model.script(*(Reply("Next.", turn) for turn in turns), "Done.")))

    def settle():
        """Decide as a person who can see the outside would. Return whether all runs are over."""
        runs = user.read("/api/runs", limit=100)["items"]
        for asked in (asked for run in runs for asked in run["pending"]):
            name = asked["arguments"]["command"].split("/")[-1].split(";")[0]
            unknown = "happened" if outside.hits[name] else "retry"
            verdict = "approve" if asked["kind"] == "approval" else unknown
            user.act(f"/api/decisions/{asked['id']}", verdict=verdict)
            verdicts[verdict] += 1
        return all(run["state"] in OVER for run in runs)

    def each_has_progressed():
        settle()
        return not freehold.sql(
            "SELECT 1 FROM runs WHERE state = 'running' AND NOT EXISTS (SELECT 1 FROM events"
            " WHERE run_id = runs.id AND at >= :start"
            " AND type NOT IN ('run.claimed', 'model.requested'))",
            start=started,
        )

    started = 0
    for _ in range(KILLS):
        # On a slow machine, kills must not come so fast that runs rightly give up.
        eventually(each_has_progressed)
        for _ in range(RUNS_PER_KILL):
            start_run()
        deadline = time.monotonic() + chance.uniform(0.2, 1.5)
        while time.monotonic() < deadline:
            settle()
            time.sleep(0.05)
        freehold.kill()
        started = time.time() * 1000
        freehold.start()
    eventually(settle, 200)

    runs = [user.run(run_id) for run_id in run_ids]
    assert [(run["state"], run["answer"]) for run in runs] == [("done", "Done.")] * 36
    assert outside.hits == {f"{n}-{step}": 1 for n in range(36) for step in range(3)}
    for number, run in enumerate(runs):
        log = freehold.workspace(run) / "log"
        written = Counter(log.read_text().split() if log.exists() else [])
        for step, message in enumerate(run["messages"][1:4]):
            allowed = {"ok": [1], "interrupted": [0, 1]}[message["calls"][0]["status"]]
            assert written[f"{number}-{step}"] in allowed
    assert verdicts["approve"] == 108
    assert verdicts["happened"] + verdicts["retry"] > 0, "no kill fell inside an effect"
    assert freehold.run("ledger", "verify").stdout == "All 36 chains are whole.\n"
