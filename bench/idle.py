"""The cost of idling, and of runs that wait. Run: python -m bench.idle"""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.installation import Installation, table
from tests.support.model import ScriptedModel, shell

WAITING_RUNS = 1000
IDLE_SECONDS = 30


def idle(freehold: Installation) -> str:
    server = psutil.Process(freehold.process.pid)
    time.sleep(3)
    before = sum(server.cpu_times()[:4])
    time.sleep(IDLE_SECONDS)
    share = (sum(server.cpu_times()[:4]) - before) / IDLE_SECONDS
    memory = sum(p.memory_info().rss for p in [server, *server.children(recursive=True)])
    return f"{share:.2%} of a core, {memory >> 20} MiB, {server.num_threads()} threads"


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(Installation(Path(folder, "home"), table(model))) as freehold,
    ):
        freehold.start(fresh=True)
        print(f"Idle, no runs: {idle(freehold)}")

        user, script = freehold.user(), model.script(shell("true", network=True))
        run_ids = [user.say(script) for _ in range(WAITING_RUNS)]
        assert {user.rest(run_id)["state"] for run_id in run_ids} == {"waiting"}
        print(f"Idle, {WAITING_RUNS} waiting runs: {idle(freehold)}")


if __name__ == "__main__":
    main()
