"""An interactive turn while background work saturates a model. Run: python -m bench.turns

The model is scripted, takes one call at a time, and spends the same time on each.
"""

import random
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.installation import Installation, eventually, table
from tests.support.model import Reply, ScriptedModel, call

BACKGROUND_RUNS, TURNS, CALL_SECONDS = 12, 30, 1.0


def main() -> None:
    calls: list[tuple[float, bool]] = []

    def slowly(*, interactive: bool, steps: int) -> object:
        def reply(request: dict[str, list[dict[str, str]]]) -> Reply:
            calls.append((time.monotonic(), interactive))
            step = sum(message["role"] == "tool" for message in request["messages"])
            made = [call("shell", command=f"sleep 0.2; echo {step}")] * (step < steps - 1)
            # With the role, the ending and the counts, a reply has about ten chunks.
            return Reply("a b c d", calls=made, pace=CALL_SECONDS / 10)

        return model.script(reply)

    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(Installation(Path(folder, "home"), table(model, extra="parallel = 1"))) as freehold,
    ):
        worker, person, chance = freehold.start().user(), freehold.user(), random.Random(1)
        for _ in range(BACKGROUND_RUNS):
            chat = worker.chat(needs={"latency": "background"})
            worker.say(slowly(interactive=False, steps=45), chat)
        waits, passed, between = [], [], []
        for _ in range(TURNS):
            eventually(lambda: calls and not calls[-1][1])
            time.sleep(chance.uniform(0, 2 * CALL_SECONDS))
            assert person.read("/api/models/main")["calls_waiting"] >= BACKGROUND_RUNS // 2
            chat, sent = person.chat(), time.monotonic()
            assert person.ask(slowly(interactive=True, steps=3), chat)["state"] == "done"
            first, *_, last = [at for at, interactive in calls if interactive and at > sent]
            others = [at for at, interactive in calls if not interactive]
            # The call in flight began before the turn was ready; any later one went ahead of it.
            passed.append(sum(sent < at < first for at in others))
            between.append(sum(first < at < last for at in others))
            waits.append(first - sent)
    print(
        f"{TURNS} turns of 3 calls, behind {BACKGROUND_RUNS} background runs, with calls of "
        f"{CALL_SECONDS:g} s\n"
        f"Wait for the first call: median {statistics.median(waits):.2f} s, "
        f"longest {max(waits):.2f} s\n"
        f"Background calls begun between sending and the first call: {sum(passed)} in all, "
        f"at most {max(passed)} in a turn\n"
        f"Background calls begun in mid-turn: {sum(between)}"
    )


if __name__ == "__main__":
    main()
