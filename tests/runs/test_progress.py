"""How the running call stands, as its viewers hear it."""

import asyncio

from freehold.runs.live import Live


def test_the_same_progress_again_does_not_put_off_a_viewers_heartbeat():
    async def wakes():
        live, woken = Live(), []
        with live.watch("run") as viewer:
            for text in ("In the queue", "In the queue", "Starting", ""):
                viewer.woken.clear()
                live.report("run", text, None)
                woken.append(viewer.woken.is_set())
        return woken

    assert asyncio.run(wakes()) == [True, False, True, True]
