"""A thousand alerts in a minute, beside someone who chats. Run: python -m bench.alerts"""

import statistics
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support.installation import Installation, eventually, table
from tests.support.model import Reply, ScriptedModel
from tests.support.monitoring import Ntfy
from tests.support.unattended import account, alert, fire, reachable

ALERTS, KINDS, SECONDS = 1000, 100, 60


def first_token(user, model):
    began = time.perf_counter()
    for name, _, _ in user.events(user.say(model.script("Hello."))):
        if name == "token":
            return time.perf_counter() - began
    raise RuntimeError("no token came")


def chat_until(over, user, model):
    waits = []
    while not over(waits):
        waits.append(first_token(user, model))
        time.sleep(0.3)
    return waits


def storm(user, acknowledged):
    """Each alert in a request of its own, which is the most work that a thousand can be."""
    began = time.perf_counter()
    for number in range(ALERTS):
        time.sleep(max(0, began + number * SECONDS / ALERTS - time.perf_counter()))
        sent = time.perf_counter()
        fire(user, alert(f"Kind{number % KINDS}", str(number)))
        acknowledged.append(time.perf_counter() - sent)
    print(f"sent {ALERTS} alerts in {time.perf_counter() - began:.1f} s")


def spread(seconds):
    high = statistics.quantiles(seconds, n=20)[-1]
    return f"median {statistics.median(seconds) * 1000:.0f} ms, p95 {high * 1000:.0f} ms"


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model, ntfy = (stack.enter_context(closing(one)) for one in (ScriptedModel(), Ntfy(folder)))
        model.otherwise = lambda request: Reply("A probable cause. " * 30, pace=0.02)
        freehold = stack.enter_context(closing(Installation(folder / "home")))
        reachable(freehold, table(model) + ntfy.output("phone", 'owner = "keeper"'))
        freehold.environment["NTFY_TOKEN"] = ntfy.token
        keeper, chatter = account(freehold.start(), "keeper"), freehold.user()
        print("first token, idle:", spread(chat_until(lambda w: len(w) >= 40, chatter, model)[1:]))

        acknowledged = []
        sender = threading.Thread(target=storm, args=(keeper, acknowledged))
        sender.start()
        waits = chat_until(lambda _: not sender.is_alive(), chatter, model)
        print("first token, in the storm:", spread(waits))
        print("acknowledgement:", spread(acknowledged))

        eventually(lambda: not keeper.read("/api/inbox", state="working")["items"])
        time.sleep(2)
        found = keeper.read("/api/investigations", limit=1000)["items"]
        waiting = [one for one in found if one["state"] == "gathering"]
        print(f"stored: {len(keeper.read('/api/alerts', limit=1000)['items'])} alerts")
        print(f"in {len(found)} investigations: {sum(one['alerts'] for one in found)} alerts")
        print(f"yet to start: {len(waiting)}, with {sum(one['alerts'] for one in waiting)} alerts")
        print(f"runs: {len(keeper.read('/api/runs', limit=1000)['items'])}")
        print(f"notifications: {len(ntfy.messages('phone'))}")


if __name__ == "__main__":
    main()
