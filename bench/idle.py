"""Start-up time, idle memory, and the cost of waiting runs. Run: python -m bench.idle"""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.installation import Installation, table
from tests.support.model import ScriptedModel, shell

STARTS = 5
WAITING_RUNS = 1000
IDLE_SECONDS = 30


def seconds_to_ready(freehold: Installation) -> float:
    began = time.perf_counter()
    freehold.start()
    with freehold.client("none") as client:
        client.read("/healthz")
    return time.perf_counter() - began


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
        print(f"Start to ready, new home: {seconds_to_ready(freehold):.2f} s")
        times = []
        for _ in range(STARTS):
            freehold.stop()
            times.append(seconds_to_ready(freehold))
        print(f"Start to ready, used home: {statistics.median(times):.2f} s (median of {STARTS})")
        print(f"Idle, no runs: {idle(freehold)}")

        user, script = freehold.user(), model.script(shell("true", network=True))
        run_ids = [user.say(script) for _ in range(WAITING_RUNS)]
        assert {user.rest(run_id)["state"] for run_id in run_ids} == {"waiting"}
        print(f"Idle, {WAITING_RUNS} waiting runs: {idle(freehold)}")


if __name__ == "__main__":
    main()
